/* Reading and decoding, and telling UTF-8 from Windows-1252. */
#include "table/source.h"

#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/stream.h"
#include "base/utf8.h"

enum {

    EVIDENCE_MOST = 1000, /* Characters that are not ASCII. */
    FOREIGN_RUN = 4       /* Western words do not have so many such letters in a row. */
};

static const struct {
    const char *name;
    ly_encoding encoding;
} names[] = {{"utf-8", LY_UTF8},          {"utf-16le", LY_UTF16_LITTLE},
             {"utf-16be", LY_UTF16_BIG},  {"windows-1252", LY_WINDOWS_1252},
             {"utf8", LY_UTF8},           {"utf-16", LY_UTF16_LITTLE},
             {"cp1252", LY_WINDOWS_1252}, {"latin-1", LY_WINDOWS_1252},
             {"latin1", LY_WINDOWS_1252}, {"iso-8859-1", LY_WINDOWS_1252}};

const char *ly_source_encoding_name(const ly_source *source) {
    for (size_t i = 0; i < LY_COUNT(names); i++) {
        if (names[i].encoding == source->encoding) {
            return names[i].name;
        }
    }
    return "utf-8";
}

static layac_status parse_encoding(const char *name, ly_encoding *encoding) {
    for (size_t i = 0; i < LY_COUNT(names); i++) {
        if (strcasecmp(names[i].name, name) == 0) {
            *encoding = names[i].encoding;
            return LAYAC_OK;
        }
    }
    return ly_fail(LAYAC_ERROR_ARGUMENT,
                   "the encoding \"%.40s\" is not utf-8, utf-16le, utf-16be or windows-1252; convert other "
                   "files first, as with iconv -f %.40s -t utf-8",
                   name, name);
}

/* ---- Guessing ---- */

typedef struct evidence {
    size_t characters; /* Of several bytes, in valid UTF-8. */
    size_t strays;     /* Bytes that are not UTF-8. */
} evidence;

/* Returns the bytes weighed. Unless `ended`, it leaves what may be the start of a character. */
static size_t weigh(ly_span raw, bool ended, evidence *seen) {
    size_t at = 0;
    while (at < raw.bytes) {
        uint32_t point = 0;
        size_t bytes =
            (unsigned char)raw.data[at] < 0x80 ? 1 : ly_utf8_decode(raw.data + at, raw.bytes - at, &point);
        if (bytes == 0 && !ended && raw.bytes - at < 4 && !memchr(raw.data + at, '\n', raw.bytes - at)) {
            break;
        }
        seen->characters += bytes > 1;
        seen->strays += bytes == 0;
        at += ly_max(bytes, 1);
    }
    return at;
}

/* Windows-1252 is hardly ever valid UTF-8 by chance, so a little valid UTF-8 outweighs many strays. */
static ly_encoding verdict(evidence seen) {
    return seen.characters + seen.strays == 0   ? LY_ENCODING_UNKNOWN
           : seen.characters * 2 >= seen.strays ? LY_UTF8
                                                : LY_WINDOWS_1252;
}

/* A file can be looked through ahead of reading it, so its first accent may come at any depth. */
static layac_status guess_file(ly_source *source, off_t at) {
    char chunk[LY_STREAM_PIECE_BYTES];
    evidence seen = {0};
    for (bool ended = false; !ended && seen.characters + seen.strays < EVIDENCE_MOST;) {
        ssize_t bytes = pread(source->fd, chunk, sizeof chunk, at);
        if (bytes < 0) {
            return ly_file_fail("read", source->name);
        }
        ended = (size_t)bytes < sizeof chunk;
        at += (off_t)weigh((ly_span){chunk, (size_t)bytes}, ended, &seen);
    }
    source->encoding = verdict(seen) == LY_WINDOWS_1252 ? LY_WINDOWS_1252 : LY_UTF8;
    return LAYAC_OK;
}

static bool looks_foreign(ly_span raw) {
    size_t run = 0;
    for (size_t at = 0; at < raw.bytes && run < FOREIGN_RUN; at++) {
        char byte = raw.data[at];
        if ((unsigned char)byte < 0x80) {
            run = 0;
        } else if (strchr("\x81\x8D\x8F\x90\x9D", byte)) { /* Unassigned. */
            return true;
        } else if (!strchr("\x85\x91\x92\x93\x94\x95\x96\x97\xA0\xAB\xBB", byte)) { /* Not punctuation. */
            run += run == 0 || byte != raw.data[at - 1];
        }
    }
    return run >= FOREIGN_RUN;
}

static layac_status check_guess(ly_span text) {
    ly_buffer raw = {0};
    ly_encoding_encode(LY_WINDOWS_1252, text, &raw);
    layac_status status = ly_buffer_status(&raw);
    if (status == LAYAC_OK && raw.bytes < text.bytes) {
        if (ly_utf8_valid_prefix(raw.data, raw.bytes) == raw.bytes) {
            status = ly_fail(LAYAC_ERROR_REQUEST, "it looks like UTF-8, but other rows like Windows-1252; "
                                                  "settle it with --encoding");
        } else if (looks_foreign(ly_buffer_span(&raw))) {
            status = ly_fail(LAYAC_ERROR_REQUEST,
                             "it is not UTF-8 and does not look like Windows-1252; save the file as UTF-8, "
                             "or give --encoding windows-1252");
        }
    }
    ly_buffer_free(&raw);
    return status;
}

