/* What every fuzz target has: libFuzzer's entry point, and a check that says where it failed. */
#ifndef LY_TESTS_FUZZ_H
#define LY_TESTS_FUZZ_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "layac.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

static inline void require_at(bool truth, const char *claim, const char *file, int line) {
    if (!truth) {
        fprintf(stderr, "%s:%d: not true: %s\nThe last error: %s\n", file, line, claim,
                layac_error_message());
        abort();
    }
}

#define require(claim) require_at((claim), #claim, __FILE__, __LINE__)

#endif
