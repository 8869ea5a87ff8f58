/* What a line or a sentence of a mail looks like. Private to mail/. Lines come without the spaces around
 * them. */
#ifndef LY_STRATEGY_MAIL_SIGNS_H
#define LY_STRATEGY_MAIL_SIGNS_H

#include "base/span.h"

static inline bool ly_mail_byte_is_in(char byte, const char *set) {
    return byte != '\0' && strchr(set, byte);
}

/* "On Monday, Ana <ana@example.com> wrote:" */
bool ly_mail_is_attribution(ly_span line);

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

#endif
