// Lays out what fit.c finds as each format's blocks. The unpackers' files have the diagrams.
#include "quant/quantise.h"

#include <float.h>

#include "base/sizes.h"
#include "quant/fit.h"
#include "tensor/half.h"

// Takes `width` bits, from bit `shift`, of each of `count` numbers. Byte i of a stretch of bytes holds the numbers i,
// stretch + i, and so on. Returns the end of what it wrote.
static inline uint8_t *put_bits(uint8_t *restrict out, const uint8_t *restrict numbers, int count, int shift, int width,
                                int stretch) {
    const int fields = 8 / width;
    for (int first = 0; first < count; first += fields * stretch, out += stretch)
        for (int i = 0; i < stretch; i++) {
            uint8_t byte = 0;
            for (int field = 0; field < fields; field++)
                byte |= (numbers[first + field * stretch + i] >> shift & ((1 << width) - 1)) << (field * width);
            out[i] = byte;
        }
    return out;
}

static uint8_t *put_half(uint8_t *out, uint16_t half) {
    return (uint8_t *)memcpy(out, &half, sizeof half) + sizeof half;
}

static void pack_small(const Format *format, const Unpacked *in, int block, uint8_t *out) {
    const uint8_t *codes = in->codes + 32 * block;
    out = put_half(out, in->scales[block]);
    if (format->has_min)
        out = put_half(out, in->mins[block] ^ F16_SIGN);
    if (format->code_bits == 5)
        out = put_bits(out, codes, 32, 4, 1, 1);
    if (format->code_bits < 8)
        put_bits(out, codes, 32, 0, 4, 16);
    for (int i = 0; format->code_bits == 8 && i < 32; i++)
        out[i] = codes[i] ^ 0x80;
}

static void pack_q2_k(const Unpacked *in, uint8_t *out) {
    for (int run = 0; run < 16; run++)
        *out++ = (uint8_t)(in->scale_factors[run] | in->min_factors[run] << 4);
    out = put_bits(out, in->codes, 256, 0, 2, 32);
    put_half(put_half(out, in->scales[0]), in->mins[0]);
}

static void six_bit_factors(const Unpacked *in, int count, uint8_t *factors) {
    for (int run = 0; run < count; run++)
        factors[run] = (uint8_t)(in->scale_factors[run] + 32);
}

static void pack_q3_k(const Unpacked *in, uint8_t *out) {
    uint8_t factors[16];
    six_bit_factors(in, 16, factors);
    out = put_bits(out, in->codes, 256, 2, 1, 32);
    out = put_bits(out, in->codes, 256, 0, 2, 32);
    out = put_bits(out, factors, 16, 0, 4, 8);
    put_half(put_bits(out, factors, 16, 4, 2, 4), in->scales[0]);
}

static uint8_t *put_header(uint8_t *out, const Unpacked *in) {
    const int8_t *scales = in->scale_factors, *mins = in->min_factors;
    out = put_half(put_half(out, in->scales[0]), in->mins[0]);
    for (int i = 0; i < 4; i++) {
        out[i] = (uint8_t)(scales[i] | scales[4 + i] >> 4 << 6);
        out[4 + i] = (uint8_t)(mins[i] | mins[4 + i] >> 4 << 6);
        out[8 + i] = (uint8_t)((scales[4 + i] & 15) | mins[4 + i] << 4);
    }
    return out + 12;
}

static void pack_q4_k(const Unpacked *in, uint8_t *out) {
    put_bits(put_header(out, in), in->codes, 256, 0, 4, 32);
}

static void pack_q5_k(const Unpacked *in, uint8_t *out) {
    out = put_bits(put_header(out, in), in->codes, 256, 4, 1, 32);
    put_bits(out, in->codes, 256, 0, 4, 32);
}

static void pack_q6_k(const Unpacked *in, uint8_t *out) {
    out = put_bits(out, in->codes, 256, 0, 4, 64);
    out = put_bits(out, in->codes, 256, 4, 2, 32);
    memcpy(out, in->scale_factors, 16);
    put_half(out + 16, in->scales[0]);
}

