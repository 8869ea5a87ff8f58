/* From --choice, --score, --noul and --questions to the "questions" of a request. */
#include "cli/flags/questions.h"

#include "base/error.h"
#include "base/file.h"
#include "base/utf8.h"
#include "cli/common/input.h"
#include "cli/flags/labels.h"
#include "layac_request.h"

typedef struct asked_question {
    const char *type;
    const char *id; /* NULL: made from the type. */
    const char *instructions;
    const char *labels; /* NULL for noul. */
} asked_question;

/* ---- Flags ---- */

static bool is_utf8(const char *text) {
    return !text || ly_utf8_valid_prefix(text, strlen(text)) == strlen(text);
}

static layac_status ask(cli_questions *questions, const char *type, const char *text, const char *labels) {
    if (!is_utf8(text) || !is_utf8(questions->next_id) || (labels && labels[0] != '@' && !is_utf8(labels))) {
        return ly_fail(LAYAC_ERROR_REQUEST, "a value of --%s is not UTF-8", type);
    }
    asked_question asked = {type, questions->next_id, text, labels};
    questions->next_id = NULL;
    ly_buffer_append(&questions->asked, &asked, sizeof asked);
    return ly_buffer_status(&questions->asked);
}

static layac_status take_choice(void *settings, const char *const *values) {
    return ask(settings, "choice", values[0], values[1]);
}

static layac_status take_score(void *settings, const char *const *values) {
    return ask(settings, "score", values[0], values[1]);
}

static layac_status take_noul(void *settings, const char *const *values) {
    return ask(settings, "noul", values[0], NULL);
}

static layac_status check_no_id_waits(const cli_questions *questions) {
    return questions->next_id
               ? ly_fail(LAYAC_ERROR_ARGUMENT, "--id %s must come before its question", questions->next_id)
               : LAYAC_OK;
}

static layac_status take_id(void *settings, const char *const *values) {
    cli_questions *questions = settings;
    LY_TRY(check_no_id_waits(questions));
    questions->next_id = values[0];
    return LAYAC_OK;
}

static const cli_flag flags[] = {
    {"--choice", "QUESTION LABELS",
     "Pick one label. LABELS has commas between them (\\, is a comma in a label), or is @FILE with one on "
     "each line",
     CLI_CALL, .take = take_choice},
    {"--score", "QUESTION LEVELS", "Place the text on a scale. LEVELS is like LABELS, lowest first", CLI_CALL,
     .take = take_score},
    {"--noul", "QUESTION", "The probability that the answer is yes", CLI_CALL, .take = take_noul},
    {"--id", "ID", "Name the next question. Default: its type, as in noul, noul_2", CLI_CALL,
     .take = take_id},
    {"--questions", "FILE", "A JSON object of id to question, or {\"questions\": ..., \"state_key\": ...}",
     CLI_TEXT, offsetof(cli_questions, file)},
    {"--schema", "FILE", "A JSON Schema of enums, booleans and small ranges, to fill with values", CLI_TEXT,
     offsetof(cli_questions, schema_file)},
    {"--preset", "NAME", "Ready questions: triage, email, guard, moderation or router", CLI_TEXT,
     offsetof(cli_questions, preset), .words = CLI_WORDS("triage", "email", "guard", "moderation", "router")},
    {"--clean-mail", NULL, "Remove quoted history, the signature and legal notices first, and say what went",
     CLI_SWITCH, offsetof(cli_questions, clean_mail)},
    {"--min-confidence", "P", "Abstain where the likeliest answer has a probability below P", CLI_TEXT,
     offsetof(cli_questions, min_confidence)},
    {"--max-len", "N", "The most tokens that the model reads for a question", CLI_COUNT,
     offsetof(cli_questions, max_len)},
    {"--head-max-len", "N", "How many of those a question and its options may take", CLI_COUNT,
     offsetof(cli_questions, head_max_len)},
    {NULL},
};

static void release(void *settings) {
    cli_questions *questions = settings;
    ly_buffer_free(&questions->asked);
    ly_arena_free(&questions->arena);
}

