// Multiplies F8 weights. A few columns at a time are widened and scaled in the first cache, and meet the F32 tile.
#include "backend/cpu/kernels/matmul/float_tile.h"

enum { WIDENED_COLUMNS = 64, BLOCK_COLUMNS = 256, STREAM_AHEAD = 4096 };

// 1/256 of each word's top byte. A subnormal is first read as if it had a leading one, which is then taken out.
INLINE Floats widen_top_bytes(Words words) {
    Floats magnitude = (Floats)((words >> 4 & 0x07f00000) | (127 - 15) << 23);
    magnitude = at_most(magnitude, multiply_add(magnitude, splat(2), splat(-0x1p-14f)));
    return (Floats)((Words)magnitude | (words & 0x80000000));
}

// Within a block of the scales, from a multiple of four.
static void widen_columns(const Packed *matrix, int row, int first, int end, float *out) {
    const uint8_t *words = matrix->data + row * matrix->row_bytes + (size_t)first * FLOAT_ROWS;
    Floats scales[FLOAT_STRIPS];
    unrolled_for (int s = 0; s < FLOAT_STRIPS; s++)
        scales[s] = load(f8_scales(matrix, row, first) + s * LANES) * 256;
    for (int column = first; column < end; column += 4, out += 4 * FLOAT_ROWS) {
        unrolled_for (int s = 0; s < FLOAT_STRIPS; s++, words += sizeof(Words)) {
            const Words four = load_words(words);
            prefetch(beyond(words, STREAM_AHEAD));
            unrolled_for (int i = 0; i < 4; i++)
                store(out + i * FLOAT_ROWS + s * LANES, widen_top_bytes(four << (24 - 8 * i)) * scales[s]);
        }
    }
}

static void multiply_band(const Product *product, int row, int first, int end) {
    const Packed *matrix = product->matrix;
    const int tokens = even_part(product->token_count, FLOAT_TOKENS, 1);
    FloatTile tile = {product->scratch, sizeof(float) * FLOAT_ROWS, .token_step = product->row_count};
    for (tile.first = first; tile.first < end; tile.first = tile.end) {
        tile.end =
            (int)smaller(smaller(tile.first + WIDENED_COLUMNS, end), round_up(tile.first + 1, matrix->scale_columns));
        tile.resumes = tile.first > 0;
        tile.upcoming = product->scratch; // With no lines to fetch, this turns the tile's prefetching off.
        widen_columns(matrix, product->first_row + row, tile.first, tile.end, product->scratch);
        for (int t = 0; t < product->token_count; t += tokens) {
            tile.inputs = product->inputs + t;
            tile.sums = product->sums + t * tile.token_step + row;
            run_float_tile(FORMAT_F32, FLOAT_STRIPS, (int)smaller(tokens, product->token_count - t), &tile);
        }
    }
}

// Few tokens read the weights in order. Many keep a block of their inputs in the second cache while the rows pass.
void ISA(multiply_f8)(const Product *product) {
    const int columns = product->matrix->columns,
              depth = product->token_count < WIDENING_TOKENS ? columns : BLOCK_COLUMNS;
    for (int first = 0; first < columns; first += depth)
        for (int row = 0; row < product->row_count; row += FLOAT_ROWS)
            multiply_band(product, row, first, (int)smaller(first + depth, columns));
}
