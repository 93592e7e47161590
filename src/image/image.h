// Images as 8-bit RGB: decoding, resizing, and cutting into patches. The pixels are those that Pillow gives.
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

enum { CHANNELS = 3, MAX_IMAGE_BYTES = 1 << 27, MAX_IMAGE_SIDE = 65535, MAX_IMAGE_PIXELS = 200000000 };

typedef struct {
    int width, height;
} Extent;

// A zeroed Image is empty. After a failure there is nothing to free.
typedef struct {
    Extent size;
    uint8_t *pixels; // [height][width][CHANNELS]
} Image;

// JPEG, PNG or WebP, turned upright, and on white where it is transparent. Of an animation, the first frame.
bool image_decode(Image *image, Text file, Error *error);
void image_free(Image *image);

// The values are Pillow's, which preprocessor_config.json uses.
typedef enum { FILTER_LANCZOS = 1, FILTER_BILINEAR = 2, FILTER_BICUBIC = 3 } Filter;

// With antialiasing.
bool image_resize(Image *resized, const Image *image, Extent size, Filter filter, Error *error);

// A channel's value becomes (value × scale − mean) / deviation.
typedef struct {
    double scale;
    float mean[CHANNELS], deviation[CHANNELS];
} Normalisation;

// Writes [CHANNELS][side][side] for the square at (left, top). What lies outside the image is black.
void image_patch(const Image *image, const Normalisation *normalisation, int left, int top, int side, float *out);

static inline uint8_t *image_pixel(const Image *image, int x, int y) {
    return image->pixels + ((size_t)y * image->size.width + x) * CHANNELS;
}
