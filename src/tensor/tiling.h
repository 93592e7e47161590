// Cuts a nest of loops into tiles that stay in the first cache, and that vectors can move.
#pragma once

#include "tensor/nest.h"

enum { MAX_EDGE = 512, TILE_ELEMENTS = 4096, TRANSPOSED_EDGE = 64 };

typedef enum {
    MOVE_ROWS,       // Each row of a tile is contiguous on both sides.
    MOVE_TRANSPOSED, // Its rows are contiguous in the destination, and its columns in the source.
    MOVE_ZIPPED,     // Its rows are contiguous in the source, and each 2 or 4 of them share words in the destination.
    MOVE_ELEMENTS,
} Movement;

// The positions along one edge of a tile. They come from whole loops, and then from part of one more.
typedef struct {
    int count, last_count;                 // The tile at the end of that loop may have fewer.
    int loop;                              // Among the outer ones, what remains of it; or -1.
    bool contiguous;                       // In the destination.
    int64_t source_step;                   // From each position to the next; 0 if they come from several loops.
    bool varies;                           // In its scales.
    int64_t offsets[SIDE_COUNT][MAX_EDGE]; // Unset across rows that have one scale, which may be longer.
} Edge;

typedef struct {
    Movement movement;
    Edge across, down;
    Nest outer; // Steps from tile to tile, in an order that suits both sides.
    int64_t tile_count;
} Tiling;

// `element_bytes` are the destination's. If `scatters`, a transposed tile's rows may be contiguous only a vector at a
// time.
void plan_tiles(const Nest *nest, int lanes, int element_bytes, bool scatters, Tiling *tiling);
