// What the readers of the two kinds of file share. Each appends its Tensors to `tensors`, in any order.
#pragma once

#include "files/source.h"

bool gguf_read(Source *source, Buffer *tensors, Error *error);

// `file` is the one that the user named, or NULL for the whole of `source->folder`.
bool safetensors_read(Source *source, const char *file, Buffer *tensors, Error *error);

// Maps a file for as long as the source lives, unless it is what a failed download leaves. The error names the path.
bool source_map(Source *source, const char *path, Mapping *file, Error *error);

// A tensor as a header describes it: all but `count`, `data` and `bytes`, and where it lies.
typedef struct {
    Tensor tensor;
    int plain_bytes; // Of an element, for a tensor without a format.
    uint64_t offset; // From the start of the file's data.
} Entry;

// Works out the tensor's `count` and `bytes`.
bool entry_measure(Entry *entry, Error *error);

// Appends one file's measured entries to `tensors`, once it is sure that they lie apart, inside the file, and were
// downloaded to the end. It reorders `entries`.
bool entries_place(Entry *entries, size_t count, Mapping file, size_t data_start, Buffer *tensors, Error *error);
