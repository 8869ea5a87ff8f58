/* Review files.
 *
 * To be sorted, rows wait in a file that has no name. A confidence has four decimals, so adding up the bytes
 * at each one tells where every row belongs, and one pass puts them there. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arguments.h"
#include "base/file.h"
#include "table/cell.h"
#include "table/columns.h"
#include "table/table.h"
#include "json/json.h"

enum { STEPS = 10000 };

static const char *const own_columns[] = {"question_id",    "model_answer", "model_confidence",
                                          "correct_answer", "reason",       "source"};

/* It stands before each row that waits. */
typedef struct waiting_row {
    uint64_t step;
    uint64_t bytes;
} waiting_row;

struct layac_review {
    ly_new_file file; /* The review file when appending, else the rows that wait. */
    bool append;
    ly_layout layout;
    size_t text_count;
    ly_buffer header;
    ly_buffer row;
    uint64_t waiting_count;
    uint64_t step_bytes[STEPS + 1];
};

static layac_status write_header(layac_review *review, const char *const *texts, size_t count) {
    review->text_count = count;
    ly_buffer *out = &review->header;
    ly_buffer_puts(out, "\xEF\xBB\xBF"); /* Excel reads UTF-8 only after this mark. */
    for (size_t i = 0; i < count; i++) {
        ly_cell_write_new(out, &review->layout, ly_cell_of(texts[i]));
        ly_cell_delimit(out, &review->layout);
    }
    for (size_t i = 0; i < LY_COUNT(own_columns); i++) {
        bool taken = false;
        for (size_t text = 0; text < count; text++) {
            taken |= ly_column_is_like(ly_span_of(texts[text]), ly_span_of(own_columns[i]));
        }
        ly_buffer_printf(out, "%s%s%c", taken ? "layac_" : "", own_columns[i],
                         i + 1 < LY_COUNT(own_columns) ? review->layout.dialect.delimiter : '\n');
    }
    return ly_buffer_status(out);
}

static layac_status check_holds_no_corrections(const char *path) {
    struct stat about;
    if (stat(path, &about) != 0) {
        return LAYAC_OK;
    }
    if (!S_ISREG(about.st_mode)) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "the review file %s is not a regular file", path);
    }
    const char *name = "correct_answer";
    layac_table_options options = {sizeof options, .columns = &name, .column_count = 1};
    layac_table *table = NULL;
    layac_table_row *row = NULL;
    size_t column = 0;
    bool corrected = false;
    bool has_column = layac_table_open(path, &options, &table) == LAYAC_OK &&
                      layac_table_find(table, name, &column) == LAYAC_OK;
    while (has_column && !corrected && layac_table_next(table, &row) == LAYAC_OK && row) {
        corrected = row->problem || row->cells[column].bytes > 0; /* Only a person's edit spoils a row. */
        layac_free(row);
    }
    layac_table_close(table);
    return corrected ? ly_fail(LAYAC_ERROR_ARGUMENT,
                               "%s holds corrections, which would be lost; name another review file", path)
                     : LAYAC_OK;
}

/* The caller holds the lock. */
static layac_status begin_appending(layac_review *review) {
    char start[4096];
    ssize_t bytes = pread(review->file.fd, start, ly_min(sizeof start, review->header.bytes), 0);
    if (bytes < 0) {
        return ly_file_fail("read", review->file.path.text);
    }
    if (bytes == 0) {
        return ly_new_file_write(&review->file, review->header.data, review->header.bytes);
    }
    if (memcmp(start, review->header.data, (size_t)bytes) != 0) {
        return ly_fail(
            LAYAC_ERROR_ARGUMENT,
            "%s is not a review file with these columns, or was saved by another program; name a new one",
            review->file.path.text);
    }
    return LAYAC_OK;
}

static layac_status open_file(layac_review *review, const char *path) {
    if (!review->append) {
        LY_TRY(check_holds_no_corrections(path));
        LY_TRY(ly_new_file_create(path, &review->file));
        unlink(review->file.temporary.text);
        return LAYAC_OK;
    }
    LY_TRY(ly_path_format(&review->file.path, "%s", path));
    review->file.fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (review->file.fd < 0) {
        return ly_file_fail("open", path);
    }
    flock(review->file.fd, LOCK_EX);
    layac_status status = begin_appending(review);
    flock(review->file.fd, LOCK_UN);
    return status;
}

layac_status layac_review_open(const char *path, const layac_review_options *given, layac_review **review) {
    static const char *const usual_texts[] = {"text"};
    LY_REQUIRE(review);
    *review = NULL;
    LY_REQUIRE(path);
    layac_review_options options = LAYAC_REVIEW_OPTIONS_INIT;
    LY_TRY(ly_options_read(given, &options, sizeof options));
    LY_REQUIRE(options.texts || options.text_count == 0);
    if (options.text_count == 0) {
        options.texts = usual_texts;
        options.text_count = 1;
    }
    layac_review *made = calloc(1, sizeof *made);
    if (!made) {
        return ly_fail_memory();
    }
    bool semicolons = options.like && options.like->facts.delimiter == ';';
    made->layout.dialect.delimiter = semicolons ? ';' : ',';
    made->layout.decimal_comma = semicolons && options.like->layout.decimal_comma;
    made->file.fd = -1;
    made->append = options.append;

    layac_status status = write_header(made, options.texts, options.text_count);
    status = status == LAYAC_OK ? open_file(made, path) : status;
    if (status != LAYAC_OK) {
        layac_review_free(made);
        return status;
    }
    *review = made;
    return LAYAC_OK;
}

