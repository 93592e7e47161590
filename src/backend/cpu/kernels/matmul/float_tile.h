// The one loop that multiplies floats, for weights and for attention: sum = fma(weight, input, sum), in ascending K.
#pragma once

#include "backend/cpu/kernels/matmul/packed.h"
#include "backend/cpu/kernels/tensors/ending.h"

// As a tile's type, this makes it the plain int8 tile. It is laid out and called as F32's, but each "column" is a word
// of four s8 weights or four u8 inputs, and `sums` holds the bits of exact s32s.
#define TILE_BYTES FORMAT_Q8_0

// A stretch of K whose inputs lie together. All three are in bytes, from a token's input or from the tile's weights.
typedef struct {
    intptr_t first, end, weights;
} Run;

typedef struct {
    const void *weights; // At the first column.
    size_t column_step;  // In bytes; for BF16, from one pair to the next.
    intptr_t ahead;      // From each weight to the one to prefetch meanwhile.
    const void *const *inputs;
    int first, end;  // Columns of the inputs.
    const Run *runs; // If not NULL, these take the place of those columns. None is empty.
    int run_count;
    float *sums;
    size_t token_step;
    bool resumes; // Adds to what `sums` holds.
    // If not NULL, the weights are in the second cache, where prefetching them only slows a tile. It then fetches
    // this many lines from `upcoming` for each ROUND_STEPS columns or pairs, and a line ahead of each input.
    const uint8_t *upcoming;
    int upcoming_lines;
    intptr_t inputs_ahead;
    // If not NULL, it suits tiles and takes the sums, as the results for these rows and for tokens in these places.
    const Ending *ending;
    const size_t *places;
    int row, row_count;
} FloatTile;

enum { ROUND_STEPS = 16 };

typedef void FloatTileFunction(const FloatTile *tile);

extern FloatTileFunction *const ISA(float_tiles)[4][FLOAT_STRIPS][MOST_TILE_TOKENS];

INLINE FormatId tile_type(const Packed *matrix) {
    return matrix->bytes ? TILE_BYTES : matrix->format->id;
}

#ifdef NATIVE_BFLOATS
#define BFLOAT_INPUTS INLAY_BF16
#else
#define BFLOAT_INPUTS INLAY_F32
#endif

// The bytes of a token's input that meet a column of the weights, or a pair of BF16 ones.
INLINE intptr_t tile_input_step(FormatId type) {
    return type == FORMAT_BF16 ? 2 * type_bytes(BFLOAT_INPUTS) : 4;
}

// The narrowest tile that covers the first band of so many rows.
INLINE int tile_strips(FormatId type, int rows) {
    int strips = (rows + LANES - 1) / LANES;
    return strips >= FLOAT_STRIPS || type == FORMAT_BF16 || (type == FORMAT_F16 && strips == 3) ? FLOAT_STRIPS : strips;
}

// `strips` is as tile_strips gives them.
INLINE void run_float_tile(FormatId type, int strips, int tokens, const FloatTile *tile) {
    int kind = type == TILE_BYTES ? 3 : type == FORMAT_BF16 ? 2 : type == FORMAT_F16;
    ISA(float_tiles)[kind][strips - 1][tokens - 1](tile);
}

// How many of the tokens that are left the next tile takes. Tiles of a few tokens are slow, so all are about equal.
INLINE int next_tile_tokens(unsigned left) {
    const unsigned tiles = (left + FLOAT_TOKENS - 1) / FLOAT_TOKENS;
    return tiles >= FLOAT_TOKENS ? FLOAT_TOKENS : (int)((left + tiles - 1) / tiles);
}

INLINE bool ending_suits_tiles(FormatId type, const Ending *ending) {
    const bool usual_bias = !ending->bias || type_bytes(ending->bias_type) == 4;
    const bool usual_result = type == TILE_BYTES
                                  ? (ending->type == INLAY_F32 && !ending->addends) || type_bytes(ending->type) == 1
                                  : type == FORMAT_F32 && ending->type == INLAY_F32;
    return usual_bias && usual_result && !ending->activation && !ending->token_scales && !ending->accumulates;
}

// Runs a tile for the last time, and applies the ending to what `done` names: a band of rows at most.
INLINE void end_float_tile(FormatId type, FloatTile *tile, const Ending *ending, bool suits_tiles, const Sums *done) {
    tile->ending = suits_tiles ? ending : NULL;
    tile->places = done->places;
    tile->row = done->row;
    tile->row_count = done->row_count;
    run_float_tile(type, tile_strips(type, done->row_count), done->token_count, tile);
    if (!suits_tiles)
        ISA(end_sums)(ending, done);
}

// Many full tiles in one call, each for all of K and for several whole bands. Where K is short, a call for each tile
// would cost a third more. It gives the bits that FloatTiles would.
typedef struct {
    const uint8_t *weights;
    size_t band_bytes;
    int bands, tiles;
    const void *const *inputs; // These two have SERIES_AHEAD more entries, which are only prefetched.
    const size_t *places;
    const Run *runs, *runs_end;
    const Ending *ending; // One that suits series.
    int row;
    // If not 0, each step of K fetches so many more bytes of a later tile's inputs, from its last run, and results.
    intptr_t inputs_step, results_step;
} TileSeries;

enum { SERIES_AHEAD = 2 * FLOAT_TOKENS };

// For F32 or int8 weights, in bands of so many strips.
void ISA(run_tile_series)(FormatId type, int strips, const TileSeries *series);

INLINE bool ending_suits_series(FormatId type, const Ending *ending) {
    return ending_suits_tiles(type, ending) && ending->bias_type != INLAY_S32 &&
           (type == TILE_BYTES ? ending->type == INLAY_U8 && ending->scales : !ending->scales);
}

// Widening takes the multipliers' time, so from this many tokens on it is done once, ahead of the tiles.
enum { WIDENING_TOKENS = 24 };

INLINE size_t strip_bytes(FormatId type) {
    return type == FORMAT_F16 ? sizeof(Words) / 2 : sizeof(Words);
}

// `second` chooses between the two columns of a BF16 pair.
INLINE Floats widen_strip(FormatId type, const uint8_t *column, int strip, bool second) {
    const uint8_t *stored = column + strip * strip_bytes(type);
    return type == FORMAT_F16   ? widen_halves(stored)
           : type == FORMAT_F32 ? (Floats)load_words(stored)
           : second             ? (Floats)(load_words(stored) & 0xffff0000)
                                : (Floats)(load_words(stored) << 16);
}
