// The sizes that encoders take an image at.
#pragma once

#include "image/image.h"

typedef struct {
    Extent tiles;
    int arrangement; // Its number, from 1, among all arrangements in order of height and then of width.
    Extent size;     // Of the image, which lies in the top left corner.
} Tiling;

// Square tiles: the arrangement that needs the least enlarging or else the least shrinking, and then the fewest tiles.
Tiling fit_tiles(Extent image, int tile_side, int most_tiles);

// About the same shape and area, but with sides that are multiples of `unit`, and an area within the bounds.
bool fit_area(Extent image, int unit, int least_area, int most_area, Extent *fitted, Error *error);