const cli_group cli_questions_group = {"Questions", flags, release};

bool cli_questions_asked(const cli_questions *questions) {
    return questions->taught || questions->file || questions->asked.bytes > 0 || questions->schema_file ||
           questions->preset;
}

bool cli_questions_given(const cli_questions *questions) {
    return cli_questions_asked(questions) || questions->next_id || questions->min_confidence ||
           questions->clean_mail || questions->max_len > 0 || questions->head_max_len > 0;
}

bool cli_questions_read_from(const cli_questions *questions, const char *path) {
    bool found = (questions->file && ly_file_is_same(questions->file, -1, path)) ||
                 (questions->schema_file && ly_file_is_same(questions->schema_file, -1, path));
    const asked_question *asked = (const asked_question *)(const void *)questions->asked.data;
    for (size_t i = 0; i < questions->asked.bytes / sizeof *asked; i++) {
        found |=
            asked[i].labels && asked[i].labels[0] == '@' && ly_file_is_same(asked[i].labels + 1, -1, path);
    }
    return found;
}

static layac_status write_question(const asked_question *asked, ly_buffer *out) {
    ly_buffer_putc(out, '{');
    ly_json_put_string(out, "type", asked->type);
    ly_json_put_string(out, "instructions", asked->instructions);
    if (asked->labels) {
        ly_json_write_key(out, ly_span_of("criteria"));
        LY_TRY(cli_labels_write(asked->labels, out));
    }
    ly_buffer_putc(out, '}');
    return LAYAC_OK;
}

/* ---- The file ---- */

/* Upstream's rule for telling {"questions": ...} from a map with a question of that id. */
static bool is_wrapped(const ly_json *root) {
    const ly_json *inner = ly_json_get(root, "questions");
    bool has_key = ly_json_get(root, "state_key") != NULL;
    if (!inner || root->count != (has_key ? 2U : 1U)) {
        return false;
    }
    for (size_t i = 0; !has_key && inner->type == LY_JSON_OBJECT && i < inner->count; i++) {
        if (inner->members[i].value.type != LY_JSON_OBJECT) {
            return false;
        }
    }
    return true;
}

static layac_status unwrap(cli_questions *questions, const ly_json **map) {
    static const ly_json usual_key = {LY_JSON_STRING, .text = {"request", sizeof "request" - 1}};
    const ly_json *root = *map;
    if (is_wrapped(root)) {
        const ly_json *key = ly_json_get(root, "state_key");
        if (key && (key->type != LY_JSON_STRING || cli_label_trim(key->text).bytes == 0)) {
            return ly_fail(LAYAC_ERROR_REQUEST, "\"state_key\" must be a string that is not blank");
        }
        questions->state_key = key ? key : &usual_key;
        *map = ly_json_get(root, "questions");
    } else if (ly_json_get(root, "questions") && ly_json_get(root, "state") &&
               !ly_json_get(ly_json_get(root, "questions"), "type")) {
        return ly_fail(LAYAC_ERROR_REQUEST, "it holds a whole request; give that to --requests, on one line");
    }
    if (ly_json_is(ly_json_get(root, "properties"), LY_JSON_OBJECT) &&
        ly_json_is_text(ly_json_get(root, "type"), "object")) {
        return ly_fail(LAYAC_ERROR_REQUEST, "it holds a JSON Schema; give that to --schema");
    }
    if ((*map)->type != LY_JSON_OBJECT) {
        return ly_fail(LAYAC_ERROR_REQUEST, "the questions must be an object of id to question, not %s",
                       ly_json_type_name(*map));
    }
    return (*map)->count > 0 ? LAYAC_OK : ly_fail(LAYAC_ERROR_REQUEST, "it holds no questions");
}

static layac_status read_file(cli_questions *questions, const ly_json **map) {
    LY_TRY(cli_input_read_json(questions->file, &questions->arena, map, NULL));
    const layac_status status = unwrap(questions, map);
    return status == LAYAC_OK ? status : ly_fail_within(status, "%s", ly_stream_name(questions->file));
}

