// Runs an image encoder's two graphs, on one picture at a time.
#pragma once

#include "runtime/engine/gallery.h"

// The members after `options` start as zeros.
typedef struct {
    const ImageEncoder *encoder;
    EngineOptions options;
    Engine *tower, *projector;
    CacheLayout layout; // The decoder's.
} PictureEncoder;

void picture_encoder_close(PictureEncoder *running);

// `previous`, which may be NULL, is encoded and outlives the picture: they share its full pages. A failure leaves the
// picture as it was.
bool picture_encode(PictureEncoder *running, Picture *picture, const Image *resized, const Picture *previous,
                    const atomic_bool *cancel, Error *error);
void picture_free_encoding(Picture *picture, const Picture *previous);
