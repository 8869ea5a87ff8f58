/* The starter: an adapter that is installed with layac, merged into a downloaded encoder. */
#ifndef LY_HUB_STARTER_H
#define LY_HUB_STARTER_H

#include "hub/catalog.h"
#include "hub/settings.h"
#include "starter/versions.h"

/* By a name such as "starter@v1", in any case. NULL if there is none. */
const ly_starter *ly_starter_named(const char *name);

/* Whether the version's checkpoint has been built, and where. */
bool ly_starter_is_built(const ly_hub *hub, const ly_starter *version, ly_path *folder);

/* Gives that folder, and builds it if it is missing or damaged. */
layac_status ly_starter_folder(const ly_hub *hub, const ly_starter *version, ly_path *folder);

#endif
