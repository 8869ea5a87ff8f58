/* Jobs are sized to take about a second, and two are in the context, so that a batch is never short
 * of rows, progress moves, and little is lost to an interruption. On a CPU the grouping never changes an
 * answer. */
#include "cli/label/queue.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "cli/common/terminal.h"
#include "cli/label/fallback.h"
#include "cli/label/outcome.h"

enum { JOB_MS = 1000, JOB_STATES_LEAST = 8, JOB_STATES_MOST = 512, QUESTION_BYTES_PER_STATE = 32 };

typedef struct group {
    ly_link link; /* First. */
    layac_job *job;
    size_t count;
    cli_task *tasks[];
} group;

/* A job pays once for its questions, so one with many options gets more states. */
static size_t states_per_job(const cli_queue *queue) {
    double in_time = JOB_MS * (double)queue->answered_count / fmax(queue->busy_ms, 1);
    size_t least = ly_max(JOB_STATES_LEAST, queue->members.bytes / QUESTION_BYTES_PER_STATE);
    return ly_min(ly_max(least, (size_t)in_time), JOB_STATES_MOST);
}

bool cli_queue_is_low(const cli_queue *queue) {
    return queue->open_count <= states_per_job(queue);
}

bool cli_queue_is_full(const cli_queue *queue) {
    return queue->gathering.bytes == 0 ? !cli_queue_is_low(queue)
                                       : queue->open_count >= 2 * states_per_job(queue);
}

/* A new job has only the warnings about its questions. What befell a state is in its row's status. */
static void show_warnings(cli_queue *queue, const layac_job *job) {
    const char *warning = NULL;
    for (size_t i = 0; queue->warning_count < CLI_WARNINGS_MOST && (warning = layac_job_warning(job, i));
         i++) {
        uint64_t hash = ly_hash(warning, strlen(warning), 0);
        size_t known = 0;
        while (known < queue->warning_count && queue->warnings[known] != hash) {
            known++;
        }
        if (known == queue->warning_count) {
            queue->warnings[queue->warning_count++] = hash;
            cli_say("warning: %s", warning);
        }
    }
}

/* A lone task is sent as "state", so that a refusal does not speak of a list. */
static layac_status create_job(cli_queue *queue, group *tasks, layac_job **job) {
    size_t count = tasks ? tasks->count : 0;
    bool alone = count == 1;
    ly_span own = tasks ? tasks->tasks[0]->members : ly_span_of("");
    ly_span members = own.bytes > 0 ? own : ly_buffer_span(&queue->members);
    ly_buffer request = {0};
    ly_buffer_append(&request, members.data, members.bytes);
    ly_buffer_puts(&request, alone ? ", \"state\": " : ", \"states\": [");
    for (size_t i = 0; i < count; i++) {
        ly_buffer_puts(&request, i > 0 ? ", " : "");
        ly_buffer_append(&request, tasks->tasks[i]->state.data, tasks->tasks[i]->state.bytes);
    }
    ly_buffer_puts(&request, alone ? "}" : "]}");
    layac_job_options options = queue->label->pipeline.options;
    options.user = tasks;
    layac_status status = ly_buffer_status(&request);
    if (status == LAYAC_OK) {
        status = layac_job_create(queue->label->model.model, request.data, request.bytes, &options, job);
    }
    if (status == LAYAC_OK) {
        show_warnings(queue, *job);
    }
    ly_buffer_free(&request);
    return status;
}

static void free_group(group *tasks) {
    ly_list_remove(&tasks->link);
    layac_job_free(tasks->job);
    free(tasks);
}

/* `result` is the local answer, or NULL for the latest failure. Only the fallback may still replace it. */
static layac_status settle(cli_queue *queue, cli_task *task, const ly_json *result) {
    ly_buffer outcome = {0};
    ly_arena arena = {0};
    ly_span members = task->members.bytes > 0 ? task->members : ly_buffer_span(&queue->members);
    layac_status status = cli_label_fall_back(queue->label, members, task->state, &arena, &result);
    if (result) {
        const ly_json *usage = ly_json_get(result, "usage");
        const int64_t tokens =
            ly_json_get_integer(usage, "input_tokens"); /* 0 if only the embedder read it. */
        queue->tokens += (uint64_t)(tokens > 0 ? tokens : ly_json_get_integer(usage, "embedder_tokens"));
        cli_outcome_write(queue->label, result, &outcome);
    } else {
        cli_outcome_write_failure(&outcome);
    }
    ly_arena_free(&arena);
    queue->open_count--;
    queue->answered_count++;
    LY_TRY(ly_buffer_take(&outcome, &task->outcome));
    return status;
}

static layac_status submit(cli_queue *queue, cli_task *const *tasks, size_t count);

