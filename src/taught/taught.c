/* The format: a line that names it, a line of JSON, the numbers of each head, and a checksum of all that. */
#include "taught/taught.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/half.h"
#include "base/hash.h"
#include "model/digest.h"

#define MAGIC "layac taught "
#define refuse(...) ly_fail_as(LAYAC_ERROR_MODEL, "invalid_taught", __VA_ARGS__)

static const char *const opinion_names[LY_OPINIONS] = {"linear", "near", "model"};
static const double NUMBER_MOST = 1e6; /* No sum of such numbers overflows. */

/* ---- Writing ---- */

static void put_rounded(ly_buffer *out, const char *key, double number) {
    ly_json_put_double(out, key, ly_json_round(number, 6));
}

static void put_need(ly_buffer *out, const char *key, ly_need need) {
    ly_json_write_key(out, ly_span_of(key));
    ly_buffer_puts(out, need.name ? "{" : "null");
    if (need.name) {
        ly_json_put_string(out, "name", need.name);
        ly_json_put_string(out, "hash", need.hash);
        ly_buffer_putc(out, '}');
    }
}

static void put_lesson(ly_buffer *out, const ly_lesson *lesson) {
    const ly_head *head = &lesson->head;
    ly_json_write_key(out, lesson->question.id);
    ly_buffer_putc(out, '{');
    ly_json_put_string(out, "method", ly_method_name(lesson->method));
    for (size_t i = 0; i < LY_OPINIONS; i++) {
        put_rounded(out, opinion_names[i], lesson->mix.weights[i]);
    }
    put_rounded(out, "max_error", lesson->max_error);
    put_rounded(out, "threshold", lesson->threshold);
    ly_json_put_bool(out, "unreachable", lesson->unreachable);
    put_rounded(out, "least_familiarity", lesson->least_familiarity);
    ly_json_put_integer(out, "width", (int64_t)head->width);
    ly_json_open_member(out, "exemplars", '[');
    for (size_t i = 0; head->width > 0 && i < head->options; i++) {
        ly_json_write_comma(out);
        ly_json_write_integer(out, (int64_t)(head->starts[i + 1] - head->starts[i]));
    }
    ly_buffer_puts(out, "]}");
}

/* NULL stands for zeros. */
static void write_halves(ly_buffer *out, const float *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const uint16_t half = ly_f16_of_float(values ? values[i] : 0);
        ly_buffer_append(out, &half, sizeof half);
    }
}

/* Its length is 1, so it needs no scale. */
static void write_exemplar(ly_buffer *out, const float *values, size_t width) {
    float most = 1e-20F;
    for (size_t i = 0; i < width; i++) {
        most = fmaxf(most, fabsf(values[i]));
    }
    for (size_t i = 0; i < width; i++) {
        ly_buffer_putc(out, (char)lroundf(values[i] / most * INT8_MAX));
    }
}

static void write_numbers(ly_buffer *out, const ly_lesson *lesson) {
    const ly_head *head = &lesson->head;
    write_halves(out, lesson->mix.biases, lesson->question.option_count);
    if (head->width > 0) {
        write_halves(out, head->mean, head->width);
        write_halves(out, head->weights, head->options * (head->width + 1));
        for (size_t i = 0; i < head->starts[head->options]; i++) {
            write_exemplar(out, head->exemplars + i * head->width, head->width);
        }
    }
}

void ly_taught_write(const ly_syllabus *syllabus, ly_buffer *out) {
    ly_buffer_printf(out, MAGIC "%d\n{\"questions\": ", LY_TAUGHT_VERSION);
    ly_json_write(out, syllabus->questions);
    if (*syllabus->state_key) {
        ly_json_put_string(out, "state_key", syllabus->state_key);
    }
    ly_json_put_bool(out, "clean_mail", syllabus->clean_mail);
    ly_json_put_bool(out, "english", syllabus->english);
    put_need(out, "embedder", syllabus->embedder);
    put_need(out, "model", syllabus->model);
    ly_json_open_member(out, "lessons", '{');
    for (size_t i = 0; i < syllabus->questions->count; i++) {
        put_lesson(out, &syllabus->lessons[i]);
    }
    ly_buffer_puts(out, "}}\n");
    for (size_t i = 0; i < syllabus->questions->count; i++) {
        write_numbers(out, &syllabus->lessons[i]);
    }
    const uint64_t checksum = ly_hash(ly_buffer_span(out).data, out->bytes, 0);
    ly_buffer_append(out, &checksum, sizeof checksum);
}

