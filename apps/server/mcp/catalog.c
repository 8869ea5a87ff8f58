/* The tools and their arguments, as an agent is told of them. */
#include "server/fault.h"
#include "server/mcp/tools.h"

#define ROUTING "model task lang lang_guess"
#define BUDGET "max_len head_max_len min_confidence"

static const server_tool tools[] = {
    {"laya_predict", SERVER_TOOL_PREDICT, "state questions", ROUTING " " BUDGET,
     "Answer typed questions about a text or JSON value, with probabilities, on a local model: pick a label "
     "(choice), rate on a scale (score), or say yes or no (noul). Good for classifying, routing and "
     "screening. "
     "It cannot write, summarize or reason in steps. A state past the model's window is cut, and usage says "
     "so: "
     "use laya_predict_long for those."},
    {"laya_predict_long", SERVER_TOOL_LONG, "state questions", "model task lang window stride min_confidence",
     "As laya_predict, for a long state: all of it is read, in windows, and each answer gives the passage "
     "that "
     "decided it."},
    {"laya_shortlist", SERVER_TOOL_SHORTLIST, "state questions", "k " ROUTING " " BUDGET,
     "As laya_predict, for a choice among many labels: a sentence embedder keeps the k closest, and the "
     "model "
     "decides among those. The first call may download the embedder."},
    {"laya_tournament", SERVER_TOOL_TOURNAMENT, "state questions", "group_size " ROUTING " " BUDGET,
     "As laya_predict, for a choice among many labels: they meet in groups, and the winners in a final. The "
     "probabilities cover only the finalists."},
    {"laya_preset", SERVER_TOOL_PRESET, "preset state", "task lang lang_guess " BUDGET,
     "Ask a ready set of questions: triage (a support message), email, guard (a prompt), moderation (a post) "
     "or "
     "router (a request to an LLM). A low score from guard does not show that a prompt is safe."},
    {"laya_decide", SERVER_TOOL_DECIDE, "state schema", "model min_confidence",
     "Fill in a JSON Schema from a state. Its properties are enums, booleans and small ranges of integers; "
     "each "
     "one's description is its question. A value below min_confidence is null."},
    {"laya_predict_batch", SERVER_TOOL_PREDICT_BATCH, "requests",
     "batch_size sort_by_length min_confidence hooks_timeout",
     "Answer many requests at once, in their order. It is faster than a call of laya_predict for each."},
    {"laya_route", SERVER_TOOL_ROUTE, "state questions", ROUTING,
     "Say which model would answer, and why, without running it."},
    {"laya_route_batch", SERVER_TOOL_ROUTE_BATCH, "requests", "hooks_timeout",
     "As laya_route, for many requests."},
    {"laya_status", SERVER_TOOL_STATUS, "", "", "Say which models are loaded, and on which device."},
};

const server_tool server_tool_batch_item = {"a request", SERVER_TOOL_PREDICT, "state questions",
                                            ROUTING " max_len head_max_len"};

#define TEXT "\"type\": [\"string\", \"null\"]"
#define COUNT "\"type\": [\"integer\", \"null\"]"
#define UNUSED "Accepted for laya's clients. It changes nothing."

static const struct {
    const char *name;
    const char *schema;
    const char *description;
} arguments[] = {
    {"state",
     "\"anyOf\": [{\"type\": \"string\"}, {\"type\": \"object\"}, {\"type\": \"array\", \"items\": {}}]",
     "What to ask about: a text, an object of fields, or a list of turns, oldest first."},
    {"questions", "\"type\": \"object\"",
     "An object of id to {type, instructions, criteria}. type is choice, score or noul. instructions is the "
     "question. criteria is, for a choice, an object of label to description or a list of labels; for a "
     "score, a "
     "list of levels, lowest first; for a noul, left out."},
    {"schema", "\"type\": \"object\"", "A JSON Schema of an object."},
    {"preset",
     "\"type\": \"string\", \"enum\": [\"triage\", \"email\", \"guard\", \"moderation\", \"router\", "
     "\"model_router\"]",
     "Which set."},
    {"requests", "\"type\": \"array\", \"items\": {\"type\": \"object\"}",
     "Objects with state and questions as for laya_predict, and optionally model, task, lang, lang_guess, "
     "max_len and head_max_len."},
    {"model", TEXT, "A name from laya_status, or auto. A name excludes task and lang_guess."},
    {"task", TEXT, "Picks a model by the kind of work, such as typed_decisions."},
    {"lang", TEXT, "The state's language, such as de, if it is known."},
    {"lang_guess", TEXT, "Its likely language."},
    {"max_len", COUNT, "The most tokens of a question and the state together."},
    {"head_max_len", COUNT, "The most tokens of a question and its options."},
    {"min_confidence", "\"type\": [\"number\", \"null\"]",
     "From 0 to 1. An answer that is less likely is marked as abstained."},
    {"window", COUNT, "The tokens of a window."},
    {"stride", COUNT, "The tokens from one window's start to the next."},
    {"k", COUNT, "How many labels to keep. Default: 20."},
    {"group_size", COUNT, "The most labels in a group. Default: 16."},
    {"batch_size", COUNT, UNUSED},
    {"sort_by_length", "\"type\": \"boolean\"", UNUSED},
    {"hooks_timeout", "\"type\": [\"number\", \"null\"]", UNUSED},
};

