/* Each byte is marked with the part that it belongs to, in a pass for each part. */
#include "text/mail.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/utf8.h"
#include "text/mail_signs.h"

enum {
    SIGNATURE_LINES_MOST = 8,
    LEGAL_PHRASES_LEAST = 2, /* In a paragraph. */
    OWN_BYTES_LEAST = 32     /* Not counting spaces. A shorter reply means little without what it quotes. */
};

typedef struct marking {
    ly_span text;
    uint8_t *parts; /* An ly_mail_part for each byte. */
} marking;

typedef struct line {
    size_t start;
    size_t end;   /* After its newline. At the end of the mail, lines are empty. */
    ly_span text; /* Without the spaces around it. */
} line;

static bool is_space(char byte) {
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static line line_at(const marking *mail, size_t start) {
    const char *data = mail->text.data;
    const char *newline = memchr(data + start, '\n', mail->text.bytes - start);
    const size_t end = newline ? (size_t)(newline - data) + 1 : mail->text.bytes;
    ly_span text = {data + start, end - start};
    while (text.bytes > 0 && is_space(text.data[text.bytes - 1])) {
        text.bytes--;
    }
    while (text.bytes > 0 && is_space(text.data[0])) {
        text = (ly_span){text.data + 1, text.bytes - 1};
    }
    return (line){start, end, text};
}

static bool is_end(line each) {
    return each.start == each.end;
}

static bool is_own(const marking *mail, line each) {
    return !is_end(each) && mail->parts[each.start] == LY_MAIL_OWN;
}

static bool is_quote(line each) {
    return each.text.bytes > 0 && each.text.data[0] == '>';
}

static void mark(const marking *mail, size_t start, size_t end, ly_mail_part part) {
    memset(mail->parts + start, (int)part, end - start);
}

/* ---- Finding the parts ---- */

/* The line after an attribution, which a mail program may have wrapped once; or else the line itself. */
static line skip_attribution(const marking *mail, line first) {
    line last = ly_mail_is_attribution(first.text) ? first : line_at(mail, first.end);
    ly_span both = {first.text.data, (size_t)(last.text.data - first.text.data) + last.text.bytes};
    if (last.text.bytes == 0 || !ly_mail_is_attribution(both) ||
        (last.start > first.start && ly_mail_is_attribution(last.text))) {
        return first;
    }
    do {
        last = line_at(mail, last.end);
    } while (!is_end(last) && last.text.bytes == 0);
    return last;
}

/* Returns whether the mail forwards another, which is then its subject and no history. */
static bool mark_history(const marking *mail) {
    bool forwards = false;
    size_t history = mail->text.bytes;
    for (line each = line_at(mail, 0); !is_end(each); each = line_at(mail, each.end)) {
        forwards |= ly_mail_starts_forward(each.text);
        const line quoted = skip_attribution(mail, each);
        if (is_quote(quoted)) { /* Replies may stand between such lines. */
            mark(mail, each.start, quoted.end, LY_MAIL_QUOTED);
        } else if (ly_mail_starts_history(each.text, line_at(mail, each.end).text)) {
            history = ly_min(history, each.start);
        }
    }
    mark(mail, history, mail->text.bytes, LY_MAIL_QUOTED);
    return forwards;
}

static void mark_signatures(const marking *mail) {
    bool has_text = false;
    for (line each = line_at(mail, 0); !is_end(each); each = line_at(mail, each.end)) {
        const bool closes = has_text && ly_mail_is_closing(each.text);
        has_text |= each.text.bytes > 0;
        if (!is_own(mail, each) || !(closes || ly_mail_is_device_note(each.text))) {
            continue;
        }
        line next = line_at(mail, each.end);
        next = closes && next.text.bytes == 0 ? line_at(mail, next.end) : next;
        size_t end = each.end;
        for (size_t i = 0;
             closes && i < SIGNATURE_LINES_MOST && is_own(mail, next) && ly_mail_fits_signature(next.text);
             i++) {
            end = next.end;
            next = line_at(mail, end);
        }
        mark(mail, each.start, end, LY_MAIL_SIGNATURE);
    }
}

/* A sentence also ends with its line, if the next one starts with a capital. */
static ly_span sentence_at(const marking *mail, size_t start, size_t limit) {
    const char *data = mail->text.data;
    size_t end = start + 1;
    while (end < limit && !(ly_mail_byte_is_in(data[end - 1], ".!?") && is_space(data[end])) &&
           !(data[end - 1] == '\n' && data[end] >= 'A' && data[end] <= 'Z')) {
        end++;
    }
    while (end < limit && is_space(data[end])) {
        end++;
    }
    return (ly_span){data + start, end - start};
}

/* Only the legal sentences go, so a request before, between or after them stays. */
static void mark_notice(const marking *mail, size_t start, size_t end) {
    size_t phrases = 0;
    for (size_t at = start; at < end;) {
        const ly_span sentence = sentence_at(mail, at, end);
        const size_t found = ly_mail_count_legal_phrases(sentence);
        mark(mail, at, at + sentence.bytes, found > 0 ? LY_MAIL_DISCLAIMER : LY_MAIL_OWN);
        phrases += found;
        at += sentence.bytes;
    }
    if (phrases < LEGAL_PHRASES_LEAST) {
        mark(mail, start, end, LY_MAIL_OWN);
    }
}

static void mark_notices(const marking *mail) {
    for (line each = line_at(mail, 0); !is_end(each); each = line_at(mail, each.end)) {
        const size_t start = each.start;
        while (is_own(mail, each) && each.text.bytes > 0) {
            each = line_at(mail, each.end);
        }
        mark_notice(mail, start, each.start);
    }
}

static size_t count_own_bytes(const marking *mail) {
    size_t count = 0;
    for (size_t i = 0; i < mail->text.bytes; i++) {
        count += mail->parts[i] == LY_MAIL_OWN && !is_space(mail->text.data[i]);
    }
    return count;
}

static void mark_all(const marking *mail) {
    bool needs_history = mark_history(mail);
    mark_signatures(mail);
    mark_notices(mail);
    for (line each = line_at(mail, 0); !is_end(each); each = line_at(mail, each.end)) {
        needs_history |= is_own(mail, each) && ly_mail_points_below(each.text);
    }
    if (needs_history || count_own_bytes(mail) < OWN_BYTES_LEAST) {
        for (size_t i = 0; i < mail->text.bytes; i++) {
            mail->parts[i] = mail->parts[i] == LY_MAIL_QUOTED ? LY_MAIL_OWN : mail->parts[i];
        }
    }
    if (count_own_bytes(mail) == 0) {
        mark(mail, 0, mail->text.bytes, LY_MAIL_OWN);
    }
}

/* ---- Cutting ---- */

/* Blank lines after a cut go with it, and so do those before the cuts that end the mail. */
static void spread_over_spaces(const marking *mail) {
    const char *data = mail->text.data;
    uint8_t *parts = mail->parts;
    for (size_t i = 1; i < mail->text.bytes; i++) {
        parts[i] = parts[i] == LY_MAIL_OWN && is_space(data[i]) ? parts[i - 1] : parts[i];
    }
    for (size_t i = mail->text.bytes; i > 1 && parts[i - 1] != LY_MAIL_OWN; i--) {
        parts[i - 2] = parts[i - 2] == LY_MAIL_OWN && is_space(data[i - 2]) ? parts[i - 1] : parts[i - 2];
    }
}

static layac_status cut(ly_arena *arena, const marking *marked, ly_mail *mail) {
    const ly_span text = marked->text;
    size_t runs = 1;
    for (size_t i = 1; i < text.bytes; i++) {
        runs += marked->parts[i] != marked->parts[i - 1];
    }
    char *kept = ly_arena_alloc(arena, text.bytes + 1, 1);
    ly_mail_cut *cuts = ly_arena_alloc(arena, runs, sizeof *cuts);
    if (!kept || !cuts) {
        return ly_fail_memory();
    }
    *mail = (ly_mail){{kept, 0}, cuts, 0};
    for (size_t start = 0, end = 0, characters = 0; start < text.bytes; start = end) {
        const ly_mail_part part = (ly_mail_part)marked->parts[start];
        while (end < text.bytes && marked->parts[end] == part) {
            end++;
        }
        const size_t first = characters;
        characters += ly_utf8_count(text.data + start, end - start);
        if (part == LY_MAIL_OWN) {
            memcpy(kept + mail->text.bytes, text.data + start, end - start);
            mail->text.bytes += end - start;
        } else {
            cuts[mail->cut_count++] = (ly_mail_cut){part, first, characters};
        }
    }
    return LAYAC_OK;
}

layac_status ly_mail_clean(ly_arena *arena, ly_span text, ly_mail *mail) {
    const marking marked = {text, calloc(text.bytes + 1, 1)};
    if (!marked.parts) {
        return ly_fail_memory();
    }
    mark_all(&marked);
    spread_over_spaces(&marked);
    layac_status status = cut(arena, &marked, mail);
    free(marked.parts);
    return status;
}

size_t ly_mail_offset(const ly_mail *mail, size_t offset) {
    for (size_t i = 0; i < mail->cut_count && mail->cuts[i].start <= offset; i++) {
        offset += mail->cuts[i].end - mail->cuts[i].start;
    }
    return offset;
}

void ly_mail_put_cuts(ly_buffer *out, const ly_mail *mail) {
    static const char *const names[] = {
        [LY_MAIL_QUOTED] = "quoted", [LY_MAIL_SIGNATURE] = "signature", [LY_MAIL_DISCLAIMER] = "disclaimer"};
    ly_json_open_member(out, "removed", '[');
    for (size_t i = 0; i < mail->cut_count; i++) {
        ly_json_write_comma(out);
        ly_buffer_putc(out, '{');
        ly_json_put_string(out, "kind", names[mail->cuts[i].part]);
        ly_json_put_integer(out, "start", (int64_t)mail->cuts[i].start);
        ly_json_put_integer(out, "end", (int64_t)mail->cuts[i].end);
        ly_buffer_putc(out, '}');
    }
    ly_buffer_putc(out, ']');
}