static void pack_iq4_xs(const Unpacked *in, uint8_t *out) {
    uint8_t factors[8];
    six_bit_factors(in, 8, factors);
    out = put_bits(put_half(out, in->scales[0]), factors, 8, 4, 2, 1);
    out = put_bits(out, factors, 8, 0, 4, 1);
    put_bits(out, in->codes, 256, 0, 4, 16);
}

typedef struct {
    FormatId id;
    int factor_bits;
    void (*pack)(const Unpacked *in, uint8_t *out); // NULL for blocks of 32.
} Packer;

static const Packer *packer_of(const Format *format) {
    static const Packer packers[] = {
        {FORMAT_Q4_0, 0, NULL},      {FORMAT_Q5_0, 0, NULL},          {FORMAT_Q5_1, 0, NULL},
        {FORMAT_Q8_0, 0, NULL},      {FORMAT_IQ4_NL, 0, NULL},        {FORMAT_Q2_K, 4, pack_q2_k},
        {FORMAT_Q3_K, 6, pack_q3_k}, {FORMAT_Q4_K, 6, pack_q4_k},     {FORMAT_Q5_K, 6, pack_q5_k},
        {FORMAT_Q6_K, 8, pack_q6_k}, {FORMAT_IQ4_XS, 6, pack_iq4_xs},
    };
    for (size_t i = 0; i < COUNT_OF(packers); i++)
        if (packers[i].id == format->id)
            return &packers[i];
    return NULL;
}

float format_limit(const Format *format) {
    return format->id == FORMAT_F32 ? FLT_MAX : format->id == FORMAT_BF16 ? 0x1.fep127f : 65504;
}

bool floats_are_within(const float *values, size_t count, float limit) {
    int outside = 0;
    for (size_t i = 0; i < count; i++)
        outside |= (int32_t)(float_bits(values[i]) & INT32_MAX) > (int32_t)float_bits(limit);
    return !outside;
}

// `column` is that of the first value.
static void gather_runs(const float *values, int count, int length, const float *importance, int column, int columns,
                        Runs *runs) {
    if (count < FIT_RUNS * length)
        memset(runs->values, 0, sizeof runs->values);
    for (int run = 0; run * length < count; run++) {
        for (int i = 0; i < length; i++)
            runs->values[i][run] = values[run * length + i];
        for (int i = 0; importance && i < length; i++)
            runs->importance[i][run] = importance[column + i];
        column = column + length < columns ? column + length : 0;
    }
}

static void quantise(const Format *format, const float *values, size_t count, int columns, const float *importance,
                     uint8_t *out) {
    const Packer *packer = packer_of(format);
    const int batch = FIT_RUNS * format->run_length, together = UNPACKED_LENGTH / format->block_length;
    Runs runs;
    runs.is_calibrated = importance != NULL;
    for (int i = 0; i < FIT_LONGEST_RUN * FIT_RUNS; i++)
        runs.importance[i / FIT_RUNS][i % FIT_RUNS] = 1;
    for (size_t done = 0; done < count; done += batch) {
        int length = (int)smaller(batch, (int64_t)(count - done));
        Unpacked found[FIT_RUNS * FIT_LONGEST_RUN / UNPACKED_LENGTH];
        gather_runs(values + done, length, format->run_length, importance, (int)(done % columns), columns, &runs);
        fit_runs(format, packer->factor_bits, &runs, found);
        for (int block = 0; block < length / format->block_length; block++, out += format->block_bytes) {
            if (packer->pack)
                packer->pack(&found[block], out);
            else
                pack_small(format, &found[block / together], block % together, out);
        }
    }
}

void format_from_floats(const Format *format, const float *values, size_t count, int columns, const float *importance,
                        void *stored) {
    uint8_t *out = stored;
    if (format_is_quantised(format))
        quantise(format, values, count, columns, importance, out);
    else if (format->id == FORMAT_F32)
        memcpy(out, values, count * sizeof *values);
    else
        for (size_t i = 0; i < count; i++)
            put_half(out + 2 * i, format->id == FORMAT_F16 ? f16_from_float(values[i]) : bf16_from_float(values[i]));
}
