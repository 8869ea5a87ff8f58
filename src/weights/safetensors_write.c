/* Writing safetensors files as a stream, so that no tensor needs to be in memory whole. */
#include "weights/safetensors.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/half.h"

/* Tensors whose sizes are multiples of this start on a cache line. */
enum { DATA_ALIGNMENT = 64 };

enum { CHECKSUM_DIGITS = 16 };

static layac_status write_header(ly_buffer *out, const ly_safetensor *tensors, size_t count,
                                 const char *metadata, size_t *data_bytes) {
    uint64_t header_bytes = 0;
    ly_buffer_append(out, &header_bytes, sizeof header_bytes);
    ly_buffer_putc(out, '{');
    if (metadata) {
        ly_json_write_key(out, ly_span_of("__metadata__"));
        ly_buffer_puts(out, metadata);
    }
    *data_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        size_t bytes = 0;
        LY_TRY(ly_safetensor_bytes(&tensors[i], &bytes));
        ly_json_write_key(out, ly_span_of(tensors[i].name));
        ly_buffer_printf(out, "{\"dtype\": \"%s\", \"shape\": ", tensors[i].type);
        ly_safetensor_write_shape(out, &tensors[i]);
        ly_buffer_printf(out, ", \"data_offsets\": [%zu, %zu]}", *data_bytes, *data_bytes + bytes);
        *data_bytes += bytes;
    }
    ly_buffer_putc(out, '}');
    ly_buffer_printf(out, "%*s", (int)(ly_round_up(out->bytes, DATA_ALIGNMENT) - out->bytes), "");
    LY_TRY(ly_buffer_status(out));
    header_bytes = out->bytes - sizeof header_bytes;
    memcpy(out->data, &header_bytes, sizeof header_bytes);
    return LAYAC_OK;
}

layac_status ly_safetensors_begin(ly_safetensors_writer *writer, const ly_safetensor *tensors, size_t count,
                                  const char *metadata) {
    ly_buffer header = {0};
    layac_status status = write_header(&header, tensors, count, metadata, &writer->bytes_left);
    if (status == LAYAC_OK) {
        const char *member = strstr(header.data + sizeof(uint64_t), LY_SAFETENSORS_CHECKSUM_MEMBER);
        const size_t within = strlen(LY_SAFETENSORS_CHECKSUM_MEMBER) - strlen("\"") - CHECKSUM_DIGITS;
        writer->checksum_start = member ? (size_t)(member - header.data) + within : 0;
        writer->data_start = header.bytes;
        status = ly_new_file_write(&writer->file, header.data, header.bytes);
    }
    ly_buffer_free(&header);
    return status;
}

layac_status ly_safetensors_create(const char *path, const ly_safetensor *tensors, size_t count,
                                   const char *metadata, ly_safetensors_writer *writer) {
    LY_TRY(ly_new_file_create(path, &writer->file));
    const layac_status status = ly_safetensors_begin(writer, tensors, count, metadata);
    return status == LAYAC_OK ? status : ly_new_file_finish(&writer->file, status);
}

layac_status ly_safetensors_append(ly_safetensors_writer *writer, const void *data, size_t bytes) {
    if (bytes > writer->bytes_left) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "%s was given more bytes than its tensors hold",
                       writer->file.path.text);
    }
    writer->bytes_left -= bytes;
    return ly_new_file_write(&writer->file, data, bytes);
}

layac_status ly_safetensors_append_floats(ly_safetensors_writer *writer, ly_dtype dtype, const float *values,
                                          size_t count) {
    if (dtype == LY_F32) {
        return ly_safetensors_append(writer, values, count * sizeof *values);
    }
    uint16_t halves[16384];
    for (size_t done = 0; done < count; done += LY_COUNT(halves)) {
        size_t piece = ly_min(count - done, LY_COUNT(halves));
        for (size_t i = 0; i < piece; i++) {
            halves[i] =
                dtype == LY_F16 ? ly_f16_of_float(values[done + i]) : ly_bf16_of_float(values[done + i]);
        }
        LY_TRY(ly_safetensors_append(writer, halves, piece * sizeof *halves));
    }
    return LAYAC_OK;
}

layac_status ly_safetensors_end(ly_safetensors_writer *writer) {
    if (writer->bytes_left > 0) {
        return ly_fail(LAYAC_ERROR_ARGUMENT, "%s lacks the last %zu bytes of its tensors",
                       writer->file.path.text, writer->bytes_left);
    }
    if (writer->checksum_start == 0) {
        return LAYAC_OK;
    }
    ly_mapping written;
    LY_TRY(ly_mapping_open(writer->file.temporary.text, &written));
    const ly_span data = {written.contents.data + writer->data_start,
                          written.contents.bytes - writer->data_start};
    char digits[CHECKSUM_DIGITS + 1];
    snprintf(digits, sizeof digits, "%016" PRIx64, ly_safetensors_checksum(data));
    ly_mapping_close(&written);
    if (pwrite(writer->file.fd, digits, CHECKSUM_DIGITS, (off_t)writer->checksum_start) != CHECKSUM_DIGITS) {
        return ly_file_fail("write", writer->file.path.text);
    }
    return LAYAC_OK;
}

layac_status ly_safetensors_finish(ly_safetensors_writer *writer, layac_status status) {
    return ly_new_file_finish(&writer->file, status == LAYAC_OK ? ly_safetensors_end(writer) : status);
}
