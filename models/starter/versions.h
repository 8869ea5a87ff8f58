/* Which version of the starter is which. Files that users stored depend on each line: never change one. */
#ifndef LY_STARTER_VERSIONS_H
#define LY_STARTER_VERSIONS_H

#include <string.h>
#include <strings.h>

typedef struct ly_starter {
    const char *name;   /* Its folder here is what follows the @. */
    const char *config; /* The "model_name" of its config, for a calibration that has no hash. */
    const char *hash;   /* As in taught files and calibrations: see model/digest.h. */
    const char *weights_hash;
    const char *package; /* The start of the fingerprint in a Core ML package. */
} ly_starter;

/* The newest is first. It is what "starter" means. */
static const ly_starter LY_STARTERS[] = {
    {"starter@v2", "starter-v2", "88abc261f6ac1120", "b36babadeaa057b0", "977319ccb112d546"},
    {"starter@v1", "stand-in-small", "168af3fc84892a6c", "4a5b2e98dce7f82f", "6a416330a41c121d"},
    {NULL},
};

/* The version that any of the above stands for; else NULL. */
static inline const ly_starter *ly_starter_find(const char *mark) {
    for (const ly_starter *each = LY_STARTERS; each->name; each++) {
        if (strcasecmp(mark, each->name) == 0 || strcmp(mark, each->config) == 0 ||
            strcmp(mark, each->hash) == 0 || strcmp(mark, each->weights_hash) == 0 ||
            strncmp(mark, each->package, strlen(each->package)) == 0) {
            return each;
        }
    }
    return NULL;
}

#endif
