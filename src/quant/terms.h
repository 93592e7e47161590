// The three terms of an unpacked weight, which is scale × level − min.
#pragma once

#include "quant/format.h"

float format_run_scale(const Format *format, const Unpacked *in, int run);
float format_run_min(const Format *format, const Unpacked *in, int run);

static inline int format_level(const Format *format, int code) {
    return format->table ? format->table[code] : format->has_min ? code : code - (1 << (format->code_bits - 1));
}
