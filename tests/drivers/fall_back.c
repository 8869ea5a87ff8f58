/* fall_back URL REQUEST [LOCAL]: prints what layac_fallback_answer gives, and then whether the local response
 * needs the fallback. A failure prints its code, and exits with 5. */
#include <stdio.h>
#include <string.h>

#include "layac_fallback.h"

int main(int count, char **arguments) {
    if (count < 3) {
        return 2;
    }
    const layac_fallback_call call = {.size = sizeof call, .local = arguments[3]};
    layac_fallback *fallback = NULL;
    char *response = NULL;
    layac_status status = layac_fallback_open(arguments[1], NULL, &fallback);
    if (status == LAYAC_OK) {
        status = layac_fallback_answer(fallback, arguments[2], strlen(arguments[2]), &call, &response);
    }
    puts(status == LAYAC_OK ? response : layac_error_code());
    puts(layac_fallback_is_needed(call.local) ? "needed" : "not needed");
    layac_free(response);
    layac_fallback_free(fallback);
    return status == LAYAC_OK ? 0 : 5;
}
