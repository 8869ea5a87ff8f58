/* Which starter a taught file or a calibration was made with. */
#include "base/arguments.h"
#include "hub/starter.h"
#include "json/json.h"

/* A calibration that Python saved may have no hash, but has the checkpoint's config. */
static layac_status is_named_by(ly_arena *arena, const ly_hub_entry *entry, const ly_json *hash,
                                const ly_json *config, bool *named) {
    if (hash) {
        *named = ly_json_is_text(hash, entry->hash);
        return LAYAC_OK;
    }
    const ly_json *own = NULL;
    LY_TRY(ly_json_parse(arena, ly_starter_file(entry->starter, "rl_agent_config.json"), &own));
    const ly_json *name = ly_json_get(own, "model_name");
    *named = name && ly_json_is_text(ly_json_get(config, "model_name"), name->text.data);
    return LAYAC_OK;
}

static layac_status find(ly_arena *arena, const char *info, const char *calibration, const char **name) {
    const ly_json *taught = NULL;
    const ly_json *fitted = NULL;
    LY_TRY(info ? ly_json_parse(arena, ly_span_of(info), &taught) : LAYAC_OK);
    const layac_status status =
        calibration ? ly_json_parse(arena, ly_span_of(calibration), &fitted) : LAYAC_OK;
    LY_TRY(status == LAYAC_ERROR_MEMORY ? status : LAYAC_OK); /* A job says what else is wrong with it. */
    fitted = status == LAYAC_OK ? fitted : NULL;
    const ly_json *hash = ly_json_get(ly_json_get(taught, "model"), "hash");
    hash = hash ? hash : ly_json_get(fitted, "model_hash");

    const ly_hub_entry *found = ly_hub_entry_named(LAYAC_HUB_DECISION, "starter");
    const ly_hub_entry *entry = NULL;
    for (size_t i = 0; (hash || fitted) && (entry = ly_hub_entry_at(i)); i++) {
        bool named = false;
        LY_TRY(entry->starter ? is_named_by(arena, entry, hash, ly_json_get(fitted, "config"), &named)
                              : LAYAC_OK);
        found = named ? entry : found;
    }
    *name = found->names[strcmp(found->names[0], "starter") == 0];
    return LAYAC_OK;
}

layac_status layac_hub_starter_for(const layac_taught *taught, const char *calibration, const char **name) {
    LY_REQUIRE(name);
    *name = NULL;
    char *info = NULL;
    LY_TRY(taught ? layac_taught_info(taught, &info) : LAYAC_OK);
    ly_arena arena = {0};
    const layac_status status = find(&arena, info, calibration, name);
    ly_arena_free(&arena);
    layac_free(info);
    return status;
}
