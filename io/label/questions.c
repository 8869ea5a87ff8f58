/* Making a job's queries. */
#include "label/questions.h"

#include "base/error.h"
#include "base/hash.h"
#include "label/columns.h"

static layac_status parse(ly_row_questions *questions, const ly_label_job *job, ly_span request,
                          layac_query **query) {
    LY_TRY(layac_query_parse(job->engine, request.data, request.bytes, &job->query_options, query));
    const char *warning = NULL;
    for (size_t i = 0;
         questions->warning_count < LY_LABEL_WARNINGS_MAX && (warning = layac_query_warning(*query, i));
         i++) {
        const uint64_t hash = ly_hash(warning, strlen(warning), 0);
        size_t known = 0;
        while (known < questions->warning_count && questions->warnings[known] != hash) {
            known++;
        }
        if (known == questions->warning_count) {
            questions->warnings[questions->warning_count++] = hash;
            ly_label_tell(&job->options, "warning: %s", warning);
        }
    }
    return LAYAC_OK;
}

/* ---- Ranking ---- */

static const layac_question *find_question(const layac_query *query, ly_span id) {
    const layac_question *question = NULL;
    for (size_t i = 0;
         query && (question = layac_query_question(query, i)) && !ly_span_equal(question->id, id); i++) {
    }
    return question;
}

static layac_status check_ranking(const layac_question *question, const char *label) {
    const char *id = question->id.data;
    if (question->type != LAYAC_CHOICE) {
        return label ? ly_fail(LAYAC_ERROR_ARGUMENT, "only a choice is ranked by a label; give --by %s", id)
                     : LAYAC_OK;
    }
    if (!label) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "a choice is ranked by one of its labels; give --by %s=LABEL",
                       id);
    }
    if (ly_question_find_option(question, ly_span_of(label)) == question->option_count) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "--by: the question \"%s\" has no label \"%s\"", id, label);
    }
    return LAYAC_OK;
}

static layac_status settle_ranking(ly_label_job *job) {
    const char *by = job->given.by;
    ly_style *style = &job->queue.style;
    if (!by && (!job->query || layac_query_count(job->query) != 1)) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "--top needs --by, with the id of the question to rank by");
    }
    style->rank_id = by ? ly_span_of(by) : layac_query_question(job->query, 0)->id;
    const char *equals = by && !find_question(job->query, style->rank_id) ? strchr(by, '=') : NULL;
    if (equals) {
        style->rank_id.bytes = (size_t)(equals - by);
        style->rank_label = equals + 1;
    }
    const layac_question *question = find_question(job->query, style->rank_id);
    if (question || !job->query) {
        return question ? check_ranking(question, style->rank_label) : LAYAC_OK;
    }
    ly_buffer ids = {0};
    for (size_t i = 0; (question = layac_query_question(job->query, i)); i++) {
        ly_buffer_printf(&ids, "%s%s", i > 0 ? ", " : "", question->id.data);
    }
    (void)ly_fail(LAYAC_ERROR_ARGUMENT, "--by %s names no question; the ids are %.600s", by,
                  ly_buffer_span(&ids).data);
    ly_buffer_free(&ids);
    return LAYAC_ERROR_ARGUMENT;
}

layac_status ly_row_questions_open(ly_row_questions *questions, ly_label_job *job) {
    const ly_span text = ly_span_of(job->given.request);
    LY_TRY(ly_json_parse(&questions->arena, text, &questions->request));
    const ly_json *request = questions->request;
    const bool rows_may_ask = layac_table_describe(job->table)->json_lines && request->type == LY_JSON_OBJECT;
    if (!rows_may_ask || ly_json_get(request, "questions") || ly_json_get(request, "schema") ||
        ly_json_get(request, "preset") || LY_JOB_SETTING(job, taught)) {
        LY_TRY(parse(questions, job, text, &job->query));
    }
    return job->given.top > 0 ? settle_ranking(job) : LAYAC_OK;
}