/* ---- Putting them together ---- */

/* Whether the file, or any flag but `except`, has this id. */
static bool is_taken(const char *id, const ly_json *map, const asked_question *asked, size_t count,
                     size_t except) {
    for (size_t i = 0; i < count; i++) {
        if (i != except && asked[i].id && strcmp(asked[i].id, id) == 0) {
            return true;
        }
    }
    return ly_json_get(map, id) != NULL;
}

static layac_status settle_id(cli_questions *questions, const ly_json *map, size_t index) {
    asked_question *asked = (asked_question *)(void *)questions->asked.data;
    size_t count = questions->asked.bytes / sizeof *asked;
    if (asked[index].id) {
        return is_taken(asked[index].id, map, asked, count, index)
                   ? ly_fail(LAYAC_ERROR_ARGUMENT, "two questions have the id \"%s\"", asked[index].id)
                   : LAYAC_OK;
    }
    size_t number = 1;
    for (size_t i = 0; i < index; i++) {
        number += strcmp(asked[i].type, asked[index].type) == 0;
    }
    char id[32];
    do {
        snprintf(id, sizeof id, number == 1 ? "%s" : "%s_%zu", asked[index].type, number);
        number++;
    } while (is_taken(id, map, asked, count, index));
    asked[index].id = ly_arena_copy(&questions->arena, ly_span_of(id));
    return asked[index].id ? LAYAC_OK : ly_fail_memory();
}

/* Puts the taught questions first in `map`, but for those whose id is in `asked`, which may be NULL. */
static layac_status add_taught(cli_questions *questions, const ly_json *asked, const ly_json **map) {
    if (!questions->taught) {
        return LAYAC_OK;
    }
    ly_buffer both = {0};
    ly_buffer_putc(&both, '{');
    for (size_t i = 0; i < questions->taught->count; i++) {
        const ly_json_member *each = &questions->taught->members[i];
        if (!ly_json_find(asked, each->key, 0)) {
            ly_json_write_key(&both, each->key);
            ly_json_write(&both, &each->value);
        }
    }
    ly_json_copy_members(&both, *map);
    ly_buffer_putc(&both, '}');
    const layac_status status =
        both.failed ? ly_fail_memory() : ly_json_parse(&questions->arena, ly_buffer_span(&both), map);
    ly_buffer_free(&both);
    return status;
}

static layac_status write_all(cli_questions *questions, ly_buffer *out) {
    const ly_json *map = NULL;
    if (questions->file) {
        LY_TRY(read_file(questions, &map));
    }
    LY_TRY(questions->schema_file || questions->preset ? LAYAC_OK : add_taught(questions, NULL, &map));
    ly_buffer_putc(out, '{');
    ly_json_copy_members(out, map);
    const asked_question *asked = (const asked_question *)(const void *)questions->asked.data;
    for (size_t i = 0; i < questions->asked.bytes / sizeof *asked; i++) {
        LY_TRY(settle_id(questions, map, i));
        ly_json_write_key(out, ly_span_of(asked[i].id));
        LY_TRY(write_question(&asked[i], out));
    }
    ly_buffer_putc(out, '}');
    return ly_buffer_status(out);
}

static layac_status load_settings(cli_questions *questions) {
    LY_TRY(check_no_id_waits(questions));
    const char *given = questions->min_confidence;
    if (!given) {
        return LAYAC_OK;
    }
    char number[32]; /* People write .8, which JSON does not allow. */
    bool lacks_zero = given[0] == '.' && snprintf(number, sizeof number, "0%s", given) < (int)sizeof number;
    double share = 0;
    if (ly_json_parse(&questions->arena, ly_span_of(lacks_zero ? number : given), &questions->thresholds) !=
            LAYAC_OK ||
        (questions->thresholds->type != LY_JSON_OBJECT &&
         !(ly_json_to_double(questions->thresholds, &share) && share >= 0 && share <= 1))) {
        return ly_fail(LAYAC_ERROR_ARGUMENT,
                       "--min-confidence needs a number from 0 to 1, such as 0.8, not \"%.60s\"", given);
    }
    return LAYAC_OK;
}

