// A file's type, such as Q4_K_M, is a mix: the matrices that matter most get more bits.
#pragma once

#include "files/blueprint.h"

typedef struct Mix Mix;

// In either case. The error lists the names.
const Mix *mix_find(const char *name, Error *error);
const char *mix_name(const Mix *mix);
bool mix_is_quantised(const Mix *mix);

// Whether a mix chooses this tensor's format. Those are the large matrices, which only a backend reads.
bool mix_governs(const PlannedTensor *tensor);

typedef struct {
    bool from_folder; // Small tensors then become F32, as other engines need them.
    bool requantises; // Or else it refuses to go from one quantised format to another.
} MixOptions;

// Gives every tensor its format, and the file its type.
bool mix_apply(const Mix *mix, Blueprint *blueprint, MixOptions options, Error *error);
