// A GGUF file before it is written: its fields, and for each tensor where the values come from.
#pragma once

#include "files/source.h"
#include "graph/weight.h"

// The rows of its parts, one after another. The parts are of one size and format.
typedef struct {
    Tensor tensor; // As it will be stored. It has no data.
    Weight *parts;
    int part_count;
    int columns;                         // Of a row, once `column_order` has chosen them.
    const int *row_order, *column_order; // Which of the parts' each is. NULL for all, as they lie.
    const float *importance;             // Of each column; may be NULL.
    size_t offset;                       // In the file.
} PlannedTensor;

// A zeroed one is empty. Running out of memory sticks, and is reported by blueprint_lay_out and blueprint_view.
typedef struct Blueprint {
    Buffer fields;  // Field
    Buffer tensors; // PlannedTensor
    Arena arena;
    bool failed;
} Blueprint;

void blueprint_free(Blueprint *blueprint);
void *blueprint_allocate(Blueprint *blueprint, size_t count, size_t size);
Text blueprint_keep(Blueprint *blueprint, Text text); // A copy that ends in a NUL.

// Each replaces any field of that key. The first borrows what the field points to.
void blueprint_put(Blueprint *blueprint, Field field);
void blueprint_put_number(Blueprint *blueprint, const char *key, FieldType type, double number);
void blueprint_put_text(Blueprint *blueprint, const char *key, Text text);
void blueprint_remove(Blueprint *blueprint, Text key);

// An array for the caller to fill, with Texts for strings. NULL when memory runs out.
void *blueprint_put_array(Blueprint *blueprint, const char *key, FieldType type, size_t count);
void blueprint_set_number(void *array, FieldType type, size_t index, double number); // U32, I32, F32 or BOOL.

static inline PlannedTensor *blueprint_tensors(const Blueprint *blueprint) {
    return BUFFER_ITEMS(&blueprint->tensors, PlannedTensor);
}

static inline size_t blueprint_tensor_count(const Blueprint *blueprint) {
    return BUFFER_COUNT(&blueprint->tensors, PlannedTensor);
}

// These results hold until a tensor is next added or removed.
PlannedTensor *blueprint_find(const Blueprint *blueprint, const char *name);
PlannedTensor *blueprint_add(Blueprint *blueprint, const char *name,
                             int part_count); // With zeroed parts; NULL without memory.
void blueprint_drop(Blueprint *blueprint, PlannedTensor *tensor);

// The fields and tensors of a GGUF model, which must outlive the blueprint.
void blueprint_copy(Blueprint *blueprint, const Source *source);

static inline int64_t blueprint_rows(const PlannedTensor *tensor) {
    return (int64_t)tensor->part_count * tensor->parts->rows;
}

// The part that holds a row, and the row's number there.
const Weight *blueprint_row_source(const PlannedTensor *tensor, int64_t row, int *index);

// `scratch` has room for a row of a part.
void blueprint_row_to_floats(const PlannedTensor *tensor, int64_t row, float *scratch, float *out);

// Once the tensors have their formats: gives each its offset, and appends the header, with its padding.
bool blueprint_lay_out(Blueprint *blueprint, Buffer *header, size_t *file_bytes, Error *error);

// The blueprint as an opened file, which lives in `view->arena` and the blueprint. The tensors' data lie at their
// offsets from `file`. Without a file they are all F32, and only vectors may be read.
bool blueprint_view(const Blueprint *blueprint, const char *path, const uint8_t *file, Source *view, Error *error);