/* The library says what the schema and the preset ask. */
static layac_status expand(cli_questions *questions) {
    if (!is_utf8(questions->preset)) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "the value of --preset is not UTF-8");
    }
    if (questions->schema_file && !questions->schema) {
        LY_TRY(cli_input_read_json(questions->schema_file, &questions->arena, &questions->schema, NULL));
    }
    ly_buffer request = {0};
    ly_buffer_putc(&request, '{');
    cli_questions_put_members(questions, &request);
    ly_buffer_putc(&request, '}');
    char *all = NULL;
    layac_status status = ly_buffer_status(&request);
    status = status == LAYAC_OK ? layac_questions(request.data, request.bytes, &all) : status;
    status = ly_json_parse_result(&questions->arena, status, &all, &questions->all);
    ly_buffer_free(&request);
    return status;
}

layac_status cli_questions_load_any(cli_questions *questions) {
    LY_TRY(load_settings(questions));
    if (!cli_questions_asked(questions)) {
        return LAYAC_OK;
    }
    ly_buffer text = {0};
    layac_status status = write_all(questions, &text);
    if (status == LAYAC_OK) {
        status = ly_json_parse(&questions->arena, ly_buffer_span(&text), &questions->own);
    }
    ly_buffer_free(&text);
    questions->all = questions->own;
    if (status != LAYAC_OK || (!questions->schema_file && !questions->preset)) {
        return status;
    }
    LY_TRY(expand(questions)); /* Only then is it known which of the taught questions they lack. */
    LY_TRY(add_taught(questions, questions->all, &questions->own));
    return questions->taught ? expand(questions) : LAYAC_OK;
}

layac_status cli_questions_load(cli_questions *questions) {
    LY_TRY(cli_questions_load_any(questions));
    return questions->all ? LAYAC_OK
                          : ly_fail(LAYAC_ERROR_ARGUMENT, "ask a question, with --choice, --score, --noul, "
                                                          "--questions, --schema, --preset or --taught");
}

/* ---- Requests ---- */

void cli_questions_write_state(const cli_questions *questions, ly_span text, ly_buffer *out) {
    if (questions->state_key) {
        ly_buffer_putc(out, '{');
        ly_json_write_key(out, questions->state_key->text);
    }
    ly_json_write_string(out, text);
    ly_buffer_puts(out, questions->state_key ? "}" : "");
}

void cli_questions_put_settings(const cli_questions *questions, ly_buffer *out) {
    ly_json_put_value(out, "min_confidence", questions->thresholds);
    if (questions->clean_mail) {
        ly_json_put_bool(out, "clean_mail", true);
    }
    if (questions->max_len > 0) {
        ly_json_put_integer(out, "max_len", questions->max_len);
    }
    if (questions->head_max_len > 0) {
        ly_json_put_integer(out, "head_max_len", questions->head_max_len);
    }
}

void cli_questions_put_preset(const cli_questions *questions, ly_buffer *out) {
    if (questions->preset) {
        ly_json_put_string(out, "preset", questions->preset);
    }
}

void cli_questions_put_members(const cli_questions *questions, ly_buffer *out) {
    ly_json_put_value(out, "schema", questions->schema);
    cli_questions_put_preset(questions, out);
    ly_json_put_value(out, "questions", questions->own);
    cli_questions_put_settings(questions, out);
}

layac_status cli_questions_query(const cli_questions *questions, layac_engine *engine, layac_query **query) {
    const layac_query_options options = {
        .size = sizeof options, .state_key = questions->state_key ? questions->state_key->text.data : NULL};
    ly_buffer request = {0};
    ly_buffer_putc(&request, '{');
    cli_questions_put_members(questions, &request);
    ly_buffer_putc(&request, '}');
    const layac_status status = request.failed
                                    ? ly_fail_memory()
                                    : layac_query_parse(engine, request.data, request.bytes, &options, query);
    ly_buffer_free(&request);
    return status;
}
