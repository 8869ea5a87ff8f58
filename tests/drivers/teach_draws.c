/* Teaches many draws from one data set, whose texts are embedded only once. bench/teach.py drives it.
 *
 * TEXTS is a JSON list. VECTORS holds their gists, and is written if it is missing. Each line of DRAWS is the
 * examples of layac_teach, with "max_error" and "tests", a list of texts. For each it writes a line with the
 * report, the seconds of processor time, and for each test [answer, confidence, abstained]. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "api/context.h"
#include "base/error.h"
#include "base/file.h"
#include "decision/response.h"
#include "eval/names.h"
#include "layac_embed.h"
#include "teach/teach.h"

static const char USAGE[] = "usage: teach_draws EMBEDDER TEXTS VECTORS DRAWS\n";

static layac_context *context;
static layac_model *embedder;
static ly_names texts;
static ly_buffer vectors; /* For each of `texts`. */

static layac_status run_job(void *user, layac_job *job) {
    (void)user;
    return ly_context_run(context, job);
}

static layac_status embed_anew(const ly_json *states, size_t count) {
    const ly_gist_order order = {
        embedder, states, count,
        .vectors = ly_buffer_extend(&vectors, count * layac_embed_width(embedder) * sizeof(float))};
    layac_job *job = NULL;
    LY_TRY(ly_buffer_status(&vectors));
    LY_TRY(ly_gist_job_create(&order, &job));
    const layac_status status = run_job(NULL, job);
    ly_job_free(job);
    return status;
}

static layac_status find_gist(const ly_json *text, const float **gist) {
    const size_t known = texts.count;
    size_t number = 0;
    LY_TRY(ly_names_number(&texts, 0, text->text, &number));
    LY_TRY(number == known ? embed_anew(text, 1) : LAYAC_OK);
    *gist = (const float *)(const void *)vectors.data + number * layac_embed_width(embedder);
    return LAYAC_OK;
}

static layac_status embed(void *user, const ly_gist_order *order) {
    (void)user;
    const size_t width = layac_embed_width(embedder);
    for (size_t i = 0; i < order->count; i++) {
        const float *gist = NULL;
        LY_TRY(find_gist(&order->states[i], &gist));
        memcpy(order->vectors + i * width, gist, width * sizeof *gist);
    }
    return LAYAC_OK;
}

static layac_status load_vectors(ly_arena *arena, const char *texts_path, const char *path) {
    const ly_json *list = NULL;
    ly_mapping json;
    LY_TRY(ly_mapping_open(texts_path, &json));
    const layac_status parsed = ly_json_parse(arena, json.contents, &list);
    ly_mapping_close(&json);
    LY_TRY(parsed);
    for (size_t i = 0, number = 0; i < list->count; i++) {
        LY_TRY(ly_names_number(&texts, 0, list->items[i].text, &number));
    }
    if (access(path, F_OK) != 0) {
        LY_TRY(embed_anew(list->items, list->count));
        LY_TRY(ly_file_write(path, ly_buffer_span(&vectors)));
    } else {
        ly_mapping file;
        LY_TRY(ly_mapping_open(path, &file));
        ly_buffer_append(&vectors, file.contents.data, file.contents.bytes);
        ly_mapping_close(&file);
    }
    return vectors.bytes == texts.count * layac_embed_width(embedder) * sizeof(float)
               ? LAYAC_OK
               : ly_fail(LAYAC_ERROR_REQUEST, "%s does not hold one vector for each distinct text", path);
}

static layac_status put_answers(ly_arena *arena, const ly_lesson *lesson, const ly_json *tests,
                                ly_buffer *out) {
    ly_json_open_member(out, "answers", '[');
    for (size_t i = 0; i < tests->count; i++) {
        const float *gist = NULL;
        ly_answer answer = {0};
        LY_TRY(find_gist(&tests->items[i], &gist));
        LY_TRY(ly_lesson_answer(lesson, &lesson->question, gist, arena, &answer));
        const size_t best = ly_answer_best(&answer);
        ly_buffer_puts(out, i > 0 ? ", [" : "[");
        ly_json_write_string(out, ly_option_name(&lesson->question, best));
        ly_json_write_comma(out);
        ly_json_write_double(out, ly_response_round(answer.probabilities[best]));
        ly_buffer_puts(out, ly_response_abstains(&answer, &(ly_thresholds){0}) ? ", true]" : ", false]");
    }
    ly_buffer_putc(out, ']');
    return ly_buffer_status(out);
}

static layac_status teach_draw(layac_registry *registry, ly_span line) {
    layac_teach_options options = {sizeof options, registry, .method = "embedder"};
    ly_teacher teacher = {&options, NULL, run_job, embed};
    ly_arena arena = {0};
    ly_buffer file = {0};
    ly_buffer out = {0};
    layac_taught *taught = NULL;
    const ly_json *draw = NULL;
    layac_status status = ly_json_parse(&arena, line, &draw);
    ly_json_to_double(ly_json_get(draw, "max_error"), &options.max_error);
    const clock_t started = clock();
    status = status == LAYAC_OK ? ly_teacher_open(&teacher, line) : status;
    status = status == LAYAC_OK ? ly_teach(&teacher, &file, &out) : status;
    status = status == LAYAC_OK ? ly_taught_read(ly_buffer_span(&file), &taught) : status;
    if (status == LAYAC_OK) {
        ly_buffer_truncate(&out, out.bytes - 1);
        ly_json_put_double(&out, "seconds", (double)(clock() - started) / CLOCKS_PER_SEC);
        ly_json_put_integer(&out, "bytes", (int64_t)file.bytes);
        status = put_answers(&arena, taught->syllabus.lessons, ly_json_get(draw, "tests"), &out);
        printf("%s}\n", out.data);
    }
    layac_taught_release(taught);
    ly_teacher_close(&teacher);
    ly_buffer_free(&out);
    ly_buffer_free(&file);
    ly_arena_free(&arena);
    return status;
}

static layac_status teach_all(char **paths, ly_arena *arena, layac_registry **registry, ly_mapping *draws) {
    const layac_model_options options = {sizeof options, "cpu", "int8", .threads = 1};
    LY_TRY(layac_model_open(paths[0], &options, &embedder));
    LY_TRY(layac_context_create(NULL, &context));
    LY_TRY(layac_registry_create(NULL, registry));
    LY_TRY(layac_registry_set(*registry, LAYAC_MODEL_EMBEDDER, "embedder", NULL, embedder));
    LY_TRY(load_vectors(arena, paths[1], paths[2]));
    LY_TRY(ly_mapping_open(paths[3], draws));
    for (ly_span rest = draws->contents, line = {0}; ly_span_next_line(&rest, &line);) {
        LY_TRY(teach_draw(*registry, line));
    }
    return LAYAC_OK;
}

int main(int argc, char **argv) {
    if (argc != 5) {
        fputs(USAGE, stderr);
        return 2;
    }
    ly_arena arena = {0};
    layac_registry *registry = NULL;
    ly_mapping draws = {0};
    const layac_status status = teach_all(argv + 1, &arena, &registry, &draws);
    if (status != LAYAC_OK) {
        fprintf(stderr, "%s\n", layac_error_message());
    }
    ly_mapping_close(&draws);
    layac_registry_release(registry);
    layac_context_free(context);
    layac_model_release(embedder);
    ly_names_free(&texts);
    ly_buffer_free(&vectors);
    ly_arena_free(&arena);
    return status == LAYAC_OK ? 0 : 1;
}
