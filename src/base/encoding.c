/* Byte-order marks, and the calls of iconv. */
#include "base/encoding.h"

#include <errno.h>
#include <stdint.h>
#include <strings.h>

#include "base/error.h"
#include "base/utf8.h"

static const struct {
    ly_span bytes;
    const char *name;
} marks[] = {{{"\xFF\xFE\0\0", 4}, "utf-32le"},
             {{"\0\0\xFE\xFF", 4}, "utf-32be"},
             {{"\xEF\xBB\xBF", 3}, "utf-8"},
             {{"\xFF\xFE", 2}, "utf-16le"},
             {{"\xFE\xFF", 2}, "utf-16be"}};

/* A suffix such as //IGNORE would drop characters in silence, and an empty name would follow the locale. */
static layac_status open_converter(const char *name, bool to_utf8, iconv_t *converter) {
    *converter = NULL;
    if (!name || strcasecmp(name, "utf-8") == 0 || strcasecmp(name, "utf8") == 0) {
        return LAYAC_OK;
    }
    if (*name != '\0' && !strchr(name, '/')) {
        iconv_t opened = to_utf8 ? iconv_open("UTF-8", name) : iconv_open(name, "UTF-8");
        if ((intptr_t)opened != -1) {
            *converter = opened;
            return LAYAC_OK;
        }
    }
    return ly_fail(LAYAC_ERROR_ARGUMENT, "\"%.40s\" is not an encoding; iconv -l lists their names", name);
}

/* Converts the front of `*rest`, and returns why it stopped: 0, EILSEQ, or EINVAL for half a character. With
 * NULL data, it writes what the converter holds back. */
static int convert(iconv_t converter, ly_span *rest, ly_buffer *out) {
    int reason = E2BIG;
    while (reason == E2BIG) {
        char piece[4096];
        char *from = (char *)rest->data;
        char *to = piece;
        size_t room = sizeof piece;
        reason = iconv(converter, from ? &from : NULL, &rest->bytes, &to, &room) == (size_t)-1 ? errno : 0;
        rest->data = from;
        ly_buffer_append(out, piece, sizeof piece - room);
    }
    return reason;
}

static void skip(ly_span *rest, size_t bytes) {
    bytes = ly_min(ly_max(bytes, 1), rest->bytes);
    *rest = (ly_span){rest->data + bytes, rest->bytes - bytes};
}

/* ---- Encoding ---- */

layac_status ly_encoder_open(const char *name, ly_encoder *encoder) {
    return open_converter(name, false, &encoder->converter);
}

void ly_encoder_close(ly_encoder *encoder) {
    if (encoder->converter) {
        iconv_close(encoder->converter);
    }
    encoder->converter = NULL;
}

bool ly_encoder_run(const ly_encoder *encoder, ly_span text, ly_buffer *out) {
    if (!encoder->converter) {
        ly_buffer_append(out, text.data, text.bytes);
        return true;
    }
    bool whole = true;
    while (convert(encoder->converter, &text, out) != 0) {
        uint32_t point = 0;
        skip(&text, ly_utf8_decode(text.data, text.bytes, &point));
        convert(encoder->converter, &(ly_span){"?", 1}, out);
        whole = false;
    }
    return whole;
}

/* ---- Decoding ---- */

/* The first character may come with a mark, so the second is measured. */
static layac_status measure_unit(ly_decoder *decoder) {
    ly_encoder encoder;
    ly_buffer out = {0};
    LY_TRY(ly_encoder_open(decoder->name, &encoder));
    for (int i = 0; i < 2; i++) {
        ly_buffer_truncate(&out, 0);
        ly_encoder_run(&encoder, ly_span_of("\n"), &out);
    }
    decoder->unit_bytes = out.bytes;
    ly_encoder_close(&encoder);
    return ly_buffer_finish(&out, ly_buffer_status(&out), NULL);
}

/* It waits only while the bytes could still be a mark. A mark outranks the name that was given. */
static layac_status start(ly_decoder *decoder, ly_buffer *raw, bool ended) {
    for (size_t i = 0; i < LY_COUNT(marks) && !decoder->marked; i++) {
        const ly_span mark = marks[i].bytes;
        if (memcmp(ly_buffer_span(raw).data, mark.data, ly_min(raw->bytes, mark.bytes)) != 0) {
            continue;
        }
        if (raw->bytes >= mark.bytes) {
            decoder->name = marks[i].name;
            decoder->marked = true;
            ly_buffer_drop_front(raw, mark.bytes);
        } else if (!ended) {
            return LAYAC_OK;
        }
    }
    LY_TRY(open_converter(decoder->name, true, &decoder->converter));
    decoder->started = true;
    return measure_unit(decoder);
}

layac_status ly_decoder_run(ly_decoder *decoder, ly_buffer *raw, bool ended, ly_buffer *text) {
    if (!decoder->started) {
        LY_TRY(start(decoder, raw, ended));
    }
    ly_span rest = ly_buffer_span(raw);
    if (decoder->converter) {
        for (int reason = 0; (reason = convert(decoder->converter, &rest, text)) != 0;) {
            if (reason == EINVAL && !ended) {
                break;
            }
            skip(&rest, decoder->unit_bytes);
            ly_buffer_putc(text, '\xFF');
        }
        if (ended) {
            convert(decoder->converter, &(ly_span){0}, text);
        }
    } else if (decoder->started) {
        ly_buffer_append(text, rest.data, rest.bytes);
        rest.bytes = 0;
    }
    ly_buffer_drop_front(raw, raw->bytes - rest.bytes);
    return ly_buffer_status(text);
}

void ly_decoder_close(ly_decoder *decoder) {
    if (decoder->converter) {
        iconv_close(decoder->converter);
    }
    decoder->converter = NULL;
}

layac_status ly_decoder_check(const ly_decoder *decoder, ly_span text, size_t *valid_bytes) {
    *valid_bytes = ly_utf8_valid_prefix(text.data, text.bytes);
    if (*valid_bytes == text.bytes) {
        return LAYAC_OK;
    }
    if (decoder->converter) {
        return ly_fail(LAYAC_ERROR_REQUEST, "it holds bytes that are not %.40s", decoder->name);
    }
    return ly_fail(LAYAC_ERROR_REQUEST, "the byte 0x%02X is not UTF-8",
                   (unsigned char)text.data[*valid_bytes]);
}
