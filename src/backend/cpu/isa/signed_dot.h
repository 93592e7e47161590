// The parts of a dot product that adds signed bytes into plain 32-bit integers.
#pragma once

INLINE uint32_t dot_start(CodeSum sum, int zero) {
    return zero == 128 ? 0 : -zero * sum.lower;
}

INLINE Words dot_raise_start(Words start, int factor) {
    return start * factor;
}

// Narrow codes are valid as signed bytes already.
INLINE Words signed_weights(Words weights, int bits) {
    return bits == 8 ? weights ^ 0x80808080 : weights;
}

INLINE Floats dot_offset(Floats scale) {
    return scale;
}

INLINE Floats dot_scale(Words dot, Floats scale, Floats offset, int bits) {
    (void)offset, (void)bits;
    return __builtin_convertvector((Ints)dot, Floats) * scale;
}
