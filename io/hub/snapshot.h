/* A repository's files in the cache, laid out as huggingface_hub does:
 *
 *     models--ORG--REPO/blobs/ETAG               the contents; ETAG.incomplete while they arrive
 *     models--ORG--REPO/snapshots/COMMIT/FILE    a relative link to the blob
 *     models--ORG--REPO/refs/BRANCH              the commit
 *     models--ORG--REPO/.no_exist/COMMIT/FILE    empty: the commit has no such file
 *     .locks/models--ORG--REPO/ETAG.lock         held while the blob is written */
#ifndef LY_HUB_SNAPSHOT_H
#define LY_HUB_SNAPSHOT_H

#include "hub/catalog.h"
#include "hub/settings.h"

/* Whether the cache holds the files that the source needs, and where. Its texts must be plain (hub/disk.h).
 */
bool ly_hub_snapshot_find(const ly_hub *hub, const ly_hub_source *source, ly_path *folder);

/* Gives that folder, and downloads the files that it lacks. */
layac_status ly_hub_snapshot(const ly_hub *hub, const ly_hub_source *source, ly_path *folder);

#endif
