// A model quantised as it is loaded: what a conversion would write, in a file that has no name. The system can then
// drop its pages once a backend has packed them, as it does any model's.
#pragma once

#include "models/transcribe.h"
#include "runtime/convert/mix.h"

typedef struct Quantised {
    Source source; // To record the model from. It has no tokenizer unless the original is GGUF.
    Transcription plan;
    int descriptor, threads;
    const char *folder;
    Mapping file;
} Quantised;

// This writes only the small tensors. The original must outlive the result.
Quantised *quantised_open(const Source *original, const Mix *mix, int threads, Error *error);
bool quantised_fill(Quantised *quantised, Error *error); // Writes the matrices.
void quantised_close(Quantised *quantised);
