// The parts that image encoders are made of.
#pragma once

#include "models/net/blocks.h"
#include "models/vision.h"

extern const Vision mllama_vision, gemma3_vision, qwen35_vision;

// For a decoder: the embeddings, but for an image's tokens the projector's rows.
static inline Value or_image_rows(Net *net, Value embeddings) {
    return emit(net->top, (Node){.op = OP_INPUT, .inputs = {embeddings}, .input_width = net->width});
}

// The rows that `write_row` and `gather` fill.
Value tower_input(Net *net, ImageEncoder *encoder, int64_t width);
Value projector_input(Net *net, ImageEncoder *encoder, int64_t width);

// Converters differ in their names. This is the first that is stored, or else the first.
const char *stored_name(Block b, const char *const *names);

// A tensor of any shape with this many elements, such as a convolution's, as a matrix.
const Weight *bind_reshaped(Block b, const char *name, const char *suffix, int64_t rows, int64_t columns);

// Reads "image_size", and returns how many patches lie along a side.
int read_image_side(Block b, ImageEncoder *encoder);

// A layer's two halves, each with its layer norm but without its residual. `rotation` may be NULL.
Value tower_attention(Block b, const Rope *rotation, Value x);
Value tower_ffn(Block b, Activation usual, Value x);

static inline int patch_width(const ImageEncoder *encoder) {
    return CHANNELS * encoder->patch_side * encoder->patch_side;
}

// For `write_row`: the patch at this place in the grid of patches, and out += factor × a row of the table.
void write_patch(const ImageEncoder *encoder, const TowerRow *row, int x, int y, float *out);
void add_table_row(const TowerRow *row, const Weight *table, int index, float factor, float *out);
