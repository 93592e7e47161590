// What the keyword "format" means.
#pragma once

#include <stdint.h>

#include "base/text.h"

typedef struct {
    const char *name;
    const char *pattern; // Of a string. It holds the usual spellings, and nothing that the standard forbids.
    int32_t longest;     // 0 for no limit.
    uint64_t below_zero, above_zero; // How far a number may go, if `above_zero` is set.
} ValueFormat;

// NULL for an unknown name. One that only labels a value, such as "password", has no pattern.
const ValueFormat *value_format_named(Text name);
