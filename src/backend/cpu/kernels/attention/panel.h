// A panel of the cache is up to PANEL_COLUMNS columns of one page's keys or values. It stays in the first cache while
// tiles of queries multiply it: sum = fma(element, input, sum), in ascending rows.
#pragma once

#include "backend/cpu/kernels/matmul/packed.h"
#include "graph/store.h"

enum { PANEL_SIDE = PANEL_COLUMNS, FETCH_STREAMS = 4 };
_Static_assert((int)PAGE_TOKENS == PANEL_SIDE, "keys and values share one tile");

typedef float PanelRow[PANEL_SIDE];

typedef enum { PANEL_HALVES = CACHE_F16, PANEL_CODES = CACHE_Q8, PANEL_FLOATS, PANEL_TYPE_COUNT } PanelType;

typedef struct {
    PanelType type;
    const uint8_t *rows;
    size_t row_bytes;
} Panel;

// Memory is read fastest from several streams, so the pages that come next are fetched a line of each in turn.
typedef struct {
    const uint8_t *pages[FETCH_STREAMS];
    size_t done, end; // In lines.
    size_t per_tile;
} Fetch;

INLINE void fetch_line(const Fetch *fetch, size_t line) {
    __builtin_prefetch(beyond(fetch->pages[line % FETCH_STREAMS], (intptr_t)(line / FETCH_STREAMS * ALIGNMENT)));
}

typedef struct {
    Panel panel;
    int first, end; // Its rows, and the inputs' columns.
    PanelRow *inputs;
    View sums;
    bool resumes; // Adds to what `sums` holds.
    Fetch *fetch;
} PanelTile;

// For FLOAT_TOKENS inputs at most, and the panel's first `width` columns, in whole vectors.
void ISA(multiply_panel)(const PanelTile *tile, int input_count, int width);

// These copy rows [first, end) of the result to `out`, as floats. The second takes them from the panel's columns.
Panel ISA(widen_panel)(Panel panel, int first, int end, int width, PanelRow *out);
Panel ISA(transpose_panel)(Panel panel, int first, int end, int width, PanelRow *out);

// The Hadamard transform of store.h, in place and with the bits of its plain loop. It reads and writes whole vectors.
void ISA(mix_panel)(float *row, int width);
