#include "backends/check.h"

// A sum is rounded once a tap, and SiLU's slope is below 1.1.
static void check_convolution(int width, int length, bool biased, Activation activation, int tokens) {
    Sketch *sketch = begin("%d wide, %d taps, bias %d, activation %d", width, length, biased, activation);
    Convolve convolve = {random_weight(sketch, "taps", FORMAT_F16, width, length),
                         biased ? random_weight(sketch, "bias", FORMAT_F32, 1, width) : NULL, activation};
    Value result = put(sketch, (Node){OP_CONVOLVE, {random_input(sketch, width)}, .convolve = convolve});
    check(sketch, result, (Trial){tokens, .bound = 1.1 * (length + 8) * ROUNDING * (length + 1) * LARGEST_WEIGHT});
}

CHECKS(convolve) {
    check_convolution(1, 1, false, ACTIVATION_NONE, 5);
    check_convolution(64, 2, false, ACTIVATION_NONE, 30);
    check_convolution(37, 3, true, ACTIVATION_NONE, 30);
    check_convolution(530, 4, true, ACTIVATION_SILU, 20);
    check_convolution(5, 11, false, ACTIVATION_SILU, 530);
}
