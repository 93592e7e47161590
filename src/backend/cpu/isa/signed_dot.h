// The parts of a dot product that adds signed bytes into plain 32-bit integers.
#pragma once

INLINE uint32_t dot_start(CodeSum sum, int zero) {
    return zero == 128 ? 0 : -zero * sum.lower;
}

INLINE Words dot_widen_start(Words start) {
    (void)start;
    return (Words){0};
}

// Narrow codes are valid as signed bytes already.
INLINE Words signed_weights(Words weights, bool wide) {
    return wide ? weights ^ 0x80808080 : weights;
}

INLINE Floats dot_offset(Floats scale) {
    return scale;
}

INLINE Floats dot_scale(Words dot, Floats scale, Floats offset, bool wide) {
    (void)offset, (void)wide;
    return __builtin_convertvector((Ints)dot, Floats) * scale;
}
