// Cuts a product of quantised weights into tiles.
#include "backend/cpu/kernels/matmul/pair_tile.h"

typedef struct {
    Expanded panel[PANEL_GROUPS * TILE_STRIPS];
    Floats carried[MAX_PRODUCT_SUMS / LANES]; // In the order that tiles use them, which the processor prefetches.
} Scratch;
_Static_assert(sizeof(Scratch) <= PRODUCT_SCRATCH_BYTES, "a product's scratch is too small");

enum { STREAM_AHEAD = 1536 };

typedef void TileFunction(const CodeTile *tile);

// Few tokens leave registers for more strips, and each strip is another stream from memory.
INLINE int streamed_strips(int tokens) {
    return tokens * MOST_STRIPS <= (TILE_TOKENS + 1) * TILE_STRIPS ? MOST_STRIPS : MOST_STRIPS / 2;
}

// To keep the build short, the rarer layouts have tiles for fewer tokens, and take more in two passes.
INLINE int most_streamed(Layout layout) {
    return (layout.table_bits || layout.bits < 4) && STREAMED_TOKENS > 5 ? 4 : STREAMED_TOKENS;
}

#define EACH_STREAMED_COUNT(X, ...) EACH_TOKEN_COUNT(X, __VA_ARGS__) X(7, __VA_ARGS__) X(8, __VA_ARGS__)
enum { MOST_STREAMED_TOKENS = 8 };

#define DEFINE_EXPANDED(tokens, name, ...)                                           \
    static void expanded_##name##_##tokens(const CodeTile *tile) {                   \
        if ((tokens) <= TILE_TOKENS)                                                 \
            panel_tile((TileShape){{__VA_ARGS__}, true, TILE_STRIPS, tokens}, tile); \
    }
#define DEFINE_PANEL(name, ...) EACH_TOKEN_COUNT(DEFINE_EXPANDED, name, __VA_ARGS__)
EACH_PANEL(DEFINE_PANEL)

#define DEFINE_STREAMED(tokens, name, ...)                                                       \
    static void streamed_##name##_##tokens(const CodeTile *tile) {                               \
        if ((tokens) <= STREAMED_TOKENS && (tokens) <= most_streamed((Layout){__VA_ARGS__}))     \
            code_tile((TileShape){{__VA_ARGS__}, false, streamed_strips(tokens), tokens}, tile); \
    }
#define DEFINE_LAYOUT(name, panel, ...)                     \
    EACH_STREAMED_COUNT(DEFINE_STREAMED, name, __VA_ARGS__) \
    static void expand_##name(const CodeTile *tile) {       \
        prepare_panel((Layout){__VA_ARGS__}, tile);         \
    }
EACH_LAYOUT(DEFINE_LAYOUT)

typedef struct {
    TileFunction *expand, *streamed[MOST_STREAMED_TOKENS], *expanded[MOST_TILE_TOKENS];
} Tiles;

