// Matmuls of every format, and what is fused into them.
#include "backends/check.h"

// What a sum can reach, bias and residual included.
static double reach(int columns) {
    return LARGEST_WEIGHT * columns + 2;
}

// A float sum is rounded for each column, and a quantised one twice for each group. Scales, bias and residual add a
// few.
static double exact_bound(FormatId format, int columns) {
    int roundings = format_is_quantised(format_find(format)) ? columns / 16 : columns;
    return (roundings + 8) * ROUNDING * reach(columns);
}

static void check_exact(FormatId format, int rows, int columns, int tokens) {
    columns = (int)round_up(columns, format_find(format)->block_length);
    Sketch *sketch = begin("%s, %d x %d, %d tokens", format_find(format)->name, rows, columns, tokens);
    Projection projection = random_projection(sketch, "w", format, rows, columns, tokens % 2);
    check(sketch, project(sketch, exact_input(sketch, columns), projection),
          (Trial){tokens, .bound = exact_bound(format, columns)});
}

CHECKS(formats) {
    for (size_t i = 0; i < COUNT_OF(all_formats); i++) {
        check_exact(all_formats[i], 1, 1, 1);
        check_exact(all_formats[i], 67, 75, 29);    // Each size of tile.
        check_exact(all_formats[i], 19, 1251, 9);   // Several panels.
        for (int tokens = 6; tokens <= 8; tokens++) // The widest streamed tiles.
            check_exact(all_formats[i], 35, 40, tokens);
    }
}

// Every number but the NaNs, under scales for blocks that do not divide the matrix.
CHECKS(scaled_f8) {
    enum { ROWS = 70, COLUMNS = 301 };
    Sketch *sketch = begin("blocks of 24 x 100");
    Weight *weight = allocate(&sketch->arena, 1, sizeof *weight);
    uint8_t *numbers = allocate(&sketch->arena, ROWS, COLUMNS);
    float scales[3 * 4];
    for (int i = 0; i < ROWS * COLUMNS; i++)
        numbers[i] = random_below(&sketch->seed, i < 10 * COLUMNS ? 127 : 16) | random_below(&sketch->seed, 2) << 7;
    for (int i = 0; i < (int)COUNT_OF(scales); i++)
        scales[i] = (i < 4 ? 1.0f / 448 : 32) / (1 + (float)i / 7);
    *weight =
        (Weight){"w",     format_find(FORMAT_F8),
                 ROWS,    COLUMNS,
                 numbers, .scales = {format_find(FORMAT_F32), (const uint8_t *)scales, 24, 100, .matrix_rows = ROWS}};
    check(sketch, project(sketch, exact_input(sketch, COLUMNS), (Projection){weight, NULL}),
          (Trial){29, .bound = exact_bound(FORMAT_F8, COLUMNS)});
}

CHECKS(large_matmuls) {
    check_exact(FORMAT_Q4_1, 131, 32, 600);
    check_exact(FORMAT_Q8_0, 5, 64, 301);
    check_exact(FORMAT_F16, 131, 5, 600);
    check_exact(FORMAT_BF16, 3, 7, 513);
    check_exact(FORMAT_Q5_0, 2115, 32, 9);
    check_exact(FORMAT_F32, 2115, 3, 9);
}

// Rounding to int8 or to BF16 moves an input by half of 1/127 at most.
CHECKS(rounded_inputs) {
    for (size_t i = 0; i < COUNT_OF(all_formats); i++) {
        const Format *format = format_find(all_formats[i]);
        int columns = (int)round_up(32, format->block_length);
        bool rounds = format_is_quantised(format) || format->id == FORMAT_BF16;
        Sketch *sketch = begin("%s", format->name);
        check(sketch, random_matmul(sketch, random_input(sketch, columns), "w", format->id, 17),
              (Trial){8, .bound = exact_bound(format->id, columns) + (rounds ? reach(columns) / 254 : 0)});
    }
}

