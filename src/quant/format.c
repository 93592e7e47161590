#include "quant/format.h"

#include <math.h>

#include "base/sizes.h"
#include "quant/families.h"
#include "quant/terms.h"
#include "tensor/half.h"

static const Format f32 = {.id = FORMAT_F32, .name = "F32", .block_length = 1, .block_bytes = 4};
static const Format f16 = {.id = FORMAT_F16, .name = "F16", .block_length = 1, .block_bytes = 2};
static const Format bf16 = {.id = FORMAT_BF16, .name = "BF16", .block_length = 1, .block_bytes = 2};
static const Format f8 = {.id = FORMAT_F8, .name = "F8_E4M3", .block_length = 1, .block_bytes = 1};

static const Format *const formats[] = {
    &f32,           &f16,           &bf16,           &f8,           &format_q4_0,  &format_q4_1,  &format_q5_0,
    &format_q5_1,   &format_q8_0,   &format_q2_k,    &format_q3_k,  &format_q4_k,  &format_q5_k,  &format_q6_k,
    &format_iq4_nl, &format_iq4_xs, &format_mxfp4,   &format_nvfp4, &format_iq1_s, &format_iq1_m, &format_iq2_xxs,
    &format_iq2_xs, &format_iq2_s,  &format_iq3_xxs, &format_iq3_s, &format_tq1_0, &format_tq2_0, &format_q1_0,
    &format_q2_0,
};

const Format *format_find(uint32_t id) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (formats[i]->id == id)
            return formats[i];
    return NULL;
}

float format_run_scale(const Format *format, const Unpacked *in, int run) {
    int block = run * format->run_length / format->block_length;
    if (format->scale_kind == SCALE_EXPONENT)
        return ldexpf(1, in->scales[block] - 128);
    if (format->scale_kind == SCALE_EACH_RUN || format->run_length == format->block_length)
        return f16_to_float(in->scales[run]);
    return f16_to_float(in->scales[block]) * (float)in->scale_factors[run] / (float)(1 << format->scale_shift);
}

float format_run_min(const Format *format, const Unpacked *in, int run) {
    if (!format->has_min)
        return 0;
    float factor = format->run_length < format->block_length ? (float)in->min_factors[run] : 1;
    return f16_to_float(in->mins[run * format->run_length / format->block_length]) * factor;
}

static void unpacked_to_floats(const Format *format, const Unpacked *in, int count, float *out) {
    for (int run = 0, first = 0; first < count; run++, first += format->run_length) {
        float scale = format_run_scale(format, in, run), min = format_run_min(format, in, run);
        for (int i = first; i < first + format->run_length; i++)
            out[i] = scale * (float)format_level(format, in->codes[i]) - min;
    }
}

// Its bits, but for the exponent's bias, are the top ones of an f16.
static float f8_to_float(uint8_t byte) {
    return (byte & 0x7f) == 0x7f ? NAN : f16_to_float((uint16_t)((byte & 0x80) << 8 | (byte & 0x7f) << 7)) * 256;
}

void format_to_floats(const Format *format, const void *stored, size_t count, float *out) {
    const uint8_t *bytes = stored;
    if (format_is_quantised(format)) {
        for (size_t done = 0; done < count; done += UNPACKED_LENGTH) {
            int length = (int)smaller(UNPACKED_LENGTH, (int64_t)(count - done));
            Unpacked unpacked;
            format->unpack(bytes + format_bytes(format, done), length / format->block_length, &unpacked);
            unpacked_to_floats(format, &unpacked, length, out + done);
        }
    } else if (format->id == FORMAT_F32) {
        memmove(out, stored, count * sizeof *out);
    } else {
        // Backwards, so that the narrow floats may lie at the start of `out`.
        for (size_t i = count; i-- > 0;)
            out[i] = format->id == FORMAT_F8
                         ? f8_to_float(bytes[i])
                         : (format->id == FORMAT_F16 ? f16_to_float : bf16_to_float)(read_half(bytes + 2 * i));
    }
}
