// A separable filter, widened by the factor that an axis shrinks by. To give Pillow's bytes, it works in fixed point,
// and rounds to bytes between the two axes.
#include <math.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/sizes.h"
#include "image/decoders.h"

enum { FRACTION_BITS = 22, HALF = 1 << (FRACTION_BITS - 1) };

// The source pixels that make one pixel of the result.
typedef struct {
    int first, count;
    int32_t *weights;
} Taps;

static double radius_of(Filter filter) {
    return filter == FILTER_BILINEAR ? 1 : filter == FILTER_BICUBIC ? 2 : 3;
}

static double sinc(double x) {
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

static double response(Filter filter, double offset) {
    double x = fabs(offset);
    if (x >= radius_of(filter))
        return 0;
    if (filter == FILTER_BICUBIC) // Catmull-Rom
        return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2;
    return filter == FILTER_BILINEAR ? 1 - x : sinc(x) * sinc(x / 3);
}

static Taps *plan_axis(int from, int to, Filter filter, Arena *arena) {
    double step = (double)from / to, stretch = fmax(step, 1), reach = radius_of(filter) * stretch;
    Taps *all = ARENA_NEW(arena, Taps, to);
    for (int i = 0; all && i < to; i++) {
        double centre = (i + 0.5) * step, total = 0;
        int first = (int)fmax(centre - reach + 0.5, 0), count = (int)fmin(centre + reach + 0.5, from) - first;
        all[i] = (Taps){first, count, ARENA_NEW(arena, int32_t, count)};
        if (!all[i].weights)
            return NULL;
        for (int k = 0; k < count; k++)
            total += response(filter, (first + k + 0.5 - centre) / stretch);
        for (int k = 0; k < count; k++) {
            double share = response(filter, (first + k + 0.5 - centre) / stretch) / total;
            all[i].weights[k] = (int32_t)lround(share * (1 << FRACTION_BITS));
        }
    }
    return all;
}

static inline void blend(const Taps *taps, const uint8_t *pixel, size_t stride, uint8_t *out) {
    int32_t sums[CHANNELS] = {HALF, HALF, HALF};
    for (int k = 0; k < taps->count; k++)
        for (int c = 0; c < CHANNELS; c++)
            sums[c] += pixel[k * stride + c] * taps->weights[k];
    for (int c = 0; c < CHANNELS; c++)
        out[c] = (uint8_t)smaller(larger(sums[c], 0) >> FRACTION_BITS, UINT8_MAX);
}

static bool resize_axis(Image *resized, const Image *image, bool down, int length, Filter filter, Error *error) {
    Arena arena = {0};
    Extent size = down ? (Extent){image->size.width, length} : (Extent){length, image->size.height};
    const Taps *taps = plan_axis(down ? image->size.height : image->size.width, length, filter, &arena);
    bool ready = taps ? image_allocate(resized, size.width, size.height, CHANNELS, error) : fail_memory(error);
    for (int y = 0; ready && y < size.height; y++)
        for (int x = 0; x < size.width; x++) {
            if (down)
                blend(&taps[y], image_pixel(image, x, taps[y].first), (size_t)size.width * CHANNELS,
                      image_pixel(resized, x, y));
            else
                blend(&taps[x], image_pixel(image, taps[x].first, y), CHANNELS, image_pixel(resized, x, y));
        }
    arena_free(&arena);
    return ready;
}

bool image_resize(Image *resized, const Image *image, Extent size, Filter filter, Error *error) {
    // The order shows in the rounding, so it is Pillow's.
    bool down_first = image->size.height - size.height > larger(0, 2 * (int64_t)(image->size.width - size.width));
    Image between = {0};
    *resized = (Image){0};
    bool done = resize_axis(&between, image, down_first, down_first ? size.height : size.width, filter, error) &&
                resize_axis(resized, &between, !down_first, down_first ? size.width : size.height, filter, error);
    image_free(&between);
    return done;
}
