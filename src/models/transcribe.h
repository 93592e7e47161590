// A model as the fields and tensors of GGUF files. A folder's tokenizer is not among them.
#pragma once

#include "files/blueprint.h"
#include "models/vision.h"

// The blueprints point into the rest, and into the source.
typedef struct {
    Blueprint text;
    Blueprint projector; // Empty unless the image encoder goes in a file of its own.
    Model model;
    ImageEncoder encoder;
    Buffer own_keys;      // With ", " between them: those that the model needs, and only Inlay reads.
    const char *left_out; // A large tensor that nothing here uses, or NULL.
} Transcription;

// Refuses a model that would compute anything else from the result. Free it after a failure too.
bool transcribe(Transcription *result, const Source *source, Error *error);
void transcription_free(Transcription *transcription);
