/* Answers a request on each line of standard input, with rows, as upstream does. It needs only liblayac, so
 * it cross-compiles.
 */
#include <stdio.h>
#include <stdlib.h>

#include "layac.h"

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: answer_lines FOLDER PRECISION\n", stderr);
        return 2;
    }
    const layac_model_options options = {sizeof options, "cpu", argv[2], .threads = 1};
    const layac_job_options with_rows = {sizeof with_rows, .rows = true, .long_input = "truncate",
                                         .many_options = "fit"};
    layac_model *model = NULL;
    layac_context *context = NULL;
    char *text = NULL;
    const bool ready = layac_model_open(argv[1], &options, &model) == LAYAC_OK &&
                       layac_context_create(NULL, &context) == LAYAC_OK &&
                       layac_model_info(model, &text) == LAYAC_OK;
    fprintf(stderr, "%s\n", ready ? text : layac_error_message());
    layac_free(text);
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t bytes = 0; ready && (bytes = getline(&line, &capacity, stdin)) > 0;) {
        if (layac_predict(context, model, line, (size_t)bytes, &with_rows, &text) == LAYAC_OK) {
            puts(text);
        } else {
            printf("{\"error\": {\"code\": \"%s\"}}\n", layac_error_code());
        }
        layac_free(text);
    }
    free(line);
    layac_context_free(context);
    layac_model_release(model);
    return ready ? 0 : 1;
}