/* One state fails its whole job, so the halves are tried again until it stands alone. */
static layac_status isolate(cli_queue *queue, const group *tasks, layac_status failure) {
    bool names_no_model =
        tasks->tasks[0]->members.bytes > 0 && strcmp(layac_error_code(), "unknown_model") == 0;
    if (failure != LAYAC_ERROR_REQUEST && failure != LAYAC_ERROR_NUMERIC && !names_no_model) {
        return failure;
    }
    if (tasks->count == 1) {
        return settle(queue, tasks->tasks[0], NULL);
    }
    size_t half = tasks->count / 2;
    LY_TRY(submit(queue, tasks->tasks, half));
    return submit(queue, tasks->tasks + half, tasks->count - half);
}

static layac_status submit(cli_queue *queue, cli_task *const *tasks, size_t count) {
    group *made = malloc(sizeof *made + count * sizeof(cli_task *));
    if (!made) {
        return ly_fail_memory();
    }
    made->job = NULL;
    made->count = count;
    memcpy((void *)made->tasks, (const void *)tasks, count * sizeof(cli_task *));
    ly_list_init(&made->link);
    ly_list_append(&queue->running, &made->link);
    layac_status status = create_job(queue, made, &made->job);
    if (status == LAYAC_OK) {
        return layac_context_submit(queue->context, made->job);
    }
    status = isolate(queue, made, status);
    free_group(made);
    return status;
}

static layac_status submit_gathered(cli_queue *queue) {
    size_t count = queue->gathering.bytes / sizeof(cli_task *);
    double started_ms = ly_clock_ms();
    layac_status status =
        count > 0 ? submit(queue, (cli_task **)(void *)queue->gathering.data, count) : LAYAC_OK;
    queue->busy_ms += ly_clock_ms() - started_ms;
    ly_buffer_truncate(&queue->gathering, 0);
    return status;
}

layac_status cli_queue_add(cli_queue *queue, cli_task *task) {
    cli_task **gathered = (cli_task **)(void *)queue->gathering.data;
    if (queue->gathering.bytes > 0 && !ly_span_equal(gathered[0]->members, task->members)) {
        LY_TRY(submit_gathered(queue));
    }
    ly_buffer_append(&queue->gathering, (const void *)&task, sizeof(cli_task *));
    LY_TRY(ly_buffer_status(&queue->gathering));
    queue->open_count++;
    return queue->gathering.bytes / sizeof(cli_task *) >= states_per_job(queue) ? submit_gathered(queue)
                                                                                : LAYAC_OK;
}

static layac_status collect(cli_queue *queue, const group *tasks) {
    ly_span response = {0};
    layac_status status = layac_job_result(tasks->job, &response.data, &response.bytes);
    if (status != LAYAC_OK) {
        return isolate(queue, tasks, status);
    }
    ly_arena arena = {0};
    const ly_json *root = NULL;
    status = ly_json_parse(&arena, response, &root);
    for (size_t i = 0; status == LAYAC_OK && i < tasks->count; i++) {
        status = settle(queue, tasks->tasks[i],
                        tasks->count == 1 ? root : &ly_json_get(root, "results")->items[i]);
    }
    ly_arena_free(&arena);
    return status;
}

layac_status cli_queue_step(cli_queue *queue) {
    LY_TRY(submit_gathered(queue));
    double started_ms = ly_clock_ms();
    layac_context_step(queue->context);
    queue->busy_ms += ly_clock_ms() - started_ms;
    for (layac_job *job = NULL; (job = layac_context_next(queue->context));) {
        group *tasks = layac_job_user(job);
        LY_TRY(collect(queue, tasks));
        free_group(tasks);
    }
    return LAYAC_OK;
}

layac_status cli_queue_open(cli_queue *queue, const cli_label *label) {
    *queue = (cli_queue){label};
    ly_list_init(&queue->running);
    LY_TRY(layac_context_create(NULL, &queue->context));
    if (!label->questions.all) {
        return LAYAC_OK;
    }
    ly_buffer_putc(&queue->members, '{');
    cli_questions_put_members(&label->questions, &queue->members);
    LY_TRY(ly_buffer_status(&queue->members));
    /* A job of no states checks the questions, so that their fault is not put on each row. */
    layac_job *probe = NULL;
    layac_status status = create_job(queue, NULL, &probe);
    layac_job_free(probe);
    return status;
}

void cli_queue_close(cli_queue *queue) {
    for (ly_link *link = queue->running.next; link && link != &queue->running;) {
        group *tasks = (group *)link;
        link = link->next;
        free_group(tasks);
    }
    layac_context_free(queue->context);
    ly_buffer_free(&queue->members);
    ly_buffer_free(&queue->gathering);
}
