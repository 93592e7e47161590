// Which matrices are packed once and held, and which stay in their file, to be packed on every use.
#pragma once

#include "backend/cpu/calls.h"

typedef struct {
    size_t prepared, scratch; // Of all the calls together, and of one worker.
} CallBytes;

CallBytes calls_bytes(const InstructionSet *set, const Call *calls, int count);

// Maps as few calls' matrices as brings the calls, and `fixed` bytes more, within `budget`; or else all of them.
bool choose_resident(const InstructionSet *set, Call *calls, int count, size_t fixed, size_t budget,
                     Footprint *footprint, Error *error);
