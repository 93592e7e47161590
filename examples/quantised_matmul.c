// Multiplies int8 activations, scaled for each token, by int8 weights, scaled for each channel, and compares the result
// with the product of the floats that they stand for.
#include <math.h>
#include <stdio.h>

#include <inlay/tensor.h>

enum { TOKENS = 8, INPUTS = 512, OUTPUTS = 256 };

static float x[TOKENS][INPUTS], weights[OUTPUTS][INPUTS], y[TOKENS][OUTPUTS];
static int8_t x_codes[TOKENS][INPUTS], weight_codes[OUTPUTS][INPUTS];
static float x_scales[TOKENS], weight_scales[OUTPUTS];

// Fills a row with random numbers and their codes, and returns the scale.
static float make_row(float *values, int8_t *codes) {
    static uint32_t state = 1;
    float largest = 0;
    for (int i = 0; i < INPUTS; i++) {
        state = state * 1664525 + 1013904223;
        values[i] = (float)state * 0x1p-31f - 1;
        largest = fmaxf(largest, fabsf(values[i]));
    }
    for (int i = 0; i < INPUTS; i++)
        codes[i] = (int8_t)lrintf(values[i] * 127 / largest);
    return largest / 127;
}

// A graph keeps its first error, so only compiling needs a check.
static inlay_program *compile(void) {
    const int64_t a_sizes[] = {TOKENS, INPUTS}, b_sizes[] = {OUTPUTS, INPUTS};
    inlay_descriptor a, b, each_token, each_output;
    if (inlay_describe(&a, INLAY_S8, 2, a_sizes, NULL) || inlay_describe(&b, INLAY_S8, 2, b_sizes, NULL) ||
        inlay_describe(&each_token, INLAY_F32, 1, a_sizes, NULL) ||
        inlay_describe(&each_output, INLAY_F32, 1, b_sizes, NULL))
        return NULL;
    inlay_graph *graph = inlay_graph_open();
    inlay_value left = inlay_graph_input(graph, &a);
    inlay_value right = inlay_graph_constant(graph, &b, weight_codes, sizeof weight_codes);
    const inlay_matmul_options options = {
        .transpose_b = 1,
        .scales = inlay_graph_constant(graph, &each_output, weight_scales, sizeof weight_scales),
        .token_scales = inlay_graph_input(graph, &each_token),
    };
    inlay_graph_output(graph, inlay_matmul(graph, left, right, &options), NULL);
    inlay_program *program = inlay_compile(graph, NULL);
    inlay_graph_close(graph);
    return program;
}

static double relative_error(void) {
    double errors = 0, squares = 0;
    for (int t = 0; t < TOKENS; t++) {
        for (int o = 0; o < OUTPUTS; o++) {
            double exact = 0;
            for (int i = 0; i < INPUTS; i++)
                exact += (double)x[t][i] * weights[o][i];
            errors += (y[t][o] - exact) * (y[t][o] - exact);
            squares += exact * exact;
        }
    }
    return sqrt(errors / squares);
}

int main(void) {
    for (int o = 0; o < OUTPUTS; o++)
        weight_scales[o] = make_row(weights[o], weight_codes[o]);
    for (int t = 0; t < TOKENS; t++)
        x_scales[t] = make_row(x[t], x_codes[t]);
    inlay_program *program = compile();
    const inlay_buffer buffers[] = {{x_codes, sizeof x_codes}, {x_scales, sizeof x_scales}, {y, sizeof y}};
    const int failed = !program || inlay_run(program, buffers, 3) != 0;
    if (failed)
        fprintf(stderr, "%s\n", inlay_last_error());
    else
        printf("The int8 product is within %.2f%% of the floats'.\n", 100 * relative_error());
    inlay_program_close(program);
    return failed;
}
