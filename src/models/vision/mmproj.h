// llama.cpp's converter puts a model's image encoder in a GGUF file of its own, with "mmproj" in its name.
#pragma once

#include "files/source.h"

// Opens the file at `path`, or for NULL the one beside the model, and checks that it is of `type` and gives rows of
// `width`. It never guesses between the encoders of two models.
Source *mmproj_open(const Source *model, const char *path, const char *type, int width, Error *error);
