#include "image/fit.h"

#include <math.h>

#include "base/sizes.h"

enum { MAX_ASPECT_RATIO = 200 };

static bool is_nearer_scale(double scale, double best) {
    return best >= 1 ? scale >= 1 && scale < best : scale > best;
}

// An image smaller than one tile grows until a side fills the tile. A larger one only ever shrinks.
static Extent fit_canvas(Extent image, Extent tiles, int side) {
    int width = (int)smaller(larger(image.width, side), (int64_t)tiles.width * side);
    int height = (int)smaller(larger(image.height, side), (int64_t)tiles.height * side);
    double across = (double)width / image.width, down = (double)height / image.height;
    if (across < down)
        return (Extent){width, (int)fmin(fmax(floor(image.height * across), 1), height)};
    return (Extent){(int)fmin(fmax(floor(image.width * down), 1), width), height};
}

Tiling fit_tiles(Extent image, int tile_side, int most_tiles) {
    Tiling best = {0};
    double best_scale = 0;
    for (int down = 1, arrangement = 1; down <= most_tiles; down++)
        for (int across = 1; across * down <= most_tiles; across++, arrangement++) {
            double scale = fmin((double)down * tile_side / image.height, (double)across * tile_side / image.width);
            bool fewer = across * down < best.tiles.width * best.tiles.height;
            if (scale == best_scale ? fewer : is_nearer_scale(scale, best_scale)) {
                best = (Tiling){.tiles = {across, down}, .arrangement = arrangement};
                best_scale = scale;
            }
        }
    best.size = fit_canvas(image, best.tiles, tile_side);
    return best;
}

bool fit_area(Extent image, int unit, int least_area, int most_area, Extent *fitted, Error *error) {
    double width = image.width, height = image.height;
    if (fmax(width, height) > MAX_ASPECT_RATIO * fmin(width, height))
        return fail(error, "the image is %dx%d pixels, but this model takes none more than %d times as long as wide",
                    image.width, image.height, MAX_ASPECT_RATIO);
    double across = nearbyint(width / unit), down = nearbyint(height / unit), area = across * down * unit * unit;
    if (area > most_area) {
        double shrinkage = sqrt(height * width / most_area);
        across = fmax(floor(width / shrinkage / unit), 1);
        down = fmax(floor(height / shrinkage / unit), 1);
    } else if (area < least_area) {
        double growth = sqrt(least_area / (height * width));
        across = ceil(width * growth / unit);
        down = ceil(height * growth / unit);
    }
    *fitted = (Extent){(int)across * unit, (int)down * unit};
    return true;
}
