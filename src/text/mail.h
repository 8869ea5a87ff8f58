/* Removing from a mail what its sender did not write for the occasion: quoted history, the signature and
 * legal notices. Where it is unsure, it keeps the text. */
#ifndef LY_TEXT_MAIL_H
#define LY_TEXT_MAIL_H

#include "json/build.h"

typedef enum ly_mail_part { LY_MAIL_OWN, LY_MAIL_QUOTED, LY_MAIL_SIGNATURE, LY_MAIL_DISCLAIMER } ly_mail_part;

/* In characters of the mail as it came. The end is exclusive. */
typedef struct ly_mail_cut {
    ly_mail_part part;
    size_t start;
    size_t end;
} ly_mail_cut;

typedef struct ly_mail {
    ly_span text; /* The mail without its cuts, and with no other change. Followed by a NUL. */
    const ly_mail_cut *cuts;
    size_t cut_count;
} ly_mail;

/* `text` is valid UTF-8. The result lives in the arena. Linear time. A mail in base64 or
 * quoted-printable is refused, with the code "encoded_mail". */
layac_status ly_mail_clean(ly_arena *arena, ly_span text, ly_mail *mail);

/* Where a character of the cleaned text stood in the mail as it came. */
size_t ly_mail_offset(const ly_mail *mail, size_t offset);

/* The list that a response has as "removed". */
ly_json ly_mail_describe_cuts(ly_builder *out, const ly_mail *mail);

#endif
