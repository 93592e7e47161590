// The images that a model's prompts and sequences hold. Each has a negative token id of its own for as long as anything
// holds it, and the same bytes get the same id, so prefixes are compared by their tokens alone. Any thread may call.
#pragma once

#include "models/vision.h"
#include "runtime/engine/engine.h"

typedef struct Gallery Gallery;

typedef struct Picture {
    int32_t token;
    ImageEntry entry;
    ImagePlan plan;
    atomic_bool is_encoded;
    // Once it is encoded. What its entry has no use for is NULL.
    int32_t *lookups;         // What the decoder looks up for each token.
    float *rows;              // [token_count][the decoder's width]
    Coordinates *coordinates; // Of each token.
    Page *pages;              // Its keys and values, after those of the picture directly before it.
    int key_count;
    size_t bytes; // Of its rows, or of its own pages.
} Picture;

// Reads nothing yet. The model, the source, `mmproj` (see image_encoder_record) and the backend's name must outlive it.
Gallery *gallery_open(const Model *model, const Source *source, const char *mmproj, const EngineOptions *options,
                      Error *error);
void gallery_close(Gallery *gallery); // After every picture is released.

// Records the encoder's graphs, if this is the first call. NULL where the model takes no images.
const ImageEncoder *gallery_encoder(Gallery *gallery, Error *error);
const ImageEncoder *gallery_encoder_if_any(Gallery *gallery, Error *error); // Only a mishap is an error.

// Decodes and resizes an image file, unless it is already held. `previous` is the token before it.
Picture *gallery_add(Gallery *gallery, Text file, int32_t previous, Error *error);

// Another reference to the picture with this id.
Picture *gallery_find(Gallery *gallery, int32_t token, Error *error);
Picture *picture_share(Picture *picture);
void picture_release(Picture *picture);

// Counts a sequence in, or with -1 out, among those that hold the picture. This and the next need the engine's lock.
void picture_count_holder(Picture *picture, int change);

// What the pictures that sequences hold take, once encoded.
size_t gallery_held_bytes(const Gallery *gallery);

// Runs the encoder on each of these tokens' pictures that still needs it, reading its weights the first time. A step
// does so itself; whoever must not keep a step waiting calls this before, on another thread. `cancel` may be NULL.
bool gallery_encode(Gallery *gallery, const int32_t *tokens, int count, const atomic_bool *cancel, Error *error);