static bool lists(const char *names, ly_span name) {
    for (const char *at = names; *at; at += strspn(at, " ")) {
        ly_span word = {at, strcspn(at, " ")};
        if (ly_span_equal(word, name)) {
            return true;
        }
        at += word.bytes;
    }
    return false;
}

static bool takes(const server_tool *tool, ly_span name) {
    return lists(tool->required, name) || lists(tool->optional, name);
}

const server_tool *server_tool_find(const ly_json *name) {
    for (size_t i = 0; i < LY_COUNT(tools); i++) {
        if (ly_json_is_text(name, tools[i].name)) {
            return &tools[i];
        }
    }
    return NULL;
}

static void put_input_schema(ly_buffer *out, const server_tool *tool) {
    ly_buffer_puts(out, ", \"inputSchema\": {\"type\": \"object\", \"properties\": {");
    for (size_t i = 0; i < LY_COUNT(arguments); i++) {
        if (takes(tool, ly_span_of(arguments[i].name))) {
            ly_json_open_member(out, arguments[i].name, '{');
            ly_buffer_puts(out, arguments[i].schema);
            ly_json_put_string(out, "description", arguments[i].description);
            ly_buffer_putc(out, '}');
        }
    }
    ly_buffer_puts(out, "}, \"required\": [");
    for (size_t i = 0; i < LY_COUNT(arguments); i++) {
        if (lists(tool->required, ly_span_of(arguments[i].name))) {
            ly_json_write_comma(out);
            ly_json_write_string(out, ly_span_of(arguments[i].name));
        }
    }
    ly_buffer_puts(out, "]}");
}

void server_tools_list(ly_buffer *out) {
    ly_buffer_puts(out, "{\"tools\": [");
    for (size_t i = 0; i < LY_COUNT(tools); i++) {
        ly_json_write_comma(out);
        ly_buffer_putc(out, '{');
        ly_json_put_string(out, "name", tools[i].name);
        ly_json_put_string(out, "description", tools[i].description);
        put_input_schema(out, &tools[i]);
        ly_buffer_puts(
            out, ", \"outputSchema\": {\"type\": \"object\", \"properties\": {\"result\": {\"type\": "
                 "\"string\"}}, \"required\": [\"result\"]}, \"annotations\": {\"readOnlyHint\": true}}");
    }
    ly_buffer_puts(out, "]}");
}

layac_status server_tool_check(const server_tool *tool, const ly_json *given) {
    if (given->type != LY_JSON_OBJECT) {
        return server_refuse("%s takes an object, not %s", tool->name, ly_json_type_name(given));
    }
    for (size_t i = 0; i < given->count; i++) {
        if (given->members[i].value.type != LY_JSON_NULL && !takes(tool, given->members[i].key)) {
            return server_refuse("%s has no argument \"%.60s\". It takes: %s %s", tool->name,
                                 given->members[i].key.data, tool->required, tool->optional);
        }
    }
    for (size_t i = 0; i < LY_COUNT(arguments); i++) {
        if (lists(tool->required, ly_span_of(arguments[i].name)) &&
            ly_json_is_unset(ly_json_get(given, arguments[i].name))) {
            return server_refuse("%s: is missing. %s", arguments[i].name, arguments[i].description);
        }
    }
    return LAYAC_OK;
}

/* The first argument on the path that starts a message, as k is on "many_options.k". */
static const char *argument_at_fault(const char *message) {
    const char *end = message + server_fault_path_bytes(message);
    for (const char *at = message; at < end; at++) {
        ly_span step = {at, strcspn(at, ".[:")};
        for (size_t i = 0; i < LY_COUNT(arguments); i++) {
            if (ly_span_is(step, arguments[i].name) && !ly_span_is(step, "requests")) {
                return arguments[i].name;
            }
        }
        at += step.bytes;
    }
    return "request";
}

void server_tool_write_failure(layac_status status, ly_buffer *out) {
    const char *message = layac_error_message();
    if (status == LAYAC_ERROR_REQUEST) {
        ly_buffer_printf(out, "{\"error\": \"invalid_%s\"", argument_at_fault(message));
    } else {
        bool lacks_model =
            status == LAYAC_ERROR_MODEL || status == LAYAC_ERROR_NOT_FOUND || status == LAYAC_ERROR_NETWORK;
        ly_buffer_printf(out, "{\"error\": \"%s\"", lacks_model ? "models_not_ready" : "internal_error");
    }
    ly_json_put_bytes(out, "message", ly_span_of(message));
    ly_buffer_putc(out, '}');
}
