// Cuts a product of float weights into tiles.
#include "backend/cpu/kernels/matmul/float_tile.h"

// A block of weights stays in the second cache, and one tile's inputs in the first while all its bands pass.
enum { BLOCK_ROWS = 192, BLOCK_COLUMNS = 256, STREAM_AHEAD = 4096, BLOCK_AHEAD = 1024 };
_Static_assert(sizeof(float) * BLOCK_ROWS * BLOCK_COLUMNS <= PRODUCT_SCRATCH_BYTES, "a block must fit in scratch");

typedef struct {
    FormatId type;
    const uint8_t *weights;
    size_t band_step; // In bytes.
    int row, row_count;
    bool is_last; // Of its rows.
    FloatTile tile;
} Block;

static size_t column_bytes(const Packed *matrix) {
    return (size_t)FLOAT_ROWS * matrix->format->block_bytes;
}

static const uint8_t *weights_at(const Product *product, int row, int column) {
    const Packed *matrix = product->matrix;
    return beyond(matrix->data,
                  (intptr_t)((product->first_row + row) * matrix->row_bytes + column * column_bytes(matrix)));
}

INLINE void widen_band(FormatId type, const uint8_t *weights, int columns, float *out) {
    for (int column = 0; column < columns; column++, out += FLOAT_ROWS) {
        const uint8_t *stored =
            weights + (type == FORMAT_BF16 ? column / 2 : column) * strip_bytes(type) * FLOAT_STRIPS;
        unrolled_for (int s = 0; s < FLOAT_STRIPS; s++)
            store(out + s * LANES, widen_strip(type, stored, s, column % 2));
    }
}

static void widen_weights(const Product *product, Block *block) {
    int columns = block->tile.end - block->tile.first;
    // A tensor's weights end with their last band, before the product's padding does.
    const int64_t rows = smaller(block->row_count, product->matrix->rows - product->first_row - block->row);
    for (int band = 0; band < divide_up(rows, FLOAT_ROWS); band++) {
        float *out = (float *)product->scratch + (size_t)band * columns * FLOAT_ROWS;
        if (block->type == FORMAT_F16)
            widen_band(FORMAT_F16, block->weights + band * block->band_step, columns, out);
        else
            widen_band(FORMAT_BF16, block->weights + band * block->band_step, columns, out);
    }
    block->type = FORMAT_F32;
    block->weights = product->scratch;
    block->band_step = sizeof(float) * columns * FLOAT_ROWS;
}

#ifdef NATIVE_BFLOATS

static bool round_inputs(const Product *product, FloatTile *tile, const void **rounded) {
    int count = tile->end - tile->first;
    for (int t = 0; t < product->token_count; t++) {
        uint16_t *out = (uint16_t *)product->scratch + t * round_up(count, 2 * (int64_t)LANES);
        for (int i = 0; i < count; i += LANES)
            narrow_bfloats(out + i, keep_some(load((const float *)product->inputs[t] + tile->first + i), count - i));
        rounded[t] = out;
    }
    tile->inputs = rounded;
    tile->first = 0;
    tile->end = count;
    return true;
}

#else

static bool round_inputs(const Product *product, FloatTile *tile, const void **rounded) {
    (void)product, (void)tile, (void)rounded;
    return false;
}

#endif

// So many tokens' results are unlikely to be in cache. They arrive while the tile sums so many columns.
enum { FETCHED_TOKENS = 160, FETCHED_COLUMNS = 40 };

INLINE void fetch_results(const Ending *ending, const size_t *places, int count, int row) {
    const size_t size = type_bytes(ending->type);
    for (int t = 0; t < count; t++)
        prefetch_bytes(ending->result + places[t] + row * size, FLOAT_ROWS * size);
}

