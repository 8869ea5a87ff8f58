/* What a line or a sentence of a mail looks like. Private to mail.c. Lines come without the spaces around
 * them. */
#ifndef LY_TEXT_MAIL_SIGNS_H
#define LY_TEXT_MAIL_SIGNS_H

#include "base/span.h"

static inline bool ly_mail_byte_is_in(char byte, const char *set) {
    return byte != '\0' && strchr(set, byte);
}

typedef enum ly_mail_attribution {
    LY_ATTRIBUTION_NONE,
    LY_ATTRIBUTION_LIKELY, /* "Ana wrote:", which a person might write too. */
    LY_ATTRIBUTION_SURE    /* "On 3 May 2026, Ana <ana@example.com> wrote:" */
} ly_mail_attribution;

ly_mail_attribution ly_mail_judge_attribution(ly_span line);

/* Whether it could be the first half of one that a mail program wrapped. */
bool ly_mail_may_start_attribution(ly_span line);

/* "Subject: ..." */
bool ly_mail_is_header(ly_span line);

/* "________" */
bool ly_mail_is_rule(ly_span line);

/* "-----Original Message-----", or "From: ..." above "Sent: ...". */
bool ly_mail_starts_history(ly_span line, ly_span next_line);

bool ly_mail_starts_forward(ly_span line);

/* "Best regards," or "--". */
bool ly_mail_is_closing(ly_span line);

/* "Sent from my phone" */
bool ly_mail_is_device_note(ly_span line);

/* A name, a title, a number or an address, and nothing that could be a request. */
bool ly_mail_fits_signature(ly_span line);

/* How many phrases of a legal notice it holds. None if it asks something, or speaks in the first person. */
size_t ly_mail_count_legal_phrases(ly_span sentence);

/* "See below" */
bool ly_mail_points_below(ly_span line);

/* Whether a short reply, such as "Yes please", means nothing without what it answers. */
bool ly_mail_leans_on_history(ly_span reply);

/* A header, a boundary between parts, or the first line of a mailbox. */
bool ly_mail_starts_source(ly_span line);

/* "Content-Transfer-Encoding: base64" */
bool ly_mail_names_encoding(ly_span line);

/* Whether it has only the characters of base64. */
bool ly_mail_is_base64(ly_span line);

#endif
