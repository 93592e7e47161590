// AVX-512 with VNNI and BF16: BF16 weights meet inputs rounded to BF16, two columns an instruction.
#pragma once

#include "backend/cpu/isa/avx512.h"

#define NATIVE_BFLOATS

INLINE void narrow_bfloats(void *bfloats, Floats x) {
    _mm256_storeu_si256(bfloats, (__m256i)_mm512_cvtneps_pbh(x));
}

INLINE Floats multiply_add_pairs(Words a, Words b, Floats c) {
    return _mm512_dpbf16_ps(c, (__m512bh)a, (__m512bh)b);
}

#define PEAK_BFLOAT(sum, a) __asm__ volatile("vdpbf16ps %1, %1, %0" : "+v"(sum) : "v"(a))
