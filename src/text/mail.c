/* Each byte is marked with the part that it belongs to, in a pass for each part. */
#include "text/mail.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/utf8.h"
#include "text/mail_signs.h"

enum {
    SIGNATURE_LINES_MAX = 8,
    LEGAL_PHRASES_MIN = 2, /* In a paragraph. */
    OWN_BYTES_MIN = 32,    /* Not counting spaces. A shorter reply may mean little without what it quotes. */
    BASE64_BYTES_MIN = 60
};

typedef struct marking {
    ly_span text;
    const char *newline; /* What ends its lines. */
    uint8_t *parts;      /* An ly_mail_part for each byte. */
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
    const size_t newline_bytes = strlen(mail->newline);
    const char *newline = memmem(data + start, mail->text.bytes - start, mail->newline, newline_bytes);
    ly_span text = {data + start, newline ? (size_t)(newline - data) - start : mail->text.bytes - start};
    const size_t end = start + text.bytes + (newline ? newline_bytes : 0);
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

static line next_filled(const marking *mail, line each) {
    do {
        each = line_at(mail, each.end);
    } while (!is_end(each) && each.text.bytes == 0);
    return each;
}

/* Judges an attribution that starts at `*each`. If a mail program wrapped it, `*each` becomes its second
 * line. */
static ly_mail_attribution read_attribution(const marking *mail, line *each) {
    const ly_mail_attribution alone = ly_mail_judge_attribution(each->text);
    const line second = line_at(mail, each->end);
    if (alone != LY_ATTRIBUTION_NONE || second.text.bytes == 0 ||
        !ly_mail_may_start_attribution(each->text)) {
        return alone;
    }
    if (ly_mail_may_start_attribution(second.text) &&
        ly_mail_judge_attribution(second.text) == LY_ATTRIBUTION_SURE) {
        return alone;
    }
    const ly_mail_attribution both = ly_mail_judge_attribution(
        (ly_span){each->text.data, (size_t)(second.text.data - each->text.data) + second.text.bytes});
    *each = both == LY_ATTRIBUTION_NONE ? *each : second;
    return both;
}

/* Returns whether the mail forwards another, which is then its subject and no history. */
static bool mark_history(const marking *mail) {
    bool forwards = false;
    bool has_body = false; /* A heading that only headers precede is not below any reply. */
    size_t history = mail->text.bytes;
    for (line each = line_at(mail, 0); !is_end(each); each = next_filled(mail, each)) {
        const size_t start = each.start;
        each = ly_mail_is_rule(each.text) ? next_filled(mail, each) : each;
        forwards |= ly_mail_starts_forward(each.text);
        const size_t heading = each.start;
        const ly_mail_attribution attribution =
            is_quote(each) ? LY_ATTRIBUTION_NONE : read_attribution(mail, &each);
        const line next = next_filled(mail, each);
        if (is_quote(each)) { /* Replies may stand between such lines. */
            mark(mail, heading, each.end, LY_MAIL_QUOTED);
        } else if (attribution != LY_ATTRIBUTION_NONE && is_quote(next)) {
            mark(mail, start, next.start, LY_MAIL_QUOTED);
        } else if (has_body &&
                   (attribution == LY_ATTRIBUTION_SURE || ly_mail_starts_history(each.text, next.text))) {
            history = ly_min(history, start);
        } else {
            const bool is_folded = is_space(mail->text.data[start]) && start > 0;
            has_body |= each.text.bytes > 0 &&
                        ((!ly_mail_is_header(each.text) && !is_folded) || next.start > each.end);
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
             closes && i < SIGNATURE_LINES_MAX && is_own(mail, next) && ly_mail_fits_signature(next.text);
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
    if (phrases < LEGAL_PHRASES_MIN) {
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

static bool needs_history(const marking *mail) {
    const size_t own_bytes = count_own_bytes(mail);
    char reply[2 * OWN_BYTES_MIN];
    size_t bytes = 0;
    for (size_t i = 0; own_bytes < OWN_BYTES_MIN && i < mail->text.bytes; i++) {
        const char byte = mail->text.data[i];
        if (mail->parts[i] == LY_MAIL_OWN &&
            !(is_space(byte) && (bytes == 0 || is_space(reply[bytes - 1])))) {
            reply[bytes++] = byte;
        }
    }
    bool needs = own_bytes < OWN_BYTES_MIN && ly_mail_leans_on_history((ly_span){reply, bytes});
    for (line each = line_at(mail, 0); !is_end(each); each = line_at(mail, each.end)) {
        needs |= is_own(mail, each) && ly_mail_points_below(each.text);
    }
    return needs;
}

static void mark_all(const marking *mail) {
    const bool forwards = mark_history(mail);
    mark_signatures(mail);
    mark_notices(mail);
    if (forwards || needs_history(mail)) {
        for (size_t i = 0; i < mail->text.bytes; i++) {
            mail->parts[i] = mail->parts[i] == LY_MAIL_QUOTED ? LY_MAIL_OWN : mail->parts[i];
        }
    }
    if (count_own_bytes(mail) == 0) {
        mark(mail, 0, mail->text.bytes, LY_MAIL_OWN);
    }
}

/* A mail's source names its encodings in headers. Below a sender's own words, such a line is only quoted. */
static bool is_encoded(const marking *mail) {
    line first = line_at(mail, 0);
    first = first.text.bytes > 0 ? first : next_filled(mail, first);
    const bool is_source = ly_mail_starts_source(first.text);
    bool is_base64 = first.text.bytes >= BASE64_BYTES_MIN && !ly_mail_is_rule(first.text);
    for (line each = first; !is_end(each) && (is_source || is_base64); each = line_at(mail, each.end)) {
        if (is_source && ly_mail_names_encoding(each.text)) {
            return true;
        }
        is_base64 &= ly_mail_is_base64(each.text);
    }
    return is_base64;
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

/* Old Macs end lines with a carriage return alone, and some exports spell the line feed out. */
static const char *find_newline(ly_span text) {
    if (text.bytes == 0 || memchr(text.data, '\n', text.bytes)) {
        return "\n";
    }
    return memchr(text.data, '\r', text.bytes) ? "\r" : "\\n";
}

layac_status ly_mail_clean(ly_arena *arena, ly_span text, ly_mail *mail) {
    marking marked = {.text = text, .newline = find_newline(text)};
    if (is_encoded(&marked)) {
        return ly_fail_as(
            LAYAC_ERROR_REQUEST, "encoded_mail",
            "the mail is encoded MIME, which the model cannot read; decode it first, as with: python3 -c "
            "\"import email, email.policy, sys; print(email.message_from_binary_file(sys.stdin.buffer, "
            "policy=email.policy.default).get_body(('plain', 'html')).get_content())\" < MAIL");
    }
    marked.parts = calloc(text.bytes + 1, 1);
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

ly_json ly_mail_describe_cuts(ly_builder *out, const ly_mail *mail) {
    static const char *const names[] = {
        [LY_MAIL_QUOTED] = "quoted", [LY_MAIL_SIGNATURE] = "signature", [LY_MAIL_DISCLAIMER] = "disclaimer"};
    const size_t list = ly_build_begin(out);
    for (size_t i = 0; i < mail->cut_count; i++) {
        const size_t cut = ly_build_begin(out);
        ly_build_put(out, "kind", ly_json_of_string(names[mail->cuts[i].part]));
        ly_build_put_count(out, "start", mail->cuts[i].start);
        ly_build_put_count(out, "end", mail->cuts[i].end);
        ly_build_item(out, ly_build_object(out, cut));
    }
    return ly_build_list(out, list);
}