/* ---- Reading ---- */

typedef struct reader {
    ly_arena *arena;
    ly_span rest; /* The numbers that have not been read. */
} reader;

static layac_status take(reader *in, size_t count, size_t item_bytes, const char **bytes, float **values) {
    if (count > in->rest.bytes / item_bytes) {
        return refuse("its numbers end early");
    }
    *bytes = in->rest.data;
    in->rest = (ly_span){in->rest.data + count * item_bytes, in->rest.bytes - count * item_bytes};
    *values = ly_arena_alloc(in->arena, count + 1, sizeof **values);
    return *values ? LAYAC_OK : ly_fail_memory();
}

static layac_status read_halves(reader *in, size_t count, float **values) {
    const char *bytes = NULL;
    LY_TRY(take(in, count, sizeof(uint16_t), &bytes, values));
    bool finite = true;
    for (size_t i = 0; i < count; i++) {
        uint16_t half = 0;
        memcpy(&half, bytes + i * sizeof half, sizeof half);
        (*values)[i] = ly_f16_to_float(half);
        finite &= isfinite((*values)[i]) != 0;
    }
    return finite ? LAYAC_OK : refuse("it holds a number that is not finite");
}

static layac_status read_number(const ly_json *object, const char *key, double least, double most,
                                double *number) {
    return ly_json_to_double(ly_json_get(object, key), number) && *number >= least && *number <= most
               ? LAYAC_OK
               : refuse("\"%s\" is missing or out of range", key);
}

static layac_status read_truth(const ly_json *object, const char *key, bool *truth) {
    const ly_json *value = ly_json_get(object, key);
    *truth = ly_json_is(value, LY_JSON_BOOL) && value->boolean;
    return ly_json_is(value, LY_JSON_BOOL) ? LAYAC_OK : refuse("\"%s\" is no boolean", key);
}

static layac_status read_exemplars(reader *in, const ly_json *counts, ly_head *head) {
    if (!ly_json_is(counts, LY_JSON_LIST) || counts->count != head->options) {
        return refuse("\"exemplars\" does not fit the question");
    }
    size_t *starts = ly_arena_alloc(in->arena, head->options + 1, sizeof *starts);
    if (!starts) {
        return ly_fail_memory();
    }
    for (size_t i = 0; i < head->options; i++) {
        int64_t count = 0;
        if (!ly_json_to_integer(&counts->items[i], &count) || count < 0 || count > UINT16_MAX) {
            return refuse("\"exemplars\" holds a bad count");
        }
        starts[i + 1] = starts[i] + (size_t)count;
    }
    const char *bytes = NULL;
    float *values = NULL;
    LY_TRY(take(in, starts[head->options] * head->width, 1, &bytes, &values));
    for (size_t i = 0; i < starts[head->options] * head->width; i++) {
        values[i] = (int8_t)bytes[i];
    }
    for (size_t i = 0; i < starts[head->options]; i++) {
        ly_vector_normalize(values + i * head->width, head->width);
    }
    head->starts = starts;
    head->exemplars = values;
    return LAYAC_OK;
}

static layac_status read_head(reader *in, const ly_json *object, size_t options, ly_head *head) {
    double width = 0;
    LY_TRY(read_number(object, "width", 0, LY_HEAD_WIDTH_MOST, &width));
    *head = (ly_head){(size_t)width, options};
    if (head->width == 0) {
        return LAYAC_OK;
    }
    float *mean = NULL;
    float *weights = NULL;
    LY_TRY(read_halves(in, head->width, &mean));
    LY_TRY(read_halves(in, options * (head->width + 1), &weights));
    head->mean = mean;
    head->weights = weights;
    return read_exemplars(in, ly_json_get(object, "exemplars"), head);
}

