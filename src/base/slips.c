/* Edit distance, by dynamic programming. */
#include "base/slips.h"

size_t ly_count_slips(ly_span a, ly_span b) {
    size_t cost[LY_SLIPS_BYTES_MAX + 1][LY_SLIPS_BYTES_MAX + 1] = {{0}};
    for (size_t i = 0; i <= a.bytes; i++) {
        for (size_t j = 0; j <= b.bytes; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = cost[i - 1][j - 1] + (ly_ascii_lower(a.data[i - 1]) != b.data[j - 1]);
            best = ly_min(best, 1 + ly_min(cost[i - 1][j], cost[i][j - 1]));
            if (i > 1 && j > 1 && ly_ascii_lower(a.data[i - 1]) == b.data[j - 2] &&
                ly_ascii_lower(a.data[i - 2]) == b.data[j - 1]) {
                best = ly_min(best, 1 + cost[i - 2][j - 2]);
            }
            cost[i][j] = best;
        }
    }
    return cost[a.bytes][b.bytes];
}
