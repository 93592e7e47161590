#include "backend/cpu/kernels/attention/panel.h"

typedef struct {
    PanelType type;
    int strips, tokens;
} Shape;

INLINE Floats widen_at(PanelType type, const uint8_t *row, size_t column) {
    return type == PANEL_HALVES  ? widen_halves(row + column * sizeof(uint16_t))
           : type == PANEL_CODES ? __builtin_convertvector(widen_bytes(row + column), Floats)
                                 : (Floats)load_words(row + column * sizeof(float));
}

typedef Floats Sums[MOST_TILE_TOKENS][FLOAT_STRIPS];

INLINE void add_row(Shape shape, Sums sums, const uint8_t *row, const float *inputs) {
    Floats values[MOST_TILE_TOKENS];
    each_token (t)
        values[t] = splat(inputs[t * PANEL_SIDE]);
    each_strip (s) {
        Floats element = widen_at(shape.type, row, (size_t)s * LANES);
        each_token (t)
            sums[t][s] = multiply_add(element, values[t], sums[t][s]);
    }
}

INLINE void multiply_strips(Shape shape, const PanelTile *tile, size_t column) {
    static const size_t element_bytes[] = {[PANEL_HALVES] = 2, [PANEL_CODES] = 1, [PANEL_FLOATS] = 4};
    const size_t lines = shape.type == PANEL_HALVES && shape.strips * LANES == PANEL_SIDE ? 2 : 1;
    const size_t row_bytes = tile->panel.row_bytes;
    const uint8_t *row = tile->panel.rows + tile->first * row_bytes + column * element_bytes[shape.type];
    const float *inputs = tile->inputs[0] + tile->first, *const end = tile->inputs[0] + tile->end;
    const View out = {tile->sums.data + column * sizeof(float), tile->sums.stride};
    Sums sums;
    each_token (t)
        each_strip (s)
            sums[t][s] = tile->resumes ? load((float *)view_row(out, t) + s * LANES) : splat(0);
    Fetch *fetch = tile->fetch;
    size_t line = fetch->done;
    const size_t last = smaller(smaller(line + fetch->per_tile, line + (end - inputs) * lines), fetch->end);
    for (; line < last; inputs++, row += row_bytes) {
        unrolled_for (size_t i = 0; i < lines; i++)
            fetch_line(fetch, line++);
        add_row(shape, sums, row, inputs);
    }
    fetch->done = line;
    for (; inputs < end; inputs++, row += row_bytes)
        add_row(shape, sums, row, inputs);
    each_token (t)
        each_strip (s)
            store((float *)view_row(out, t) + s * LANES, sums[t][s]);
}

#define DEFINE_TILE(tokens, name, type, strips)                           \
    static void name##_##tokens(const PanelTile *tile, size_t column) {   \
        if ((tokens) <= FLOAT_TOKENS)                                     \
            multiply_strips((Shape){type, strips, tokens}, tile, column); \
    }
#define DEFINE_WIDTHS(name, type)                    \
    EACH_TOKEN_COUNT(DEFINE_TILE, name##_1, type, 1) \
    EACH_TOKEN_COUNT(DEFINE_TILE, name##_2, type, 2) \
    EACH_TOKEN_COUNT(DEFINE_TILE, name##_4, type, FLOAT_STRIPS)
DEFINE_WIDTHS(halves, PANEL_HALVES)
DEFINE_WIDTHS(codes, PANEL_CODES)
DEFINE_WIDTHS(floats, PANEL_FLOATS)

#define TILE_ENTRY(tokens, name) name##_##tokens,
#define TILES(name)                                                                           \
    {                                                                                         \
        {EACH_TOKEN_COUNT(TILE_ENTRY, name##_1)}, {EACH_TOKEN_COUNT(TILE_ENTRY, name##_2)}, { \
            EACH_TOKEN_COUNT(TILE_ENTRY, name##_4)                                            \
        }                                                                                     \
    }

void ISA(multiply_panel)(const PanelTile *tile, int input_count, int width) {
    static void (*const tiles[PANEL_TYPE_COUNT][3][MOST_TILE_TOKENS])(const PanelTile *, size_t) = {
        [PANEL_HALVES] = TILES(halves), [PANEL_CODES] = TILES(codes), [PANEL_FLOATS] = TILES(floats)};
    for (int column = 0, power = 2; column < width; column += LANES << power) {
        while (column + (LANES << power) - LANES >= width)
            power--;
        tiles[tile->panel.type][power][input_count - 1](tile, column);
    }
}

static Panel panel_of_floats(PanelRow *rows) {
    return (Panel){PANEL_FLOATS, (const uint8_t *)rows, sizeof *rows};
}

INLINE void widen_rows(PanelType type, Panel panel, int first, int end, int width, PanelRow *out) {
    for (int row = first; row < end; row++)
        unrolled_for (int column = 0; column < PANEL_SIDE; column += LANES)
            if (column < width)
                store(out[row] + column, widen_at(type, panel.rows + row * panel.row_bytes, column));
}

Panel ISA(widen_panel)(Panel panel, int first, int end, int width, PanelRow *out) {
    if (panel.type == PANEL_HALVES)
        widen_rows(PANEL_HALVES, panel, first, end, width, out);
    else
        widen_rows(PANEL_CODES, panel, first, end, width, out);
    return panel_of_floats(out);
}

INLINE void transpose_rows(PanelType type, Panel panel, int first, int end, int width, PanelRow *out) {
    for (int column = 0; column < width; column += LANES) {
        for (int row = first / LANES * LANES; row < end; row += LANES) {
            Words square[LANES];
            unrolled_for (int i = 0; i < LANES; i++)
                square[i] = (Words)widen_at(type, panel.rows + smaller(column + i, width - 1) * panel.row_bytes, row);
            transpose(square);
            unrolled_for (int i = 0; i < LANES; i++)
                store_words(out[row + i] + column, square[i]);
        }
    }
}

Panel ISA(transpose_panel)(Panel panel, int first, int end, int width, PanelRow *out) {
    if (panel.type == PANEL_HALVES)
        transpose_rows(PANEL_HALVES, panel, first, end, width, out);
    else
        transpose_rows(PANEL_CODES, panel, first, end, width, out);
    return panel_of_floats(out);
}

void ISA(mix_panel)(float *row, int width) {
    static const uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const int run = panel_mixed_run(width);
    for (int i = 0; i < width; i += LANES) {
        Floats x = load(row + i);
        unrolled_for (int distance = 1; distance < LANES; distance *= 2) {
            Words signs = (load_words(numbers) & distance) * (0x80000000 / distance);
            x = distance < run ? swap_lanes(x, distance) + (Floats)((Words)x ^ signs) : x;
        }
        store(row + i, x);
    }
    for (int distance = LANES; distance < run; distance *= 2) {
        for (int i = 0; i < width; i += LANES) {
            if (i & distance)
                continue;
            Floats a = load(row + i), b = load(row + i + distance);
            store(row + i, a + b);
            store(row + i + distance, a - b);
        }
    }
}
