// The two 16-bit float types, held as their bits. Narrowing rounds to nearest, ties to even.
#pragma once

#include <stdint.h>
#include <string.h>

enum { F16_SIGN = 0x8000, F16_EXPONENT = 0x7c00 };

static inline uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float f16_to_float(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7fff;
    if (magnitude >= 0x7c00)
        return float_from_bits(sign | 0x7f800000 | magnitude << 13);
    if (magnitude < 0x0400)
        return float_from_bits(sign | float_bits((float)magnitude * 0x1p-24f));
    return float_from_bits(sign | ((magnitude << 13) + ((127 - 15) << 23)));
}

static inline uint16_t f16_from_float(float value) {
    uint32_t sign = float_bits(value) >> 16 & 0x8000, magnitude = float_bits(value) & 0x7fffffff;
    if (magnitude >= float_bits(0x1p16f))
        return sign | (magnitude > 0x7f800000 ? 0x7e00 : 0x7c00);
    // Beside 0.5, a float's last bit is worth 2^-24, so the addition does a subnormal's rounding.
    if (magnitude < float_bits(0x1p-14f))
        return sign | (float_bits(float_from_bits(magnitude) + 0.5f) - float_bits(0.5f));
    return sign | (magnitude - ((127 - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
}

static inline float bf16_to_float(uint16_t half) {
    return float_from_bits((uint32_t)half << 16);
}

static inline uint16_t bf16_from_float(float value) {
    uint32_t bits = float_bits(value);
    if ((bits & 0x7fffffff) > 0x7f800000)
        return bits >> 16 | 0x40;
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
