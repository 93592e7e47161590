#include "support/sketch.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "tensor/half.h"

void sketch_free(Sketch *sketch) {
    graph_free(&sketch->graph);
    arena_free(&sketch->arena);
}

void give_up(const Error *error) {
    fprintf(stderr, "%s\n", error->message);
    exit(1);
}

void *allocate(Arena *arena, size_t count, size_t size) {
    static const Error error = {"out of memory"};
    void *memory = arena_allocate(arena, count, size);
    require(memory != NULL, &error);
    return memory;
}

// The high bits of a linear congruential generator.
uint32_t random_below(uint64_t *seed, uint32_t limit) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (*seed >> 32) * limit >> 32;
}

static float random_float(Sketch *sketch) {
    return (float)random_below(&sketch->seed, 1 << 24) * 0x1p-23f - 1;
}

int32_t *random_tokens(Sketch *sketch, int count) {
    int32_t *tokens = allocate(&sketch->arena, count, sizeof *tokens);
    for (int i = 0; i < count; i++)
        tokens[i] = (int32_t)random_below(&sketch->seed, VOCABULARY);
    return tokens;
}

static void fill_float(Sketch *sketch, FormatId format, uint8_t *out) {
    float value = random_float(sketch);
    uint16_t half = format == FORMAT_F16 ? f16_from_float(value) : bf16_from_float(value);
    if (format == FORMAT_F32)
        memcpy(out, &value, sizeof value);
    else
        memcpy(out, &half, sizeof half);
}

static void fill_scale(Sketch *sketch, float limit, uint8_t *out) {
    float value = random_float(sketch);
    uint16_t half = f16_from_float((value + copysignf(1, value)) / 2 * limit);
    memcpy(out, &half, sizeof half);
}

// Where a block's f16 scale lies, and the most that a factor times a code can be.
typedef struct {
    int offset;
    float largest;
} ScalePlace;

static ScalePlace scale_place(const Format *format) {
    static const ScalePlace places[] = {
        [FORMAT_Q4_0] = {0, 16},     [FORMAT_Q4_1] = {0, 16},     [FORMAT_Q5_0] = {0, 32},
        [FORMAT_Q5_1] = {0, 32},     [FORMAT_Q8_0] = {0, 256},    [FORMAT_Q2_K] = {80, 48},
        [FORMAT_Q3_K] = {108, 128},  [FORMAT_Q4_K] = {0, 1024},   [FORMAT_Q5_K] = {0, 2048},
        [FORMAT_Q6_K] = {208, 4096}, [FORMAT_IQ4_NL] = {0, 128},  [FORMAT_IQ4_XS] = {0, 4096},
        [FORMAT_IQ3_S] = {0, 465},   [FORMAT_IQ3_XXS] = {0, 481}, [FORMAT_IQ2_S] = {0, 167},
        [FORMAT_IQ2_XS] = {0, 167},  [FORMAT_IQ2_XXS] = {0, 167}, [FORMAT_IQ1_S] = {0, 17},
        [FORMAT_IQ1_M] = {0, 17},    [FORMAT_TQ1_0] = {52, 1},    [FORMAT_TQ2_0] = {64, 2},
        [FORMAT_Q1_0] = {0, 1},      [FORMAT_Q2_0] = {0, 2},
    };
    return places[format->id];
}