void ly_row_questions_close(ly_row_questions *questions) {
    ly_arena_free(&questions->arena);
    ly_buffer_free(&questions->own);
    ly_buffer_free(&questions->last);
    layac_query_release(questions->last_query);
}

/* ---- A row's own ---- */

/* A repeated key keeps its first place and its last value, so the row's question or setting wins. To win over
 * a schema's, those are written out too. The preset's always are, and it then only gives the state its key.
 */
static void write_request(ly_row_questions *questions, const layac_query *query, const ly_json *row) {
    static const char *const settings[] = {"max_len",      "head_max_len", "min_confidence", "long_input",
                                           "many_options", "stability",    "model",          "lang"};
    ly_buffer *out = &questions->own;
    const ly_json *request = questions->request;
    const ly_json *own = ly_json_get(row, "questions");
    const layac_question *question = NULL;
    bool keeps_schema = true;
    for (size_t i = 0; i < own->count; i++) {
        question = find_question(query, own->members[i].key);
        keeps_schema &= !question || !question->from_schema;
    }
    ly_buffer_putc(out, '{');
    for (const ly_json_member *each = request->members; each < request->members + request->count; each++) {
        if (!ly_span_is(each->key, "questions") && (keeps_schema || !ly_span_is(each->key, "schema"))) {
            ly_json_put_value(out, each->key.data, &each->value);
        }
    }
    ly_json_open_member(out, "questions", '{');
    for (size_t i = 0; query && (question = layac_query_question(query, i)); i++) {
        if (!keeps_schema || !question->from_schema) {
            ly_json_write_key(out, question->id);
            ly_json_write(out, question->definition);
        }
    }
    ly_json_copy_members(out, own);
    ly_buffer_putc(out, '}');
    for (size_t i = 0; i < LY_COUNT(settings); i++) {
        if (!ly_json_is_unset(ly_json_get(row, settings[i]))) {
            ly_json_copy_member(out, row, settings[i]);
        }
    }
    ly_buffer_putc(out, '}');
}

/* A row with an object of questions is a request, and its settings count. In any other row, "model" may well
 * be that of a phone. */
layac_status ly_row_questions_read(ly_row_questions *questions, const ly_label_job *job,
                                   const layac_table_row *row) {
    static const char key[] = "\"questions\"";
    ly_buffer_truncate(&questions->own, 0);
    if (!row->json || !memmem(row->json, row->json_bytes, key, sizeof key - 1)) {
        return LAYAC_OK;
    }
    ly_arena arena = {0};
    const ly_json *root = NULL;
    const layac_status status = ly_json_parse(&arena, (ly_span){row->json, row->json_bytes}, &root);
    const ly_json *own = status == LAYAC_OK ? ly_json_get(root, "questions") : NULL;
    if (ly_json_is(own, LY_JSON_OBJECT) && own->count > 0) {
        write_request(questions, job->query, root);
    }
    ly_arena_free(&arena);
    return status == LAYAC_OK ? ly_buffer_status(&questions->own) : status;
}

layac_status ly_row_questions_give(ly_row_questions *questions, const ly_label_job *job, ly_task *task) {
    if (task->request.bytes > 0 && !ly_span_equal(task->request, ly_buffer_span(&questions->last))) {
        layac_query *query = NULL;
        const layac_status status = parse(questions, job, task->request, &query);
        if (status == LAYAC_ERROR_REQUEST ||
            (status != LAYAC_OK && strcmp(layac_error_code(), "unknown_model") == 0)) {
            task->outcome = ly_outcome_of_error(layac_error_message());
            return task->outcome ? LAYAC_OK : ly_fail_memory();
        }
        LY_TRY(status);
        layac_query_release(questions->last_query);
        questions->last_query = query;
        ly_buffer_truncate(&questions->last, 0);
        ly_buffer_append(&questions->last, task->request.data, task->request.bytes);
    }
    task->query = layac_query_retain(task->request.bytes > 0 ? questions->last_query : job->query);
    return ly_buffer_status(&questions->last);
}