// The tiles of a band share out the fetching of the same band of the block at `upcoming`, if there is one.
static void multiply_block(const Product *product, Block block, const uint8_t *upcoming) {
    const Packed *matrix = product->matrix;
    const int round_columns = ROUND_STEPS * (block.type == FORMAT_BF16 ? 2 : 1);
    const int round_bytes = round_columns * (int)column_bytes(matrix);
    const int tile_count = (product->token_count + FLOAT_TOKENS - 1) / FLOAT_TOKENS;
    const int lines = product->cached ? 0 : (int)divide_up(round_bytes, (int64_t)ALIGNMENT * tile_count);
    const int rounds = (block.tile.end - block.tile.first) / round_columns;
    const int rows_left = matrix->rows - product->first_row - block.row;
    const Ending *ending = block.is_last ? product->ending : NULL;
    const bool tiles_end = ending && ending_suits_tiles(block.type, ending);
    size_t places[FLOAT_TOKENS];
    FloatTile tile = block.tile;
    tile.column_step = FLOAT_STRIPS * strip_bytes(block.type);
    for (int token = 0, fetched = 0, count; token < product->token_count; token += count, tile.inputs += count) {
        count = next_tile_tokens(product->token_count - token);
        for (int t = 0; ending && t < FLOAT_TOKENS; t++)
            places[t] = (token + t) * ending->token_bytes;
        intptr_t next = (intptr_t)(token + count < product->token_count ? tile.inputs[count] : block.tile.inputs[0]);
        tile.upcoming_lines = fetched < round_bytes ? lines : 0;
        tile.inputs_ahead = next - (intptr_t)tile.inputs[0];
        for (int row = 0; row < block.row_count && row < rows_left; row += FLOAT_ROWS, tile.inputs_ahead = 0) {
            tile.upcoming =
                upcoming ? beyond(upcoming, (intptr_t)(row * matrix->row_bytes) + (intptr_t)fetched * rounds) : NULL;
            tile.weights = block.weights + row / FLOAT_ROWS * block.band_step;
            tile.sums = product->sums + token * tile.token_step + block.row + row;
            const int rows = (int)smaller(rows_left - row, FLOAT_ROWS);
            if (tiles_end && product->token_count >= FETCHED_TOKENS && tile.end - tile.first >= FETCHED_COLUMNS)
                fetch_results(ending, places, count, block.row + row);
            if (ending)
                end_float_tile(block.type, &tile, ending, tiles_end,
                               &(Sums){tile.sums, tile.token_step, token, count, block.row + row, rows, places});
            else
                run_float_tile(block.type, tile_strips(block.type, rows), count, &tile);
        }
        fetched += lines * ALIGNMENT;
    }
}

void ISA(multiply_floats)(const Product *product) {
    const Packed *matrix = product->matrix;
    const bool streams = product->token_count <= FLOAT_TOKENS, many = product->token_count >= WIDENING_TOKENS;
    const int most_rounded = PRODUCT_SCRATCH_BYTES / 2 / FLOAT_TOKENS / ALIGNMENT * ALIGNMENT;
    const int depth = even_part(matrix->columns, streams ? most_rounded : BLOCK_COLUMNS, 2 * LANES);
    const int height = streams ? product->row_count : BLOCK_ROWS;
    const int blocks = (matrix->columns + depth - 1) / depth;
    const void *rounded[MAX_PRODUCT_TOKENS];
    for (int row = 0; row < product->row_count; row += height) {
        for (int i = 0; i < blocks; i++) {
            const int first = (i + product->first_block) % blocks * depth;
            const int end = (int)smaller(first + depth, matrix->columns);
            Block block = {tile_type(matrix),
                           weights_at(product, row, first),
                           FLOAT_ROWS * matrix->row_bytes,
                           row,
                           (int)smaller(height, product->row_count - row),
                           i + 1 == blocks,
                           .tile = {.ahead = many ? BLOCK_AHEAD : STREAM_AHEAD,
                                    .inputs = product->inputs,
                                    .first = first,
                                    .end = end,
                                    .token_step = product->sums_step ? product->sums_step : (size_t)product->row_count,
                                    .resumes = i > 0}};
            bool native = block.type == FORMAT_BF16 && round_inputs(product, &block.tile, rounded);
            if (many && !native && matrix->format->id != FORMAT_F32)
                widen_weights(product, &block);
            const uint8_t *upcoming =
                end < matrix->columns ? weights_at(product, row, end) : weights_at(product, row + block.row_count, 0);
            multiply_block(product, block, streams && !product->cached ? NULL : upcoming);
        }
    }
}
