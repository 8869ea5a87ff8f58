/* The phrases that mail programs and offices use. Only ASCII case is ignored, and is written small. */
#include "text/mail_signs.h"

#include "unicode/character.h"

#define PHRASES(...) ((const char *const[]){__VA_ARGS__, NULL})

enum { ATTRIBUTION_BYTES_MAX = 240, SHORT_LINE_BYTES = 80, FIELD_NAME_BYTES_MAX = 24 };

static bool is_alphabetic(char byte) {
    return (ly_ascii_lower(byte) >= 'a' && ly_ascii_lower(byte) <= 'z') || (unsigned char)byte >= 0x80;
}

static bool is_letter(uint32_t point) {
    return ly_character_of(point).kind == LY_KIND_LETTER;
}

/* Whether the phrase stands at `at` as whole words. A space in it matches any run of spaces, a line end too.
 */
static bool stands_at(ly_span text, size_t at, const char *phrase) {
    size_t before = at;
    if (at > 0 && is_letter(ly_character_previous(text, &before))) {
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
    return at == text.bytes || !is_letter(ly_character_next(text, &at)) || !is_alphabetic(phrase[-1]);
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

static bool is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

static bool ends_with(ly_span text, const char *suffix) {
    const size_t bytes = strlen(suffix);
    return text.bytes >= bytes && memcmp(text.data + text.bytes - bytes, suffix, bytes) == 0;
}

/* Without these bytes at its two ends. */
static ly_span strip(ly_span text, const char *bytes) {
    while (text.bytes > 0 && ly_mail_byte_is_in(text.data[text.bytes - 1], bytes)) {
        text.bytes--;
    }
    while (text.bytes > 0 && ly_mail_byte_is_in(text.data[0], bytes)) {
        text = (ly_span){text.data + 1, text.bytes - 1};
    }
    return text;
}

/* Takes the first word off the front of `text`. It is empty if none is left. */
static ly_span take_word(ly_span *text) {
    *text = strip(*text, " \t\r\n");
    ly_span word = {text->data, 0};
    while (word.bytes < text->bytes && !ly_mail_byte_is_in(word.data[word.bytes], " \t\r\n")) {
        word.bytes++;
    }
    *text = (ly_span){text->data + word.bytes, text->bytes - word.bytes};
    return word;
}

static bool starts_small(ly_span word) {
    size_t at = 0;
    const uint32_t first = word.bytes > 0 ? ly_character_next(word, &at) : ' ';
    return is_letter(first) && ly_letter_lower(first) == first;
}

static bool is_name_particle(ly_span word) {
    return is_one_of(
        word, PHRASES("of", "and", "at", "for", "the", "de", "da", "van", "von", "der", "via", "tel:"));
}

/* Whether somebody speaks in it, which a line that a program wrote never does. */
static bool is_personal(ly_span text) {
    return has_any_byte(text, "?") ||
           count_phrases(text, PHRASES("i", "me", "my", "ich", "mir", "je", "yo", "meu", "minha")) > 0;
}

/* ---- The headings of history ---- */

#define WROTE                                                                                                \
    PHRASES("wrote", "writes", "quoting", "schrieb", "écrit", "ecrit", "escribió", "escribio", "escreveu",   \
            "scritto", "schreef", "geschreven", "skrev", "kirjoitti", "napisał", "pisze", "napsal", "írta",  \
            "yazdı", "scris", "пишет", "написал", "написала", "έγραψε", "menulis", "viết", "작성")

static bool starts_with_on(ly_span line) {
    return starts_with(line,
                       PHRASES("on", "am", "le", "el", "em", "il", "op", "den", "w dniu", "dne", "pada"));
}

/* A time of day, a year, or a date in figures. */
static bool has_timestamp(ly_span line) {
    for (size_t at = 0, digits = 0; at < line.bytes; at++) {
        if (digits > 0 && ly_mail_byte_is_in(line.data[at], ":/.-") && at + 1 < line.bytes &&
            is_digit(line.data[at + 1])) {
            return true;
        }
        digits = is_digit(line.data[at]) ? digits + 1 : 0;
        if (digits == 4) {
            return true;
        }
    }
    return false;
}

/* A heading has small words only in its date, its sender and its verb, so each is near a figure, an address
 * or the verb. "On 3 May 2026 the card was charged twice. Ana wrote:" is the sender's own. */
static bool has_only_date_and_sender(ly_span line) {
    enum { WORDS_MAX = 32, REACH = 3, ABBREVIATION_MAX = 6 };
    bool is_anchor[WORDS_MAX + 2 * REACH] = {false};
    bool is_small[WORDS_MAX] = {false};
    size_t count = 0;
    for (ly_span word; (word = take_word(&line)).bytes > 0; count++) {
        if (count == WORDS_MAX || has_any_byte(word, "?") ||
            ly_span_is_among(strip(word, ",."), PHRASES("I", "we", "you", "your", "my", "our", "was",
                                                        "please", "twice", "ich", "wir", "Sie", "Ihr", "je",
                                                        "j'ai", "vous", "votre", "me", "su", "eu", "você"))) {
            return false;
        }
        is_anchor[count + REACH] = has_any_byte(word, "@0123456789");
        is_small[count] =
            starts_small(word) && !is_name_particle(word) && count_phrases(word, WROTE) == 0 &&
            !is_one_of(word, PHRASES("a", "ha", "het", "volgende", "heeft", "følgende", "şunu", "đã"));
        if (is_small[count] && !is_anchor[count + REACH] &&
            ly_utf8_count(word.data, word.bytes) > ABBREVIATION_MAX &&
            ly_mail_byte_is_in(word.data[word.bytes - 1], ".!")) {
            return false; /* A sentence ends here. */
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (is_small[i] && !memchr(is_anchor + i, true, 2 * REACH + 1)) {
            return false;
        }
    }
    return true;
}

ly_mail_attribution ly_mail_judge_attribution(ly_span line) {
    const bool is_ruled = ends_with(line, "--");
    if (line.bytes > ATTRIBUTION_BYTES_MAX || !(is_ruled || ends_with(line, ":") || ends_with(line, "："))) {
        return LY_ATTRIBUTION_NONE;
    }
    line = strip(line, "- ");
    const bool has_verb =
        count_phrases(line, WROTE) > 0 || ends_with(line, "写道：") || ends_with(line, "寫道：");
    const bool has_address = has_any_byte(line, "@");
    const bool is_dated = has_timestamp(line);
    if (!(has_verb || (is_dated && has_address && ends_with(line, ">:"))) ||
        !has_only_date_and_sender(line)) {
        return LY_ATTRIBUTION_NONE;
    }
    return is_dated || has_address || (starts_with_on(line) && has_any_byte(line, ","))
               ? LY_ATTRIBUTION_SURE
               : LY_ATTRIBUTION_LIKELY;
}

bool ly_mail_may_start_attribution(ly_span line) {
    return has_any_byte(line, "0123456789") && (starts_with_on(line) || has_any_byte(line, "<"));
}

static bool is_ruled(ly_span line, const char *const *titles) {
    return line.bytes > 2 && line.bytes <= SHORT_LINE_BYTES && memcmp(line.data, "--", 2) == 0 &&
           count_phrases(line, titles) > 0;
}

/* Whether it starts as "From:", "De :" or "*From:*" do, with one of these names. */
static bool is_field(ly_span line, const char *const *names) {
    for (size_t at = 0; at < ly_min(line.bytes, FIELD_NAME_BYTES_MAX); at++) {
        if (line.data[at] == ':' || ends_with((ly_span){line.data, at + 1}, "：")) {
            ly_span name = strip((ly_span){line.data, line.data[at] == ':' ? at : at - 2}, "* ");
            name.bytes -= ends_with(name, "\u00a0") ? 2 : 0;
            return is_one_of(name, names);
        }
    }
    return false;
}

#define FROM                                                                                                 \
    PHRASES("from", "von", "de", "da", "van", "från", "fra", "od", "lähettäjä", "От", "发件人", "寄件者",    \
            "差出人", "보낸 사람")

#define SENT                                                                                                 \
    PHRASES("sent", "date", "gesendet", "datum", "envoyé", "envoye", "envoyé le", "enviado", "enviada",      \
            "enviado el", "enviado em", "enviada em", "fecha", "data", "inviato", "verzonden", "skickat",    \
            "sendt", "wysłane", "odesláno", "lähetetty", "Отправлено", "发送时间", "寄件日期", "送信日時",   \
            "보낸 날짜")

bool ly_mail_is_header(ly_span line) {
    size_t at = 0;
    while (at < line.bytes && (is_alphabetic(line.data[at]) || line.data[at] == '-')) {
        at++;
    }
    return (at > 0 && at < line.bytes && line.data[at] == ':') || is_field(line, FROM) ||
           is_field(line, SENT);
}

/* "From: 10 May" above "To: 15 May" asks for leave, so a header needs an address or the date of sending. */
bool ly_mail_starts_history(ly_span line, ly_span next_line) {
    if (is_ruled(line,
                 PHRASES("original message", "original email", "reply message", "ursprüngliche nachricht",
                         "originalnachricht", "original-nachricht", "message d'origine", "message original",
                         "mensaje original", "mensagem original", "messaggio originale",
                         "oorspronkelijk bericht", "ursprungligt meddelande", "oprindelig meddelelse",
                         "wiadomość oryginalna", "Исходное сообщение", "原始邮件", "邮件原件"))) {
        return true;
    }
    if (line.bytes > ATTRIBUTION_BYTES_MAX || !is_field(line, FROM)) {
        return false;
    }
    ly_span sender = line;
    take_word(&sender);
    const bool is_date = has_timestamp(sender) || has_any_byte(take_word(&sender), "0123456789");
    return has_any_byte(line, "@") ? is_field(next_line, SENT) || has_only_date_and_sender(line)
                                   : is_field(next_line, SENT) && !is_date;
}

bool ly_mail_is_rule(ly_span line) {
    return line.bytes >= 8 && strip(line, "_-").bytes == 0;
}

bool ly_mail_starts_forward(ly_span line) {
    return starts_with(line, PHRASES("begin forwarded message", "subject: fw", "subject: fwd")) ||
           is_ruled(line, PHRASES("forwarded message", "weitergeleitete nachricht", "message transféré",
                                  "mensaje reenviado", "mensagem encaminhada", "messaggio inoltrato"));
}

/* ---- Signatures and notices ---- */

/* A closing may have a name on its own line, as in "Thanks, Ana", but "Thanks for the reply" is a sentence.
 */
bool ly_mail_is_closing(ly_span line) {
    static const char *const closings[] = {"regards",
                                           "best regards",
                                           "kind regards",
                                           "kindest regards",
                                           "warm regards",
                                           "warmest regards",
                                           "thanks and regards",
                                           "thanks & regards",
                                           "best wishes",
                                           "warm wishes",
                                           "all the best",
                                           "best",
                                           "sincerely",
                                           "yours sincerely",
                                           "yours faithfully",
                                           "cheers",
                                           "thanks",
                                           "many thanks",
                                           "thanks again",
                                           "thanks a lot",
                                           "thanks in advance",
                                           "thanks so much",
                                           "thank you",
                                           "thank you again",
                                           "thank you in advance",
                                           "thank you so much",
                                           "thank you very much",
                                           "mit freundlichen grüßen",
                                           "freundliche grüße",
                                           "viele grüße",
                                           "beste grüße",
                                           "cordialement",
                                           "bien cordialement",
                                           "bien à vous",
                                           "salutations",
                                           "salutations distinguées",
                                           "merci",
                                           "merci d'avance",
                                           "bonne journée",
                                           "saludos",
                                           "saludos cordiales",
                                           "un saludo",
                                           "atentamente",
                                           "gracias",
                                           "muchas gracias",
                                           "gracias de antemano",
                                           "atenciosamente",
                                           "att",
                                           "abs",
                                           "abraço",
                                           "abraços",
                                           "um abraço",
                                           "cordialmente",
                                           "grato",
                                           "grata",
                                           "obrigado",
                                           "obrigada",
                                           "muito obrigado",
                                           "muito obrigada",
                                           "obrigado desde já",
                                           "obrigada desde já",
                                           "cumprimentos",
                                           "com os melhores cumprimentos",
                                           "saudações",
                                           "cordiali saluti",
                                           "met vriendelijke groet"};
    enum { NAME_BYTES_MAX = 24 };
    for (size_t i = 0; line.bytes <= SHORT_LINE_BYTES && i < LY_COUNT(closings); i++) {
        const size_t bytes = strlen(closings[i]);
        if (bytes <= line.bytes && stands_at(line, 0, closings[i])) {
            const ly_span rest = {line.data + bytes, line.bytes - bytes};
            const ly_span name = strip(rest, ",.! ");
            if (name.bytes == 0 || (rest.data[0] == ',' && name.bytes <= NAME_BYTES_MAX &&
                                    !has_any_byte(name, "0123456789") && ly_mail_fits_signature(name))) {
                return true;
            }
        }
    }
    return ly_span_is(line, "--");
}

/* Only a line that is nothing else: "Sent from my phone yesterday, and lost" is a complaint. */
bool ly_mail_is_device_note(ly_span line) {
    if (line.bytes > SHORT_LINE_BYTES ||
        !starts_with(line, PHRASES("sent from", "sent with", "get outlook", "obter o outlook", "von meinem",
                                   "gesendet von", "envoyé de", "envoyé depuis", "enviado", "enviada",
                                   "inviato da"))) {
        return false;
    }
    bool has_device = false;
    take_word(&line);
    for (ly_span word; (word = strip(take_word(&line), ".!")).bytes > 0;) {
        const bool is_device =
            is_one_of(word, PHRASES("iphone", "ipad", "android", "ios", "phone", "mobile", "smartphone",
                                    "tablet", "galaxy", "samsung", "blackberry", "outlook", "mail", "gmail",
                                    "windows", "celular", "telemóvel", "móvil"));
        has_device |= is_device;
        if (!is_device && starts_small(word) &&
            !is_one_of(word, PHRASES("from", "with", "my", "for", "on", "using", "device", "o", "do", "de",
                                     "da", "pelo", "via", "desde", "depuis", "meu", "mi", "mon", "para",
                                     "meinem", "von", "gesendet"))) {
            return false;
        }
    }
    return has_device;
}

bool ly_mail_fits_signature(ly_span line) {
    if (line.bytes == 0 || line.bytes > SHORT_LINE_BYTES || has_any_byte(line, "?!") ||
        starts_with(line, PHRASES("ps", "p.s", "nb", "order", "invoice", "ticket", "please", "urgent"))) {
        return false;
    }
    size_t shouted = 0;
    for (ly_span word; (word = take_word(&line)).bytes > 0;) {
        const bool is_address = word.bytes > 1 && has_any_byte((ly_span){word.data, word.bytes - 1}, "@./");
        if (starts_small(word) && !is_address && !is_name_particle(word)) {
            return false;
        }
        shouted += word.bytes > 1 && word.data[1] >= 'A' && word.data[1] <= 'Z';
    }
    return shouted < 2;
}

size_t ly_mail_count_legal_phrases(ly_span sentence) {
    const size_t count = count_phrases(
        sentence,
        PHRASES("is confidential", "are confidential", "contain confidential", "contains confidential",
                "be confidential", "confidentiality notice", "privileged", "intended recipient",
                "intended solely", "intended only", "intended for the", "addressee", "notify the sender",
                "if you have received this", "if you received this", "message in error", "email in error",
                "e-mail in error", "strictly prohibited", "unauthorized use", "unauthorised use",
                "any attachments", "accepts no liability", "vertrauliche", "richtige adressat",
                "nicht gestattet", "confidentiels", "message est confidentiel", "est confidentiel",
                "informations confidentielles", "destinataires", "son destinataire", "usage exclusif",
                "si vous avez reçu", "message par erreur", "información confidencial",
                "mensaje es confidencial", "es confidencial", "son confidenciales", "su destinatario",
                "uso exclusivo", "si ha recibido", "mensaje por error", "correo por error",
                "mensagem é confidencial", "é confidencial", "são confidenciais", "informação confidencial",
                "informações confidenciais", "seu destinatário", "ao destinatário", "do destinatário",
                "recebeu esta mensagem", "mensagem por engano", "antes de imprimir", "meio ambiente",
                "medio ambiente"));
    return count > 0 && !is_personal(sentence) ? count : 0;
}

/* ---- Replies that need their history ---- */

bool ly_mail_leans_on_history(ly_span reply) {
    if (count_phrases(reply, PHRASES("yes", "ok", "sure", "go ahead", "please do", "update", "news", "still",
                                     "same", "reminder", "ja", "oui", "sí", "sim")) > 0) {
        return true;
    }
    if (count_phrases(reply,
                      PHRASES("thanks", "thank you", "fixed", "solved", "resolved", "works", "all good",
                              "never mind", "danke", "merci", "gracias", "obrigado", "obrigada")) > 0) {
        return false;
    }
    take_word(&reply);
    take_word(&reply);
    return take_word(&reply).bytes == 0 || has_any_byte(reply, "?");
}

bool ly_mail_points_below(ly_span line) {
    return count_phrases(line, PHRASES("below", "fyi", "forwarding", "forwarded", "this thread",
                                       "previous message", "previous email", "last email", "last message",
                                       "unten", "ci-dessous", "abajo", "abaixo", "sotto", "hieronder")) > 0;
}

/* ---- Encodings ---- */

bool ly_mail_starts_source(ly_span line) {
    return ly_mail_is_header(line) ||
           starts_with(line, PHRASES("--", "from ", "this is a multi-part message"));
}

bool ly_mail_names_encoding(ly_span line) {
    return starts_with(line, PHRASES("content-transfer-encoding:")) &&
           count_phrases(line, PHRASES("base64", "quoted-printable")) > 0;
}

bool ly_mail_is_base64(ly_span line) {
    size_t at = 0;
    while (at < line.bytes && (unsigned char)line.data[at] < 0x80 &&
           (is_alphabetic(line.data[at]) || ly_mail_byte_is_in(line.data[at], "0123456789+/=_-"))) {
        at++;
    }
    return at == line.bytes;
}
