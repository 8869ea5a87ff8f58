/* JSON values that the caller frees. */
#ifndef LY_API_JSON_H
#define LY_API_JSON_H

#include "layac_engine.h"
#include "json/build.h"

/* Ends a builder whose arena is the caller's own, and gives `root` with that arena for layac_json_free. After
 * a failure, of `status` or of the builder, it frees the arena. */
layac_status ly_json_hand_over(layac_status status, ly_builder *builder, ly_json root, layac_json **value);

/* Ends the builder, frees its arena, and gives `root` as text. */
layac_status ly_json_hand_over_text(layac_status status, ly_builder *builder, ly_json root, char **text);

#endif
