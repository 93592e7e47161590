#include "support/unit.h"

#include <float.h>

#include "private/real_text.h"

static void assert_as_printf(double value) {
    char expected[32];
    snprintf(expected, sizeof expected, "%.9g", value);
    assert_string_equal(real_text(value).text, expected);
}

TEST(floats_of_every_size_print_as_printf) {
    for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 65521) {
        float value;
        memcpy(&value, &(uint32_t){(uint32_t)bits}, sizeof value);
        assert_as_printf(value);
    }
}

TEST(edges_ties_and_doubles_print_as_printf) {
    for (int power = -5; power <= 1; power++) {
        float edge = (float)pow(10, power);
        assert_as_printf(edge);
        assert_as_printf(nextafterf(edge, 0));
        assert_as_printf(-nextafterf(edge, FLT_MAX));
    }
    for (int i = -4096; i <= 4096; i++) {
        assert_as_printf(i / 4096.0);
        assert_as_printf(i / 4099.0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(floats_of_every_size_print_as_printf),
                                       cmocka_unit_test(edges_ties_and_doubles_print_as_printf)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
