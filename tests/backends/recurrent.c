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

typedef struct {
    int heads, head_size, groups, length, tokens;
    float speed; // Rates lie within a factor of e of −speed.
} ScanShape;

// Steps lie within [0, 1] and rates below −1, so no state exceeds 2. Each token adds some roundings to it.
static void check_scan(ScanShape shape) {
    Sketch *sketch = begin("%d heads of %d in %d groups, state %d, speed %g", shape.heads, shape.head_size,
                           shape.groups, shape.length, shape.speed);
    int width = shape.heads * shape.head_size;
    Node node = {OP_SCAN, .scan = {shape.groups, .by_column = shape.head_size == 1}};
    Value root = random_input(sketch, shape.heads);
    Value rates = random_constant(sketch, shape.heads * (node.scan.by_column ? shape.length : 1));
    rates = put(sketch, (Node){OP_ACTIVATE, {rates}, .activation = ACTIVATION_EXP});
    rates = put(sketch, (Node){OP_SCALE, {rates}, .factor = -shape.speed});
    node.inputs[SCAN_X] = random_input(sketch, width);
    node.inputs[SCAN_STEPS] = put(sketch, (Node){OP_MULTIPLY, .inputs = {root, root}});
    node.inputs[SCAN_B] = random_input(sketch, shape.groups * shape.length);
    node.inputs[SCAN_C] = random_input(sketch, shape.groups * shape.length);
    node.inputs[SCAN_GATE] = random_input(sketch, width);
    node.inputs[SCAN_RATES] = rates;
    node.inputs[SCAN_SKIPS] = random_constant(sketch, shape.heads);
    double bound = 2 * shape.length * (8 * shape.tokens + shape.length + 16) * ROUNDING;
    check(sketch, put(sketch, node), (Trial){shape.tokens, .bound = bound});
}

CHECKS(scan) {
    static const ScanShape shapes[] = {
        {1, 1, 1, 1, 9, 3},     {70, 1, 1, 16, 40, 3}, {32, 1, 1, 5, 20, 300}, {1, 2, 1, 1, 600, 3},
        {2, 64, 1, 128, 50, 3}, {6, 16, 3, 7, 90, 3},  {4, 37, 2, 16, 40, 20}, {3, 5, 3, 3, 40, 300},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        check_scan(shapes[i]);
}
