// A model's image encoder, as two graphs: a tower that sees all of an image's patches at once, and a projector that
// turns rows gathered from the tower's into what the decoder takes.
#pragma once

#include "graph/step.h"
#include "image/fit.h"
#include "models/model.h"

typedef struct Net Net;
typedef struct ImageEncoder ImageEncoder;

// What becomes of one image.
typedef struct {
    Extent size;     // It is resized to this.
    Extent grid;     // Of its tiles, or else of its tokens.
    int arrangement; // Of its tiles.
    int tower_rows, padding, projected_rows;
    int token_count;
} ImagePlan;

// One row of the tower's input.
typedef struct {
    const ImagePlan *plan;
    const Image *image; // Resized.
    int index;
    float *values;            // Zeros, to be filled.
    Coordinates *coordinates; // Likewise.
    float *scratch;           // As wide as the tower.
} TowerRow;

// How the projected rows reach the decoder.
typedef enum {
    IMAGE_AS_MUTUAL_TOKENS, // In place of the embeddings of its tokens, which all see each other.
    IMAGE_AS_GRID_TOKENS,   // Likewise, but they stay causal and take their RoPE positions from the grid.
    IMAGE_AS_KEYS,          // Each row holds a key and then a value for each of the decoder's image stores.
} ImageEntry;

// What a family of models does with images.
typedef struct Vision {
    ImageEntry entry;
    // The chat template writes the token `marker` for an image. The text `before` and `after` goes around it, and
    // the image's tokens take its place, or follow it.
    const char *marker, *before, *after;
    bool keeps_marker;
    const char *projector_type;  // An mmproj file's name for the family, if it has such files.
    const char *const *tensors;  // Patterns of the encoder's tensors, where they lie among the model's own.
    const struct Naming *naming; // Keys are paths into "vision_config" or the processor's settings, or start "model.".
    const char *defaults;        // JSON: what is assumed where both are silent.

    Value (*tower)(Net *net, ImageEncoder *encoder);
    Value (*projector)(Net *net, Net *text, ImageEncoder *encoder); // `text` has the decoder's settings.
    bool (*plan)(const ImageEncoder *encoder, Extent size, ImagePlan *plan, Error *error);
    void (*write_row)(const ImageEncoder *encoder, const TowerRow *row);
    // Writes a row of the projector's input. If NULL, that is the tower's output as it lies.
    void (*gather)(const ImageEncoder *encoder, const float *tower_rows, int index, float *out);
} Vision;

struct ImageEncoder {
    const Vision *vision;
    const Model *decoder;
    Graph tower;
    Model projector; // Its arena serves both graphs.
    Source *mmproj;  // NULL where the model's own files hold the encoder.

    int width, patch_side, image_side;
    int tower_input_width, tower_output_width, projector_input_width;
    Filter filter;
    Normalisation normalisation;
    int placeholder; // The token that transformers' processor puts where the image's go; -1 if the files do not say.
    const void *details; // The family's own.
};

// `mmproj` is the path of a GGUF model's encoder, or NULL to look beside the model. It reads no matrices. The model and
// the source must outlive the encoder. After a failure there is nothing to free.
bool image_encoder_record(ImageEncoder *encoder, const Model *model, const Source *source, const char *mmproj,
                          Error *error);

// The same for a folder that holds an encoder. `text` is the transcript of its decoder.
bool holds_encoder(const Source *source, const Vision *vision);
bool image_encoder_transcribe(ImageEncoder *encoder, const Model *model, const Source *folder,
                              struct Transcript *transcript, struct Transcript *text, Error *error);

void image_encoder_free(ImageEncoder *encoder);
