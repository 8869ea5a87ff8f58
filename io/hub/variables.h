/* The variables with which upstream pins its decision models. */
#ifndef LY_HUB_VARIABLES_H
#define LY_HUB_VARIABLES_H

#include "hub/catalog.h"
#include "hub/settings.h"

/* As ly_hub_source_complete, but a source with no revision takes that of LAYA_REVISION. `revision` is room
 * for its text. */
layac_status ly_hub_choose_revision(layac_hub_kind kind, ly_hub_source *source, ly_path *revision);

/* Hashes the files that LAYA_SHA256_DIGESTS lists. `name` is what the user called the model in `folder`. */
layac_status ly_hub_verify_digests(const char *name, const char *folder);

#endif