static void fill_scales(Sketch *sketch, const Format *format, bool subnormal, uint8_t *block) {
    // No entry of these two formats' table is past ±12, and f16 ends at 2⁻²⁴.
    if (format->scale_kind == SCALE_EXPONENT)
        block[0] = (subnormal ? 90 : 125) - random_below(&sketch->seed, 3);
    for (int run = 0; run < 4 && format->scale_kind == SCALE_EACH_RUN; run++)
        block[run] = random_below(&sketch->seed, subnormal ? 8 : 40);
    if (format->scale_kind != SCALE_HALF)
        return;
    const ScalePlace place = scale_place(format);
    uint8_t scale[2];
    fill_scale(sketch, subnormal ? 0x1p-15f : 1 / place.largest, scale);
    if (format->id == FORMAT_IQ1_M) // Its scale is spread over four nibbles.
        for (int i = 0; i < 4; i++)
            block[49 + 2 * i] = (block[49 + 2 * i] & 15) | scale[i / 2] >> (i % 2 * 4) << 4;
    else
        memcpy(block + place.offset, scale, sizeof scale);
    if (format->has_min)
        fill_scale(sketch, format->run_length < format->block_length ? 1.0f / 128 : 0.5f, block + place.offset + 2);
}

// The first rows have extreme codes.
static void fill_block(Sketch *sketch, const Format *format, int row, uint8_t *block) {
    static const uint8_t extremes[] = {0x00, 0xff, 0x80, 0x7f};
    enum { SUBNORMAL_ROW = COUNT_OF(extremes) };
    const int code_bytes = (int)smaller(format->block_length * format->code_bits / 8, format->block_bytes);
    const bool codes_first = format->id == FORMAT_Q6_K || format->id == FORMAT_Q3_K || format->id == FORMAT_TQ2_0;
    uint8_t *codes =
        codes_first ? block : block + format->block_bytes - code_bytes - (format->id == FORMAT_Q2_K ? 4 : 0);
    for (int i = 0; i < format->block_bytes; i++)
        block[i] = random_below(&sketch->seed, 256);
    if (row < SUBNORMAL_ROW)
        memset(codes, extremes[row], code_bytes);
    fill_scales(sketch, format, row == SUBNORMAL_ROW, block);
}

Weight *random_weight(Sketch *sketch, const char *name, FormatId format, int rows, int columns) {
    Weight *weight = allocate(&sketch->arena, 1, sizeof *weight);
    *weight = (Weight){name, format_find(format), rows, .columns = columns};
    uint8_t *block = allocate(&sketch->arena, weight_bytes(weight), 1);
    weight->data = block;
    for (int row = 0; row < rows; row++) {
        for (int i = 0; i < columns; i += weight->format->block_length, block += weight->format->block_bytes) {
            if (format_is_quantised(weight->format))
                fill_block(sketch, weight->format, row, block);
            else
                fill_float(sketch, format, block);
        }
    }
    return weight;
}

Projection random_projection(Sketch *sketch, const char *name, FormatId format, int rows, int columns, bool biased) {
    const Weight *weight = random_weight(sketch, name, format, rows, columns);
    return (Projection){weight, biased ? random_weight(sketch, "bias", FORMAT_F32, 1, rows) : NULL};
}

Value put(Sketch *sketch, Node node) {
    Error error = {0};
    Value value = graph_add(&sketch->graph, node, &error);
    require(value != NO_VALUE, &error);
    return value;
}

// Each group has a code of ±127, and a power of two for its scale.
static float exact_value(Sketch *sketch, int token, int column) {
    int code = token == 0                  ? 127
               : token == 1                ? -127
               : token == 2                ? (column & 2 ? 127 : -127)
               : column % 32 == token % 32 ? (token % 2 ? 127 : -127)
                                           : (int)random_below(&sketch->seed, 255) - 127;
    return ldexpf((float)code, -7 - (token + column / QUANTISED_GROUP) % 3);
}

static Value input(Sketch *sketch, int width, bool exact) {
    Weight *table = allocate(&sketch->arena, 1, sizeof *table);
    float *values = allocate(&sketch->arena, (size_t)(NAN_TOKEN + 1) * width, sizeof *values);
    *table = (Weight){"input", format_find(FORMAT_F32), NAN_TOKEN + 1, width, .data = (const uint8_t *)values};
    for (int i = 0; i < VOCABULARY * width; i++)
        values[i] = exact ? exact_value(sketch, i / width, i % width) : random_float(sketch);
    memcpy(values + NAN_TOKEN * width, values, width * sizeof *values);
    values[NAN_TOKEN * width + width / 2] = NAN;
    return put(sketch, (Node){OP_LOOKUP, .lookup = {.table = table}});
}

