// GGUF's key/value fields, as views into the mapped file.
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

// The values are GGUF's.
typedef enum {
    FIELD_U8,
    FIELD_I8,
    FIELD_U16,
    FIELD_I16,
    FIELD_U32,
    FIELD_I32,
    FIELD_F32,
    FIELD_BOOL,
    FIELD_STRING,
    FIELD_ARRAY,
    FIELD_U64,
    FIELD_I64,
    FIELD_F64,
    FIELD_TYPE_COUNT,
} FieldType;

typedef enum { KIND_INTEGER, KIND_REAL, KIND_BOOLEAN, KIND_TEXT, KIND_ARRAY } FieldKind;

typedef struct {
    Text key;
    FieldType type; // Of the elements, for an array. Arrays of arrays can be seen but not read.
    bool is_array;
    size_t count;         // 1 for a scalar.
    const uint8_t *bytes; // Of numbers and booleans; not aligned.
    const Text *texts;    // Of strings, which do not end in a NUL and are not checked to be UTF-8.
} Field;

typedef struct {
    const Field *fields; // Sorted by key.
    size_t count;
} Metadata;

size_t field_type_bytes(FieldType type); // 0 for strings and arrays.
FieldKind field_kind(const Field *field);

// Element `index` of a field of that kind, in constant time. Integers can be read as reals. Unsigned values past
// INT64_MAX read as INT64_MAX.
int64_t field_integer(const Field *field, size_t index);
double field_real(const Field *field, size_t index);

static inline bool field_boolean(const Field *field, size_t index) {
    return field->bytes[index] != 0;
}

static inline Text field_text(const Field *field, size_t index) {
    return field->texts[index];
}

// NULL where the key is absent.
const Field *metadata_find(const Metadata *metadata, const char *key);

// These leave `*out` as it was where the key is absent, and fail, naming the key, on a value of another type.
bool metadata_get_boolean(const Metadata *metadata, const char *key, bool *out, Error *error);
bool metadata_get_integer(const Metadata *metadata, const char *key, int64_t *out, Error *error);
bool metadata_get_real(const Metadata *metadata, const char *key, double *out, Error *error);
bool metadata_get_text(const Metadata *metadata, const char *key, Text *out, Error *error);
bool metadata_get_array(const Metadata *metadata, const char *key, FieldKind kind, const Field **out, Error *error);
