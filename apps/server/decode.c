/* Decoding gzip and zstd, a piece at a time. */
#include "server/decode.h"

#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "base/error.h"

enum { PIECE_BYTES = 16 << 10, ZSTD_WINDOW_LOG_MAX = 23, GZIP_HEADER_ONLY = 16 };

layac_status server_encoding_read(const char *header, server_encoding *encoding) {
    static const struct {
        const char *name;
        server_encoding encoding;
    } known[] = {{"", SERVER_PLAIN},
                 {"identity", SERVER_PLAIN},
                 {"gzip", SERVER_GZIP},
                 {"x-gzip", SERVER_GZIP},
                 {"zstd", SERVER_ZSTD}};
    for (size_t i = 0; i < LY_COUNT(known); i++) {
        if (strcasecmp(header ? header : "", known[i].name) == 0) {
            *encoding = known[i].encoding;
            return LAYAC_OK;
        }
    }
    return ly_fail_as(LAYAC_ERROR_REQUEST, "unsupported_media",
                      "the Content-Encoding is not supported; send zstd, gzip or plain JSON");
}

static layac_status refuse(const char *format, const char *cause) {
    return ly_fail_as(LAYAC_ERROR_REQUEST, "invalid_json", "the body is not valid %s: %s", format,
                      cause ? cause : "the data ends early");
}

static layac_status keep(ly_buffer *out, const void *piece, size_t bytes, size_t most_bytes) {
    if (bytes > most_bytes - out->bytes) {
        return ly_fail_as(LAYAC_ERROR_REQUEST, "body_too_large",
                          "the body decodes to more than %zu bytes; split the request", most_bytes);
    }
    ly_buffer_append(out, piece, bytes);
    return ly_buffer_status(out);
}

/* Both formats may hold several members, end to end. */
static layac_status read_gzip(z_stream *stream, size_t most_bytes, ly_buffer *out) {
    for (;;) {
        unsigned char piece[PIECE_BYTES];
        stream->next_out = piece;
        stream->avail_out = sizeof piece;
        int result = inflate(stream, Z_NO_FLUSH);
        stream->next_out = NULL;
        if (result != Z_OK && result != Z_STREAM_END) {
            return result == Z_MEM_ERROR ? ly_fail_memory() : refuse("gzip", stream->msg);
        }
        LY_TRY(keep(out, piece, sizeof piece - stream->avail_out, most_bytes));
        if (result == Z_STREAM_END && stream->avail_in == 0) {
            return LAYAC_OK;
        }
        if (result == Z_STREAM_END) {
            inflateReset(stream);
        }
    }
}

static layac_status read_zstd(ZSTD_DCtx *stream, ly_span packed, size_t most_bytes, ly_buffer *out) {
    ZSTD_DCtx_setParameter(stream, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG_MAX);
    ZSTD_inBuffer input = {packed.data, packed.bytes, 0};
    for (;;) {
        char piece[PIECE_BYTES];
        ZSTD_outBuffer output = {piece, sizeof piece, 0};
        size_t left = ZSTD_decompressStream(stream, &output, &input);
        if (ZSTD_isError(left)) {
            return refuse("zstd", ZSTD_getErrorName(left));
        }
        LY_TRY(keep(out, piece, output.pos, most_bytes));
        if (input.pos == input.size && (left == 0 || output.pos < output.size)) {
            return left == 0 ? LAYAC_OK : refuse("zstd", NULL);
        }
    }
}

layac_status server_decode(server_encoding encoding, ly_span packed, size_t most_bytes, ly_buffer *out) {
    if (encoding == SERVER_ZSTD) {
        ZSTD_DCtx *stream = ZSTD_createDCtx();
        layac_status status = stream ? read_zstd(stream, packed, most_bytes, out) : ly_fail_memory();
        ZSTD_freeDCtx(stream);
        return status;
    }
    z_stream stream = {.next_in = (const Bytef *)packed.data, .avail_in = (uInt)packed.bytes};
    if (inflateInit2(&stream, GZIP_HEADER_ONLY + MAX_WBITS) != Z_OK) {
        return ly_fail_memory();
    }
    layac_status status = read_gzip(&stream, most_bytes, out);
    inflateEnd(&stream);
    return status;
}
