// What the decoders of the file formats share. After a failure their caller frees the image.
#pragma once

#include "image/image.h"

typedef struct {
    Image image;
    int orientation; // EXIF's, from 1 to 8; 0 where there is none.
} Decoded;

bool decode_jpeg(Decoded *decoded, Text file, Error *error);
bool decode_png(Decoded *decoded, Text file, Error *error);
bool decode_webp(Decoded *decoded, Text file, Error *error);

bool image_check_size(int64_t width, int64_t height, Error *error);

// Checks the size first. A decoder may ask for four channels, and then packs them into three where they lie.
bool image_allocate(Image *image, int64_t width, int64_t height, int channels, Error *error);

// Lays RGBA pixels over white. They may be the image's own.
void image_flatten(Image *image, const uint8_t *pixels);

// 0 where the block is damaged or silent: a viewer then shows the image as it is stored.
int exif_orientation(Text exif);
