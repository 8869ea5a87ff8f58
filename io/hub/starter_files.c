/* The files of models/starter, as read-only data. No page of them is read until a starter is built. */
#include "hub/starter.h"

#include "base/embed.h"

// clang-format off
#define EACH_FILE(apply, version)                             \
    apply(version, adapter, "adapter.safetensors")            \
    apply(version, agent, "rl_agent_config.json")             \
    apply(version, encoder, "encoder_config.json")            \
    apply(version, tokenizer, "tokenizer_config.json")
#define EACH_VERSION(apply) EACH_FILE(apply, v1) EACH_FILE(apply, v2)

#define EMBED(version, id, name) LY_EMBED(ly_##version##_##id, LY_STARTER_FOLDER "/" #version "/" name);
#define LIST(version, id, name) {#version, name, ly_##version##_##id, ly_##version##_##id##_end},
// clang-format on

EACH_VERSION(EMBED)

static const struct {
    const char *version;
    const char *name;
    const char *start;
    const char *end;
} files[] = {EACH_VERSION(LIST)};

ly_span ly_starter_file(const char *version, const char *name) {
    for (size_t i = 0; i < LY_COUNT(files); i++) {
        if (strcmp(files[i].version, version) == 0 && strcmp(files[i].name, name) == 0) {
            return ly_embedded_span(files[i].start, files[i].end);
        }
    }
    return ly_span_of("");
}