static void write_row(layac_review *review, const layac_review_item *item, uint64_t step) {
    ly_buffer number = {0};
    ly_json_write_double(&number, (double)step / STEPS);
    const layac_table_cell own[] = {ly_cell_of(item->question_id),     item->answer,
                                    {number.data, number.bytes, true}, ly_cell_of(""),
                                    ly_cell_of(item->reason),          ly_cell_of(item->source)};
    for (size_t i = 0; i < review->text_count + LY_COUNT(own); i++) {
        if (i > 0) {
            ly_cell_delimit(&review->row, &review->layout);
        }
        ly_cell_write_new(&review->row, &review->layout,
                          i < review->text_count ? item->texts[i] : own[i - review->text_count]);
    }
    ly_buffer_putc(&review->row, '\n');
    review->row.failed |= number.failed;
    ly_buffer_free(&number);
}

/* Half a row, as a full disk leaves, would spoil the next one too. */
static layac_status append_row(layac_review *review) {
    flock(review->file.fd, LOCK_EX);
    off_t before = lseek(review->file.fd, 0, SEEK_END);
    layac_status status = ly_new_file_write(&review->file, review->row.data, review->row.bytes);
    if (status != LAYAC_OK && before >= 0 && ftruncate(review->file.fd, before) != 0) {
        status = ly_file_fail("write", review->file.path.text);
    }
    flock(review->file.fd, LOCK_UN);
    return status;
}

layac_status layac_review_add(layac_review *review, const layac_review_item *given) {
    LY_REQUIRE(review && given);
    layac_review_item item = LAYAC_REVIEW_ITEM_INIT;
    LY_TRY(ly_options_read(given, &item, sizeof item));
    LY_REQUIRE(item.texts);
    waiting_row waiting = {(uint64_t)lround(fmin(fmax(item.confidence, 0), 1) * STEPS)};
    ly_buffer_free(&review->row);
    ly_buffer_extend(&review->row, review->append ? 0 : sizeof waiting);
    write_row(review, &item, waiting.step);
    LY_TRY(ly_buffer_status(&review->row));
    if (review->append) {
        return append_row(review);
    }
    waiting.bytes = review->row.bytes - sizeof waiting;
    memcpy(review->row.data, &waiting, sizeof waiting);
    review->step_bytes[waiting.step] += waiting.bytes;
    review->waiting_count++;
    return ly_new_file_write(&review->file, review->row.data, review->row.bytes);
}

static layac_status read_back(const layac_review *review, void *data, size_t bytes, off_t *at) {
    errno = EIO;
    if (pread(review->file.fd, data, bytes, *at) != (ssize_t)bytes) {
        return ly_file_fail("sort", review->file.path.text);
    }
    *at += (off_t)bytes;
    return LAYAC_OK;
}

static layac_status write_sorted(layac_review *review, ly_new_file *sorted) {
    LY_TRY(ly_new_file_write(sorted, review->header.data, review->header.bytes));
    uint64_t *places = review->step_bytes;
    for (uint64_t step = 0, end = review->header.bytes; step <= STEPS; step++) {
        end += places[step];
        places[step] = end - places[step];
    }
    off_t at = 0;
    for (uint64_t i = 0; i < review->waiting_count; i++) {
        waiting_row waiting;
        LY_TRY(read_back(review, &waiting, sizeof waiting, &at));
        ly_buffer_truncate(&review->row, 0);
        ly_buffer_extend(&review->row, waiting.bytes);
        LY_TRY(ly_buffer_status(&review->row));
        LY_TRY(read_back(review, review->row.data, waiting.bytes, &at));
        if (lseek(sorted->fd, (off_t)places[waiting.step], SEEK_SET) < 0) {
            return ly_file_fail("write", sorted->path.text);
        }
        LY_TRY(ly_new_file_write(sorted, review->row.data, waiting.bytes));
        places[waiting.step] += waiting.bytes;
    }
    return LAYAC_OK;
}

layac_status layac_review_finish(layac_review *review) {
    LY_REQUIRE(review);
    if (review->append) {
        return fsync(review->file.fd) == 0 ? LAYAC_OK : ly_file_fail("write", review->file.path.text);
    }
    LY_TRY(check_holds_no_corrections(review->file.path.text)); /* A job may take hours. */
    ly_new_file sorted;
    LY_TRY(ly_new_file_create(review->file.path.text, &sorted));
    return ly_new_file_finish(&sorted, write_sorted(review, &sorted));
}

void layac_review_free(layac_review *review) {
    if (review) {
        if (review->file.fd >= 0) {
            close(review->file.fd);
        }
        ly_buffer_free(&review->header);
        ly_buffer_free(&review->row);
        free(review);
    }
}