static void check_stored_order(FormatId format, int columns, bool transposed, int interleaved) {
    Sketch *sketch = begin("%s, transposed %d, interleaved %d", format_find(format)->name, transposed, interleaved);
    Weight *weight = random_weight(sketch, "w", format, 70, columns);
    weight->transposed = transposed;
    weight->interleaved = interleaved;
    check(sketch, project(sketch, exact_input(sketch, columns), (Projection){weight, NULL}),
          (Trial){8, .bound = exact_bound(format, columns)});
}

CHECKS(stored_orders) {
    check_stored_order(FORMAT_F32, 37, true, 0);
    check_stored_order(FORMAT_F16, 37, true, 0);
    check_stored_order(FORMAT_BF16, 37, true, 14);
    check_stored_order(FORMAT_F16, 37, false, 10);
    check_stored_order(FORMAT_Q4_0, 64, false, 14);
}

static void check_fused(FormatId format, int rows, Activation activation, bool gated, bool residual) {
    enum { COLUMNS = 32 };
    Sketch *sketch = begin("%s, %d rows, activation %d, gated %d, residual %d", format_find(format)->name, rows,
                           activation, gated, residual);
    Value x = exact_input(sketch, COLUMNS);
    Value y = project(sketch, x, random_projection(sketch, "gate", format, rows, COLUMNS, true));
    y = put(sketch, (Node){OP_ACTIVATE, {y}, .activation = activation});
    // No activation's slope reaches 1.2.
    double bound = 1.2 * exact_bound(format, COLUMNS) + 8 * ROUNDING * reach(COLUMNS);
    if (gated) {
        FormatId other = format_is_quantised(format_find(format)) ? FORMAT_Q5_1 : FORMAT_F16;
        Value up = project(sketch, x, random_projection(sketch, "up", other, rows, COLUMNS, residual));
        y = put(sketch, (Node){OP_MULTIPLY, .inputs = {up, y}});
        bound *= 2 * reach(COLUMNS);
    }
    if (residual)
        y = put(sketch,
                (Node){OP_ADD, .inputs = {gated ? random_constant(sketch, rows) : random_input(sketch, rows), y}});
    check(sketch, y, (Trial){11, .bound = bound});
}

CHECKS(fusions) {
    for (Activation activation = ACTIVATION_NONE; activation <= ACTIVATION_RELU; activation++) {
        check_fused(FORMAT_Q8_0, 96, activation, true, activation % 2);
        check_fused(FORMAT_F32, 133, activation, activation % 2, true);
    }
    check_fused(FORMAT_Q4_0, 96, ACTIVATION_GELU, false, false);
    check_fused(FORMAT_BF16, 32, ACTIVATION_NONE, false, true);
}

// More projections than one matmul takes, of both kinds, whose outputs start off any boundary.
CHECKS(merged_matmuls) {
    enum { COLUMNS = 256, ROWS = 21 };
    const FormatId formats[] = {FORMAT_Q4_K, FORMAT_F16,  FORMAT_Q6_K, FORMAT_Q8_0,
                                FORMAT_BF16, FORMAT_Q5_K, FORMAT_Q4_0};
    Sketch *sketch = begin("seven");
    Value x = exact_input(sketch, COLUMNS), sum = random_constant(sketch, ROWS);
    double bound = 0;
    for (int i = 0; i < (int)COUNT_OF(formats); i++) {
        Value y = project(sketch, x, random_projection(sketch, "w", formats[i], ROWS + 9 * i, COLUMNS, i % 2));
        y = put(sketch, (Node){OP_SLICE, {y}, .slice = {9 * i, ROWS}});
        sum = put(sketch, (Node){OP_ADD, .inputs = {sum, y}});
        bound += exact_bound(formats[i], COLUMNS) + 2 * (i + 1) * ROUNDING * reach(COLUMNS);
    }
    check(sketch, sum, (Trial){8, .bound = bound});
}
