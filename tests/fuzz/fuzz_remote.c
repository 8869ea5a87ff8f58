/* A request, a line break, and a service's reply to it. Whatever is sent or given back must be JSON. */
#include "fuzz.h"
#include "remote/exchange.h"

static void expect_json(ly_arena *arena, ly_buffer *text) {
    const ly_json *root = NULL;
    require(ly_json_parse(arena, ly_buffer_span(text), &root) == LAYAC_OK ||
            strstr(layac_error_message(), "deep"));
    ly_buffer_free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    const uint8_t *cut = bytes ? memchr(data, '\n', bytes) : NULL;
    ly_span request = {(const char *)data, cut ? (size_t)(cut - data) : 0};
    for (int chat = 0; cut && chat < 2; chat++) {
        ly_exchange exchange = {0};
        const ly_json *reply = NULL;
        if (ly_exchange_read_request(&exchange, request) == LAYAC_OK &&
            ly_json_parse(&exchange.arena, (ly_span){(const char *)cut, bytes - request.bytes}, &reply) ==
                LAYAC_OK) {
            ly_buffer text = {0};
            if (chat) {
                ly_chat_write(&exchange, "model", 0, &text);
            } else {
                ly_jev_write(&exchange, "model", &text);
            }
            expect_json(&exchange.arena, &text);
            if ((chat ? ly_chat_read(&exchange, reply) : ly_jev_read(&exchange, reply)) == LAYAC_OK) {
                ly_exchange_write_response(&exchange, &text);
                expect_json(&exchange.arena, &text);
            }
        }
        ly_arena_free(&exchange.arena);
    }
    return 0;
}
