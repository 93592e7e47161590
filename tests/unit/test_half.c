#include "support/unit.h"

#include <math.h>

#include "tensor/half.h"

typedef struct {
    int fraction_bits, bias;
    float (*widen)(uint16_t half);
    uint16_t (*narrow)(float value);
} Type;

static const Type f16 = {10, 15, f16_to_float, f16_from_float}, bf16 = {7, 127, bf16_to_float, bf16_from_float};

enum { SIGN = 0x8000 };

static int infinity_of(Type type) {
    return (2 * type.bias + 1) << type.fraction_bits;
}

// IEEE 754's definition. Infinity's bits give the power of two that rounding treats it as.
static double value_of(Type type, int bits) {
    int one = 1 << type.fraction_bits, exponent = bits / one, fraction = bits % one;
    return ldexp(exponent ? one + fraction : fraction, (exponent ? exponent : 1) - type.bias - type.fraction_bits);
}

static void assert_widens(Type type) {
    for (int bits = 0; bits < SIGN; bits++) {
        if (bits > infinity_of(type)) {
            assert_true(isnan(type.widen(bits)) && isnan(type.widen(bits | SIGN)));
            continue;
        }
        float expected = bits == infinity_of(type) ? INFINITY : (float)value_of(type, bits);
        assert_int_equal(float_bits(type.widen(bits)), float_bits(expected));
        assert_int_equal(float_bits(type.widen(bits | SIGN)), float_bits(-expected));
    }
}

static void assert_narrows_to(Type type, float value, int bits) {
    assert_int_equal(type.narrow(value), bits);
    assert_int_equal(type.narrow(-value), bits | SIGN);
}

// Each value, and each point where the rounding changes, with the floats on both sides of it.
static void assert_narrows(Type type) {
    for (int bits = 0; bits < infinity_of(type); bits++) {
        float value = (float)value_of(type, bits), tie = (float)((value + value_of(type, bits + 1)) / 2);
        assert_narrows_to(type, value, bits);
        assert_narrows_to(type, nextafterf(value, 0), bits);
        assert_narrows_to(type, nextafterf(value, INFINITY), bits);
        assert_narrows_to(type, nextafterf(tie, 0), bits);
        assert_narrows_to(type, tie, bits + bits % 2);
        assert_narrows_to(type, nextafterf(tie, INFINITY), bits + 1);
    }
    for (int exponent = type.bias + 1; exponent <= 128; exponent++)
        assert_narrows_to(type, ldexpf(1, exponent), infinity_of(type));
    for (int bit = 0; bit < 23; bit++)
        assert_true(isnan(type.widen(type.narrow(float_from_bits(0x7f800000 | 1 << bit)))));
    assert_true(isnan(type.widen(type.narrow(float_from_bits(0xffffffff)))));
}

TEST(every_half_widens_exactly) {
    assert_widens(f16);
    assert_widens(bf16);
}

TEST(floats_narrow_to_nearest_even) {
    assert_narrows(f16);
    assert_narrows(bf16);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_half_widens_exactly),
                                       cmocka_unit_test(floats_narrow_to_nearest_even)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
