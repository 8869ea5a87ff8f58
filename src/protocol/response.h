/* Results as a response, with upstream's members, order and rounding. A response is built as a tree, which
 * points into the results, so that a front end can write it as text or as objects of its own. */
#ifndef LY_PROTOCOL_RESPONSE_H
#define LY_PROTOCOL_RESPONSE_H

#include "decide/result.h"
#include "json/build.h"

/* One state's. `routing` may be NULL. With `tells_sources`, each answer says whether it is a fallback's. */
ly_json ly_response_build(ly_builder *out, const ly_request *request, const ly_result *result,
                          const ly_json *routing, bool tells_sources);

/* The "total_usage" of a batch. */
ly_json ly_response_build_total(ly_builder *out, const ly_result *results, size_t count);

/* Refuses a batch whose response would be too large. */
layac_status ly_response_check_size(const ly_request *request, size_t state_count);

#endif
