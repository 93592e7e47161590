// A whole file, mapped read-only.
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

typedef struct {
    const uint8_t *bytes; // NULL for an empty file.
    size_t size;
} Mapping;

// The error names the path.
bool mapping_open(Mapping *mapping, const char *path, Error *error);
void mapping_close(Mapping *mapping);

// Takes part of a mapping out of this process's resident memory. It can still be read.
void mapping_forget(const void *start, size_t size);

static inline Text mapping_text(const Mapping *mapping) {
    return (Text){mapping->bytes ? (const char *)mapping->bytes : "", mapping->size};
}
