#include "backend/cpu/kernels/tensors/elements.h"

#define EACH_OTHER_TYPE(X) X(INLAY_F16) X(INLAY_BF16) X(INLAY_S32) X(INLAY_S16) X(INLAY_S8) X(INLAY_U8)
#define EACH_TYPE(X) X(INLAY_F32) EACH_OTHER_TYPE(X) X(BITS_16) X(BITS_8)

INLINE size_t width_of(int type) {
    return type == BITS_8 ? 1 : type_bytes(type);
}

INLINE Floats read_vector(int type, const void *address) {
    return type == BITS_16  ? (Floats)widen_shorts(address)
           : type == BITS_8 ? (Floats)widen_bytes(address)
                            : load_as_floats(type, address, LANES);
}

INLINE void write_vector(int type, void *address, Floats x) {
    if (type == BITS_16)
        store_low_shorts(address, (Words)x);
    else if (type == BITS_8)
        narrow_bytes(address, (Ints)x);
    else
        store_floats_as(type, address, x, LANES);
}

INLINE void read_as(int type, ElementRows rows, const uint8_t *limit, float *out, int pitch) {
    const size_t width = width_of(type);
    for (int row = 0; row < rows.count; row++, out += pitch) {
        const uint8_t *from = rows.data + rows.offsets[row] * width;
        int i = 0, safe = (int)smaller(rows.length, (limit - from) / (int64_t)width - LANES + 1);
        for (; i < safe; i += LANES) {
            prefetch(beyond(from + i * width, rows.ahead));
            store(out + i, read_vector(type, from + i * width));
        }
        if (i < rows.length) {
            uint8_t last[sizeof(Floats)] = {0};
            memcpy(last, from + i * width, (rows.length - i) * width);
            store(out + i, read_vector(type, last));
        }
    }
}

INLINE void write_as(int type, ElementRows rows, const float *in, int pitch) {
    const size_t width = width_of(type);
    for (int row = 0; row < rows.count; row++, in += pitch) {
        uint8_t *to = rows.data + rows.offsets[row] * width, last[2 * sizeof(Floats)];
        int i = 0;
        for (; i + LANES <= rows.length; i += LANES) {
            prefetch(beyond(to + i * width, rows.ahead));
            write_vector(type, to + i * width, load(in + i));
        }
        if (i < rows.length) {
            write_vector(type, last, load(in + i));
            copy_bytes(to + i * width, last, rows.length % (unsigned)LANES * width);
        }
    }
}

void ISA(read_rows)(const ElementRows *rows, const uint8_t *limit, float *out, int pitch) {
#define READ(own)            \
    if (rows->type == (own)) \
        read_as(own, *rows, limit, out, pitch);
    EACH_TYPE(READ)
}

void ISA(write_rows)(const ElementRows *rows, const float *in, int pitch) {
#define WRITE(own)           \
    if (rows->type == (own)) \
        write_as(own, *rows, in, pitch);
    EACH_TYPE(WRITE)
}

INLINE void convert_as(int from_type, int to_type, ElementRows from, ElementRows to, const float *factor) {
    const Floats by = splat(factor ? *factor : 1);
    for (int row = 0; row < from.count; row++) {
        const uint8_t *in = from.data + from.offsets[row] * width_of(from_type);
        uint8_t *out = to.data + to.offsets[row] * width_of(to_type);
        for (int i = 0; i < from.length;
             i += LANES, in += LANES * width_of(from_type), out += LANES * width_of(to_type)) {
            if (from.ahead) {
                prefetch(beyond(in, from.ahead));
                prefetch(beyond(out, to.ahead));
            }
            write_vector(to_type, out, factor ? read_vector(from_type, in) * by : read_vector(from_type, in));
        }
    }
}

void ISA(convert_rows)(const ElementRows *from, const ElementRows *to, const float *factor) {
#define CONVERT(own)                                    \
    if (from->type == (own))                            \
        convert_as(own, INLAY_F32, *from, *to, factor); \
    if (to->type == (own))                              \
        convert_as(INLAY_F32, own, *from, *to, factor);
    EACH_OTHER_TYPE(CONVERT)
}