static layac_status read_lesson(reader *in, const ly_json *object, ly_lesson *lesson) {
    const size_t options = lesson->question.option_count;
    while (lesson->method < LY_METHODS &&
           !ly_json_is_text(ly_json_get(object, "method"), ly_method_name(lesson->method))) {
        lesson->method++;
    }
    if (lesson->method == LY_METHODS || options > LY_HEAD_OPTIONS_MOST) {
        return refuse("a lesson has an unknown method or too many options");
    }
    double number = 0;
    for (size_t i = 0; i < LY_OPINIONS; i++) {
        LY_TRY(read_number(object, opinion_names[i], -NUMBER_MOST, NUMBER_MOST, &number));
        lesson->mix.weights[i] = (float)number;
    }
    LY_TRY(read_number(object, "least_familiarity", -NUMBER_MOST, NUMBER_MOST, &number));
    lesson->least_familiarity = (float)number;
    LY_TRY(read_number(object, "max_error", 0, 1, &lesson->max_error));
    LY_TRY(read_number(object, "threshold", 0, 1, &lesson->threshold));
    LY_TRY(read_truth(object, "unreachable", &lesson->unreachable));
    LY_TRY(read_halves(in, options, &lesson->mix.biases));
    return read_head(in, object, options, &lesson->head);
}

static layac_status read_need(const ly_json *header, const char *key, bool needed, ly_need *need) {
    const ly_json *name = ly_json_get(ly_json_get(header, key), "name");
    const ly_json *hash = ly_json_get(ly_json_get(header, key), "hash");
    if (!needed) {
        return ly_json_is_unset(ly_json_get(header, key)) ? LAYAC_OK
                                                          : refuse("no lesson needs its \"%s\"", key);
    }
    if (!ly_json_is(name, LY_JSON_STRING) || !ly_json_is(hash, LY_JSON_STRING)) {
        return refuse("it does not name its \"%s\"", key);
    }
    *need = (ly_need){name->text.data, hash->text.data};
    return LAYAC_OK;
}

static layac_status read_syllabus(reader *in, const ly_json *header, ly_warnings *warnings,
                                  ly_syllabus *syllabus) {
    const ly_json *questions = ly_json_get(header, "questions");
    const ly_json *stored = ly_json_get(header, "lessons");
    if (!ly_json_is(questions, LY_JSON_OBJECT) || !ly_json_is(stored, LY_JSON_OBJECT) ||
        stored->count != questions->count || stored->count == 0 || stored->count > LY_LESSONS_MOST) {
        return refuse("its questions and lessons do not match");
    }
    ly_lesson *lessons = ly_arena_alloc(in->arena, stored->count, sizeof *lessons);
    if (!lessons) {
        return ly_fail_memory();
    }
    bool needs_embedder = false;
    bool needs_model = false;
    for (size_t i = 0; i < stored->count; i++) {
        LY_TRY(ly_question_read(in->arena, &questions->members[i], warnings, &lessons[i].question));
        LY_TRY(read_lesson(in, &stored->members[i].value, &lessons[i]));
        if (lessons[i].method == LY_METHOD_EMBEDDER && lessons[i].head.width == 0) {
            return refuse("a lesson lacks its head");
        }
        needs_embedder |= lessons[i].head.width > 0;
        needs_model |= lessons[i].method != LY_METHOD_EMBEDDER;
    }
    const ly_json *key = ly_json_get(header, "state_key");
    if (key && key->type != LY_JSON_STRING) {
        return refuse("\"state_key\" is no string");
    }
    *syllabus = (ly_syllabus){questions, lessons, .state_key = key ? key->text.data : ""};
    LY_TRY(read_truth(header, "clean_mail", &syllabus->clean_mail));
    LY_TRY(read_truth(header, "english", &syllabus->english));
    LY_TRY(read_need(header, "embedder", needs_embedder, &syllabus->embedder));
    LY_TRY(read_need(header, "model", needs_model, &syllabus->model));
    return in->rest.bytes == 0 ? LAYAC_OK : refuse("it has more numbers than its lessons use");
}

