/* The phrases that mail programs and offices use. They are in lower case, and only ASCII case is ignored. */
#include "text/mail_signs.h"

#include "text/script.h"
#include "unicode/character.h"

#define PHRASES(...) ((const char *const[]){__VA_ARGS__, NULL})

enum { ATTRIBUTION_BYTES_MOST = 240, SHORT_LINE_BYTES = 80 };

static bool is_alphabetic(char byte) {
    return (ly_ascii_lower(byte) >= 'a' && ly_ascii_lower(byte) <= 'z') || (unsigned char)byte >= 0x80;
}

/* Whether the phrase stands at `at` as whole words. A space in it matches any run of spaces, a line end too.
 */
static bool stands_at(ly_span text, size_t at, const char *phrase) {
    if (at > 0 && is_alphabetic(text.data[at - 1])) {
        return false;
    }
    for (; *phrase; phrase++) {
        size_t start = at;
        while (*phrase == ' ' && at < text.bytes && ly_mail_byte_is_in(text.data[at], " \t\r\n")) {
            at++;
        }
        at += *phrase != ' ' && at < text.bytes && ly_ascii_lower(text.data[at]) == *phrase;
        if (at == start) {
            return false;
        }
    }
    return at == text.bytes || !is_alphabetic(text.data[at]) || !is_alphabetic(phrase[-1]);
}

static bool starts_with(ly_span text, const char *const *phrases) {
    while (*phrases && !stands_at(text, 0, *phrases)) {
        phrases++;
    }
    return *phrases != NULL;
}

static size_t count_phrases(ly_span text, const char *const *phrases) {
    size_t count = 0;
    for (; *phrases; phrases++) {
        size_t at = 0;
        while (at < text.bytes &&
               (ly_ascii_lower(text.data[at]) != **phrases || !stands_at(text, at, *phrases))) {
            at++;
        }
        count += at < text.bytes;
    }
    return count;
}

static bool is_one_of(ly_span text, const char *const *phrases) {
    while (*phrases && (strlen(*phrases) != text.bytes || !stands_at(text, 0, *phrases))) {
        phrases++;
    }
    return *phrases != NULL;
}

static bool has_any_byte(ly_span text, const char *bytes) {
    while (*bytes && !memchr(text.data, *bytes, text.bytes)) {
        bytes++;
    }
    return *bytes != '\0';
}

/* It must hold a date or an address: "On the form your colleague wrote:" starts the sender's own story. */
bool ly_mail_is_attribution(ly_span line) {
    return line.bytes > 0 && line.bytes <= ATTRIBUTION_BYTES_MOST && line.data[line.bytes - 1] == ':' &&
           starts_with(line, PHRASES("on", "am", "le", "el", "em", "il", "op", "den")) &&
           has_any_byte(line, "@0123456789") &&
           count_phrases(line, PHRASES("wrote", "schrieb", "a écrit", "escribió", "escreveu", "ha scritto",
                                       "schreef", "skrev")) > 0;
}

static bool is_ruled(ly_span line, const char *const *titles) {
    return line.bytes > 2 && line.bytes <= SHORT_LINE_BYTES && memcmp(line.data, "--", 2) == 0 &&
           count_phrases(line, titles) > 0;
}

bool ly_mail_starts_history(ly_span line, ly_span next_line) {
    return is_ruled(line, PHRASES("original message", "ursprüngliche nachricht", "message d'origine",
                                  "mensaje original", "mensagem original", "messaggio originale")) ||
           (starts_with(line, PHRASES("from:", "von:", "de:", "de :", "da:", "van:")) &&
            starts_with(next_line,
                        PHRASES("sent:", "gesendet:", "envoyé :", "enviado:", "inviato:", "verzonden:")));
}

bool ly_mail_starts_forward(ly_span line) {
    return starts_with(line, PHRASES("begin forwarded message", "subject: fw", "subject: fwd")) ||
           is_ruled(line, PHRASES("forwarded message", "weitergeleitete nachricht", "message transféré",
                                  "mensaje reenviado", "mensagem encaminhada", "messaggio inoltrato"));
}

bool ly_mail_is_closing(ly_span line) {
    line.bytes -= line.bytes > 0 && ly_mail_byte_is_in(line.data[line.bytes - 1], ",.!");
    return is_one_of(line, PHRASES("--", "regards", "best regards", "kind regards", "warm regards",
                                   "best wishes", "best", "sincerely", "yours sincerely", "yours faithfully",
                                   "cheers", "thanks", "many thanks", "thank you", "mit freundlichen grüßen",
                                   "viele grüße", "cordialement", "saludos", "un saludo", "atentamente",
                                   "atenciosamente", "cordiali saluti", "met vriendelijke groet"));
}

bool ly_mail_is_device_note(ly_span line) {
    return is_one_of(line,
                     PHRASES("sent from my iphone", "sent from my ipad", "sent from my phone",
                             "sent from my android", "sent from my galaxy", "sent from my mobile",
                             "get outlook for ios", "get outlook for android", "von meinem iphone gesendet",
                             "envoyé de mon iphone", "enviado desde mi iphone", "enviado do meu iphone"));
}

bool ly_mail_fits_signature(ly_span line) {
    if (line.bytes == 0 || line.bytes > SHORT_LINE_BYTES || has_any_byte(line, "?!") ||
        starts_with(line, PHRASES("ps", "p.s", "nb", "order", "invoice", "ticket", "please", "urgent"))) {
        return false;
    }
    size_t shouted = 0;
    for (size_t at = 0; at < line.bytes; at++) {
        const char *space = memchr(line.data + at, ' ', line.bytes - at);
        const ly_span word = {line.data + at, space ? (size_t)(space - line.data) - at : line.bytes - at};
        size_t next = at;
        const uint32_t first = ly_character_next(line, &next);
        const bool is_small =
            ly_character_of(first).kind == LY_KIND_LETTER && ly_letter_lower(first) == first;
        const bool is_address = word.bytes > 1 && has_any_byte((ly_span){word.data, word.bytes - 1}, "@./");
        if (is_small && !is_address &&
            !is_one_of(word,
                       PHRASES("of", "and", "at", "for", "the", "de", "da", "van", "von", "der", "tel:"))) {
            return false;
        }
        shouted += word.bytes > 1 && word.data[1] >= 'A' && word.data[1] <= 'Z';
        at += word.bytes;
    }
    return shouted < 2;
}

size_t ly_mail_count_legal_phrases(ly_span sentence) {
    size_t count = count_phrases(
        sentence,
        PHRASES("is confidential", "are confidential", "contain confidential", "contains confidential",
                "be confidential", "confidentiality notice", "privileged", "intended recipient",
                "intended solely", "intended only", "notify the sender", "message in error", "email in error",
                "e-mail in error", "strictly prohibited", "any attachments", "accepts no liability",
                "vertrauliche", "richtige adressat", "nicht gestattet", "confidentiels", "destinataires",
                "información confidencial", "su destinatario"));
    bool is_personal =
        count > 0 && (has_any_byte(sentence, "?") ||
                      count_phrases(sentence, PHRASES("i", "me", "my", "ich", "je", "yo")) > 0);
    return is_personal ? 0 : count;
}

bool ly_mail_points_below(ly_span line) {
    return count_phrases(line, PHRASES("below", "fyi", "forwarding", "forwarded", "this thread",
                                       "previous message", "previous email", "last email", "last message",
                                       "unten", "ci-dessous", "abajo", "abaixo", "sotto", "hieronder")) > 0;
}
