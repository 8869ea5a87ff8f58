/* Whatever the server reads is refused as a request or answered, in valid JSON. The first line picks what the
 * rest is: a body for a route, compressed data, headers, or a tool's arguments. */
#include "fuzz.h"
#include "server/access.h"
#include "server/decode.h"
#include "server/fault.h"
#include "server/mcp/tools.h"
#include "support/tiny_model.h"

static server_version *version;
static layac_context *context;

static layac_status open_tiny(void *user, ly_arena *arena, layac_job_options *options) {
    (void)arena;
    (void)user;
    layac_model *model = test_tiny_open("int8", 1);
    require(layac_registry_create(NULL, &options->registry) == LAYAC_OK);
    layac_status status =
        layac_registry_set(options->registry, LAYAC_MODEL_DECISION, "english", "tiny", model);
    layac_model_release(model);
    return status;
}

/* Large requests are not run to the end. */
static layac_status answer(server_exchange *exchange, ly_span body, ly_buffer *out) {
    layac_job *job = NULL;
    const char *response = NULL;
    const ly_json *tree = NULL;
    LY_TRY(ly_json_parse(&exchange->arena, body, &exchange->sent));
    LY_TRY(server_exchange_read(exchange));
    LY_TRY(server_exchange_create_job(exchange, NULL, &job));
    require(layac_context_submit(context, job) == LAYAC_OK);
    bool unfinished = layac_context_step(context);
    layac_status status = unfinished ? server_refuse("it is large") : layac_job_result(job, &response, NULL);
    if (status == LAYAC_OK) {
        require(server_exchange_parse(exchange, response, &tree) == LAYAC_OK);
        server_exchange_write(exchange, tree, job, out);
    }
    layac_job_free(job);
    return status;
}

static void try_route(ly_span path, ly_span body, ly_buffer *out) {
    server_exchange exchange = {.dialect = ly_span_is(path, "decisions") ? SERVER_OPENAI : SERVER_BY_NAME,
                                .batch = ly_span_is(path, "batch"),
                                .strict = body.bytes % 4 == 0,
                                .version = version};
    layac_status status = answer(&exchange, body, out);
    if (status != LAYAC_OK) {
        require(server_fault_write(status, exchange.dialect, out) < 500);
    }
    server_exchange_free(&exchange);
}

static void try_tool(const server_tool *tool, ly_span text, ly_buffer *out) {
    static const atomic_bool after_one_batch = true;
    ly_arena arena = {0};
    server_tool_call call = {tool, NULL, version, context, &after_one_batch};
    layac_status status = ly_json_parse(&arena, text, &call.arguments);
    status = status == LAYAC_OK ? server_tool_run(&call, out) : status;
    if (status != LAYAC_OK) {
        require(status == LAYAC_ERROR_REQUEST || status == LAYAC_ERROR_CANCELLED ||
                status == LAYAC_ERROR_NOT_FOUND);
        server_tool_write_failure(status, out);
    }
    ly_arena_free(&arena);
}

static void try_decoding(server_encoding encoding, ly_span packed) {
    enum { BYTES_MOST = 1 << 16 };
    ly_buffer plain = {0};
    layac_status status = server_decode(encoding, packed, BYTES_MOST, &plain);
    require((status == LAYAC_OK || status == LAYAC_ERROR_REQUEST) && plain.bytes <= BYTES_MOST);
    ly_buffer_free(&plain);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    static server_models models;
    if (!version) {
        const layac_context_options options = {sizeof options, .batch_tokens = 512};
        server_models_init(&models, (server_source){open_tiny}, true);
        require(server_models_load(&models) == LAYAC_OK &&
                layac_context_create(&options, &context) == LAYAC_OK);
        version = server_models_take(&models);
    }
    const char *end = bytes > 0 ? memchr(data, '\n', bytes) : NULL;
    if (!end) {
        return 0;
    }
    ly_arena arena = {0};
    ly_buffer out = {0};
    ly_span first = {(const char *)data, (size_t)(end - (const char *)data)};
    ly_span rest = {end + 1, bytes - first.bytes - 1};
    first.data = ly_arena_copy(&arena, first);
    const server_tool *tool = server_tool_find(&(ly_json){LY_JSON_STRING, .text = first});
    server_encoding encoding = SERVER_PLAIN;
    if (server_encoding_read(first.data, &encoding) == LAYAC_OK && encoding != SERVER_PLAIN) {
        try_decoding(encoding, rest);
    } else if (tool) {
        try_tool(tool, rest, &out);
    } else if (strchr(first.data, ':')) {
        server_access_check_site(first.data, ly_arena_copy(&arena, rest), bytes % 2);
        server_access_has_key(ly_arena_copy(&arena, rest), "key");
    } else {
        try_route(first, rest, &out);
    }
    const ly_json *root = NULL;
    require(!out.data || ly_json_parse(&arena, ly_buffer_span(&out), &root) == LAYAC_OK);
    ly_buffer_free(&out);
    ly_arena_free(&arena);
    return 0;
}