static layac_status check_frame(ly_span file, ly_span *contents) {
    ly_span line = {0};
    *contents = file;
    if (file.bytes < strlen(MAGIC) || memcmp(file.data, MAGIC, strlen(MAGIC)) != 0) {
        return refuse("it is no taught file; `layac teach` writes one");
    }
    if (file.bytes > LY_TAUGHT_BYTES_MOST) {
        return refuse("it is larger than the limit of %d MiB", LY_TAUGHT_BYTES_MOST >> 20);
    }
    ly_span_next_line(contents, &line);
    const int version = line.bytes > strlen(MAGIC) ? line.data[strlen(MAGIC)] - '0' : 0;
    if (version > LY_TAUGHT_VERSION && version <= 9) {
        return refuse("it is of a later version than layac %s reads; upgrade layac", LAYAC_VERSION);
    }
    uint64_t checksum = 0;
    if (contents->bytes >= sizeof checksum) {
        contents->bytes -= sizeof checksum;
        memcpy(&checksum, contents->data + contents->bytes, sizeof checksum);
    }
    if (!ly_span_is(line, MAGIC "1") || checksum != ly_hash(file.data, file.bytes - sizeof checksum, 0)) {
        return refuse("it is damaged or cut short, since its checksum is wrong; copy it again as a binary "
                      "file, or teach again");
    }
    return LAYAC_OK;
}

static layac_status read_into(layac_taught *taught, ly_span file) {
    reader in = {&taught->arena};
    ly_span line = {"", 0};
    LY_TRY(check_frame(file, &in.rest));
    taught->file = (ly_span){ly_arena_copy(in.arena, file), file.bytes};
    ly_span_next_line(&in.rest, &line);
    ly_warnings unheard = {0};
    layac_status status =
        taught->file.data ? ly_json_parse(in.arena, line, &taught->header) : ly_fail_memory();
    status = status == LAYAC_OK ? read_syllabus(&in, taught->header, &unheard, &taught->syllabus) : status;
    ly_warnings_free(&unheard);
    return status == LAYAC_OK || status == LAYAC_ERROR_MEMORY
               ? status
               : refuse("it is damaged: %s", layac_error_message());
}

layac_status ly_taught_read(ly_span file, layac_taught **taught) {
    *taught = calloc(1, sizeof **taught);
    if (!*taught) {
        return ly_fail_memory();
    }
    atomic_init(&(*taught)->references, 1);
    const layac_status status = read_into(*taught, file);
    if (status != LAYAC_OK) {
        ly_taught_release(*taught);
        *taught = NULL;
    }
    return status;
}

/* ---- The object ---- */

void ly_taught_retain(layac_taught *taught) {
    atomic_fetch_add(&taught->references, 1);
}

void ly_taught_release(layac_taught *taught) {
    if (atomic_fetch_sub(&taught->references, 1) == 1) {
        ly_arena_free(&taught->arena);
        free(taught);
    }
}

void ly_taught_describe(const layac_taught *taught, ly_buffer *out) {
    const ly_syllabus *syllabus = &taught->syllabus;
    uint64_t checksum = 0;
    memcpy(&checksum, taught->file.data + taught->file.bytes - sizeof checksum, sizeof checksum);
    ly_buffer_putc(out, '{');
    ly_json_put_integer(out, "version", LY_TAUGHT_VERSION);
    ly_json_put_string(out, "hash", ly_digest_of(checksum).text);
    ly_json_put_integer(out, "bytes", (int64_t)taught->file.bytes);
    ly_json_put_value(out, "questions", syllabus->questions);
    ly_json_put_bool(out, "clean_mail", syllabus->clean_mail);
    ly_json_put_bool(out, "english", syllabus->english);
    put_need(out, "embedder", syllabus->embedder);
    put_need(out, "model", syllabus->model);
    ly_json_open_member(out, "lessons", '{');
    for (const ly_lesson *each = syllabus->lessons; each < syllabus->lessons + syllabus->questions->count;
         each++) {
        ly_json_write_key(out, each->question.id);
        ly_buffer_putc(out, '{');
        ly_json_put_string(out, "method", ly_method_name(each->method));
        if (each->max_error > 0) {
            ly_json_put_double(out, "max_error", each->max_error);
            ly_json_put_bool(out, "met", !each->unreachable);
            ly_json_put_double(out, "threshold", each->threshold);
        }
        ly_buffer_putc(out, '}');
    }
    ly_buffer_puts(out, "}}");
}