#define TILE_ENTRY(tokens, name) name##_##tokens,
#define TILES_ENTRY(name, panel, ...)                    \
    {expand_##name,                                      \
     {EACH_STREAMED_COUNT(TILE_ENTRY, streamed_##name)}, \
     {EACH_TOKEN_COUNT(TILE_ENTRY, expanded_##panel)}},
static const Tiles all_tiles[] = {EACH_LAYOUT(TILES_ENTRY)};

static const uint8_t *strip_at(const Product *product, int row) {
    return beyond(product->matrix->data, (intptr_t)((product->first_row + row) * product->matrix->row_bytes));
}

// On average: a block's scales lie before its groups.
static size_t bytes_a_group(const Packed *matrix) {
    return LANES * matrix->row_bytes / (matrix->columns / QUANTISED_GROUP);
}

// One tile's worth of tokens is bound by memory. Each strip is a stream, whose prefetching runs on into the next tile's
// strip, even if that is another product's.
static void multiply_streamed(const Product *product, const Tiles *tiles) {
    const int tokens = even_part(product->token_count, most_streamed(format_layout(product->matrix->format)), 1);
    const int tile_rows = streamed_strips(tokens) * LANES, groups = product->matrix->columns / QUANTISED_GROUP;
    const size_t bytes = bytes_a_group(product->matrix);
    const int groups_ahead = (int)smaller(groups, divide_up(STREAM_AHEAD, (int64_t)bytes));
    CodeTile tile = {.strip_step = LANES * product->matrix->row_bytes,
                     .decoding = &product->matrix->decoding,
                     .end_group = groups,
                     .token_step = product->row_count,
                     .upcoming_step = bytes,
                     .turning_group = groups - groups_ahead};
    for (int row = 0; row < product->row_count; row += tile_rows) {
        tile.packed = strip_at(product, row);
        tile.upcoming = beyond(tile.packed, (intptr_t)(groups_ahead * bytes));
        for (int t = 0; t < product->token_count; t += tokens) {
            tile.inputs = product->inputs + t;
            tile.sums = product->sums + t * product->row_count + row;
            tiles->streamed[smaller(tokens, product->token_count - t) - 1](&tile);
        }
    }
}

// Runs every token past a panel, in tiles of nearly equal size, since a nearly empty one is slow. The tiles share
// out the prefetching, so that memory is busy for as long as they are.
static void pass_tokens(const Product *product, const Tiles *tiles, CodeTile tile, int upcoming_group) {
    const size_t groups = tile.end_group - tile.first_group, bytes = bytes_a_group(product->matrix);
    const uint8_t *enough = beyond(tile.upcoming, (intptr_t)(groups * bytes));
    const int tile_count = (int)divide_up(product->token_count, TILE_TOKENS);
    const int fewer = product->token_count / tile_count, fuller_tiles = product->token_count % tile_count;
    tile.upcoming_step = larger(divide_up((int64_t)bytes, tile_count), ALIGNMENT);
    tile.inputs = product->inputs;
    for (int i = 0; i < tile_count; i++) {
        int count = fewer + (i < fuller_tiles);
        const Group *next = i + 1 < tile_count ? (const Group *)tile.inputs[count] + tile.first_group
                                               : (const Group *)product->inputs[0] + upcoming_group;
        tile.inputs_ahead = (intptr_t)next - (intptr_t)((const Group *)tile.inputs[0] + tile.first_group);
        tiles->expanded[count - 1](&tile);
        tile.inputs += count;
        tile.carried += count * TILE_STRIPS;
        tile.sums += count * tile.token_step;
        tile.upcoming = beyond(tile.upcoming, (intptr_t)(groups * tile.upcoming_step));
        tile.upcoming_step = tile.upcoming < enough ? tile.upcoming_step : 0;
    }
}

// Many tokens are bound by arithmetic. A panel stays in the first cache while every token passes, and the tokens'
// share of K stays in the second while every row does.
static void multiply_expanded(const Product *product, const Tiles *tiles) {
    Scratch *scratch = product->scratch;
    const int groups = product->matrix->columns / QUANTISED_GROUP, depth = even_part(groups, PANEL_GROUPS, 1);
    const size_t group_bytes = bytes_a_group(product->matrix);
    CodeTile tile = {.strip_step = LANES * product->matrix->row_bytes,
                     .decoding = &product->matrix->decoding,
                     .panel = scratch->panel};
    for (int first = 0; first < groups; first += depth) {
        bool is_last = first + depth >= groups;
        tile.first_group = first;
        tile.end_group = is_last ? groups : first + depth;
        tile.token_step = is_last ? product->row_count : PANEL_ROWS;
        for (int row = 0; row < product->row_count; row += PANEL_ROWS) {
            bool wraps = row + PANEL_ROWS == product->row_count;
            int next_row = wraps && !is_last ? 0 : row + PANEL_ROWS;
            int next_group = !wraps ? first : is_last ? 0 : first + depth;
            Floats *carried = scratch->carried + row / LANES * product->token_count;
            tile.packed = strip_at(product, row);
            tile.upcoming = beyond(strip_at(product, next_row), (intptr_t)(next_group * group_bytes));
            tile.carried = carried;
            tile.sums = is_last ? product->sums + row : (float *)carried;
            tiles->expand(&tile);
            pass_tokens(product, tiles, tile, next_group);
        }
    }
}

void ISA(multiply_codes)(const Product *product) {
    const Tiles *tiles = &all_tiles[product->matrix->layout];
    (product_expands(product->matrix, product->token_count) ? multiply_expanded : multiply_streamed)(product, tiles);
    const float gain = product->matrix->decoding.gain;
    for (int i = 0; gain != 1 && i < product->token_count * product->row_count; i += LANES)
        store(product->sums + i, load(product->sums + i) * gain);
}
