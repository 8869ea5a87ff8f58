/* The models that have names, and the files that make up each kind of model. */
#ifndef LY_HUB_CATALOG_H
#define LY_HUB_CATALOG_H

#include "layac_io.h"

typedef struct ly_hub_file {
    const char *name;   /* NULL ends a list. */
    uint64_t bytes;     /* 0 if it is not pinned. */
    const char *sha256; /* In hex; NULL if it is not pinned. */
    bool optional;      /* The repository may lack it, and so may a cache that another program filled. */
} ly_hub_file;

/* Files of one revision of one repository. */
typedef struct ly_hub_source {
    const char *repo;
    const char *subfolder; /* "" or "NAME/". */
    const char *revision;
    const ly_hub_file *files;
} ly_hub_source;

typedef struct ly_hub_entry {
    layac_hub_kind kind;
    const char *names[6]; /* The name, then aliases. None for a repository that only has pins. */
    const char *summary;
    ly_hub_source source;
    bool is_starter; /* Its source is the encoder that an adapter is merged into. */
} ly_hub_entry;

/* NULL past the last. The first of each kind is its default. */
const ly_hub_entry *ly_hub_entry_at(size_t index);

/* By name or alias, in any case; by NULL for the default. NULL if there is none. */
const ly_hub_entry *ly_hub_entry_named(layac_hub_kind kind, const char *name);

/* The published decision model that a name or "org/repo[/subfolder][@revision]" stands for; else NULL. */
const ly_hub_entry *ly_hub_published(const char *model);

static inline bool ly_hub_source_is_pinned(const ly_hub_source *source) {
    return source->files[0].sha256 != NULL;
}

/* Fills in `files`, and `revision` if it is NULL: a published model's pins, else the branch "main". */
void ly_hub_source_complete(layac_hub_kind kind, ly_hub_source *source);

#endif