layac_status ly_source_check(const ly_source *source, ly_span text) {
    if (source->encoding == LY_WINDOWS_1252) {
        return source->guessed ? check_guess(text) : LAYAC_OK;
    }
    size_t valid_bytes = ly_utf8_valid_prefix(text.data, text.bytes);
    if (valid_bytes == text.bytes) {
        return LAYAC_OK;
    }
    if (source->encoding == LY_UTF16_LITTLE || source->encoding == LY_UTF16_BIG) {
        return ly_fail(LAYAC_ERROR_REQUEST, "it holds half of a UTF-16 character");
    }
    return ly_fail(LAYAC_ERROR_REQUEST,
                   "the byte 0x%02X is not UTF-8; mend it, or give the file's --encoding",
                   (unsigned char)text.data[valid_bytes]);
}

/* ---- Reading ---- */

static bool is_readable(const ly_source *source, int timeout_ms) {
    return source->is_file || ly_stream_is_ready(source->fd, timeout_ms);
}

bool ly_source_ready(const ly_source *source) {
    return source->ended || is_readable(source, 0);
}

static layac_status read_once(ly_source *source) {
    size_t bytes = 0;
    LY_TRY(ly_stream_read(source->fd, source->name, &source->raw, &bytes));
    source->ended = bytes == 0;
    source->read_bytes += bytes;
    return LAYAC_OK;
}

static layac_status decode(ly_source *source) {
    ly_span raw = ly_buffer_span(&source->raw);
    if (source->encoding == LY_ENCODING_UNKNOWN) {
        evidence seen = {0};
        raw.bytes = weigh(raw, source->ended, &seen);
        source->encoding = verdict(seen);
    }
    size_t before = source->text.bytes;
    ly_buffer_drop_front(&source->raw,
                         ly_encoding_decode(source->encoding, raw, source->ended, &source->text));
    source->decoded_bytes += source->text.bytes - before;
    return ly_buffer_status(&source->text);
}

layac_status ly_source_fill(ly_source *source) {
    ly_buffer_drop_front(&source->text, source->start);
    source->start = 0;
    do {
        LY_TRY(read_once(source));
    } while (!source->ended && source->raw.bytes < source->text.bytes &&
             is_readable(source, source->text.bytes > LY_STREAM_PIECE_BYTES ? 20 : 0));
    return decode(source);
}

static layac_status refuse_other_files(const ly_source *source, ly_encoding shown) {
    static const struct {
        const char *magic;
        const char *advice;
    } kinds[] = {{"PK\x03\x04", "a workbook or a zip archive; save the sheet as CSV"},
                 {"\xD0\xCF\x11\xE0", "an Excel workbook; save the sheet as CSV"},
                 {"\x1F\x8B", "compressed; pipe it through gunzip"},
                 {"\x28\xB5\x2F\xFD", "compressed; pipe it through zstd -d"},
                 {"PAR1\x15", "a Parquet file; export it as CSV or JSON Lines"},
                 {"%PDF-", "a PDF file, not a table"}};
    for (size_t i = 0; i < LY_COUNT(kinds); i++) {
        if (strncmp(ly_buffer_span(&source->raw).data, kinds[i].magic, strlen(kinds[i].magic)) == 0) {
            return ly_fail(LAYAC_ERROR_REQUEST, "%s is %s", source->name, kinds[i].advice);
        }
    }
    return shown == LY_UTF32 ? ly_fail(LAYAC_ERROR_REQUEST, "%s is UTF-32; save it as UTF-8", source->name)
                             : LAYAC_OK;
}

/* A mark outranks the option: a file that has one is never anything else. */
static layac_status settle_encoding(ly_source *source) {
    off_t origin = source->is_file ? lseek(source->fd, 0, SEEK_CUR) : 0;
    ly_encoding shown = LY_ENCODING_UNKNOWN;
    size_t mark_bytes = 0;
    do {
        LY_TRY(read_once(source));
    } while (!ly_encoding_sniff(ly_buffer_span(&source->raw), source->ended, &shown, &mark_bytes));
    LY_TRY(refuse_other_files(source, shown));
    ly_buffer_drop_front(&source->raw, mark_bytes);
    source->marked = mark_bytes > 0;
    if (source->marked || source->encoding == LY_ENCODING_UNKNOWN) {
        source->encoding = shown;
    }
    source->guessed = source->encoding == LY_ENCODING_UNKNOWN;
    if (source->guessed && source->is_file) {
        LY_TRY(guess_file(source, origin));
    }
    return decode(source);
}

layac_status ly_source_open(const char *path, const char *encoding, ly_source *source) {
    *source = (ly_source){.name = ly_stream_name(path), .fd = -1};
    if (encoding) {
        LY_TRY(parse_encoding(encoding, &source->encoding));
    }
    LY_TRY(ly_stream_open(path, &source->fd));
    struct stat about;
    if (fstat(source->fd, &about) != 0) {
        return ly_file_fail("open", source->name);
    }
    source->is_file = S_ISREG(about.st_mode);
    source->file_bytes = (uint64_t)about.st_size;
    return settle_encoding(source);
}

void ly_source_close(ly_source *source) {
    if (source->fd >= 0) {
        close(source->fd);
    }
    ly_buffer_free(&source->raw);
    ly_buffer_free(&source->text);
}

ly_span ly_source_text(const ly_source *source) {
    ly_span all = ly_buffer_span(&source->text);
    return (ly_span){all.data + source->start, all.bytes - source->start};
}

double ly_source_share_taken(const ly_source *source) {
    if (!source->is_file) {
        return -1;
    }
    double held = (double)ly_source_text(source).bytes / (double)ly_max(source->decoded_bytes, 1);
    return (1 - held) * (double)source->read_bytes /
           (double)ly_max(source->file_bytes, ly_max(source->read_bytes, 1));
}