Value random_input(Sketch *sketch, int width) {
    return input(sketch, width, false);
}

Value exact_input(Sketch *sketch, int width) {
    return input(sketch, width, true);
}

Value random_constant(Sketch *sketch, int width) {
    return put(sketch, (Node){OP_CONSTANT, .weight = random_weight(sketch, "vector", FORMAT_F32, 1, width)});
}

Value random_matmul(Sketch *sketch, Value x, const char *name, FormatId format, int rows) {
    int columns = graph_node(&sketch->graph, x)->width;
    return project(sketch, x, random_projection(sketch, name, format, rows, columns, false));
}

Rope usual_rope(Sketch *sketch, int head_size, int pair_count, bool neighbours) {
    float *frequencies = allocate(&sketch->arena, pair_count, sizeof *frequencies);
    for (int i = 0; i < pair_count; i++)
        frequencies[i] = powf(10000, -(float)i / (float)pair_count);
    return (Rope){head_size, pair_count, neighbours, frequencies, .magnitude = 1};
}

const Graph *sketch_finish(Sketch *sketch, Value value) {
    bool wanted = graph_node(&sketch->graph, value)->rows == ROWS_WANTED;
    sketch->graph.output = wanted ? value : put(sketch, (Node){OP_WANTED, .inputs = {value}});
    return &sketch->graph;
}

static Value normalise(Sketch *sketch, Value x) {
    Value gain = random_constant(sketch, TRANSFORMER_WIDTH);
    return put(sketch, (Node){OP_NORM, {x, gain}, .norm = {TRANSFORMER_WIDTH, 1e-5f, false}});
}

static Value attention(Sketch *sketch, Value x, FormatId format, Rope rope) {
    Value q = random_matmul(sketch, x, "q", format, 2 * rope.head_size);
    Value k = random_matmul(sketch, x, "k", format, rope.head_size);
    Value v = random_matmul(sketch, x, "v", format, rope.head_size);
    q = put(sketch, (Node){OP_ROPE, {q}, .rope = rope});
    k = put(sketch, (Node){OP_ROPE, {k}, .rope = rope});
    Value store = put(sketch, (Node){OP_STORE, {k, v}, .store = {.head_count = 1}});
    Value heads = put(sketch, (Node){OP_ATTEND, {q, store}, .attend = {2, 0.02f}});
    return random_matmul(sketch, heads, "out", format, TRANSFORMER_WIDTH);
}

static Value feed_forward(Sketch *sketch, Value x, FormatId format) {
    Value gate = random_matmul(sketch, x, "gate", format, 96), up = random_matmul(sketch, x, "up", format, 96);
    gate = put(sketch, (Node){OP_ACTIVATE, {gate}, .activation = ACTIVATION_SILU});
    Value hidden = put(sketch, (Node){OP_MULTIPLY, .inputs = {gate, up}});
    return random_matmul(sketch, hidden, "down", format, TRANSFORMER_WIDTH);
}

Value random_transformer(Sketch *sketch, FormatId format, int layer_count, int output_width) {
    Rope rope = usual_rope(sketch, 32, 16, false);
    Value x = random_input(sketch, TRANSFORMER_WIDTH);
    for (int layer = 0; layer < layer_count; layer++) {
        x = put(sketch, (Node){OP_ADD, .inputs = {x, attention(sketch, normalise(sketch, x), format, rope)}});
        x = put(sketch, (Node){OP_ADD, .inputs = {x, feed_forward(sketch, normalise(sketch, x), format)}});
    }
    return random_matmul(sketch, normalise(sketch, x), "logits", format, output_width);
}
