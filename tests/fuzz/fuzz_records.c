/* A request to fit records. It is also tried as its own calibration. */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "layac_teach.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    char *text = strndup((const char *)data, bytes);
    for (int calibrated = 0; calibrated < 2; calibrated++) {
        char *json = NULL;
        const layac_status status =
            layac_records_fit((const char *)data, bytes, calibrated ? text : NULL, &json);
        require((status == LAYAC_OK) == (json != NULL));
        layac_free(json);
    }
    free(text);
    return 0;
}
