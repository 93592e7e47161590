#include "files/metadata.h"

#include "files/sorted.h"

static const struct {
    uint8_t bytes;
    bool is_signed;
    FieldKind kind;
} types[FIELD_TYPE_COUNT] = {
    [FIELD_U8] = {1, false, KIND_INTEGER},   [FIELD_I8] = {1, true, KIND_INTEGER},
    [FIELD_U16] = {2, false, KIND_INTEGER},  [FIELD_I16] = {2, true, KIND_INTEGER},
    [FIELD_U32] = {4, false, KIND_INTEGER},  [FIELD_I32] = {4, true, KIND_INTEGER},
    [FIELD_U64] = {8, false, KIND_INTEGER},  [FIELD_I64] = {8, true, KIND_INTEGER},
    [FIELD_F32] = {4, true, KIND_REAL},      [FIELD_F64] = {8, true, KIND_REAL},
    [FIELD_BOOL] = {1, false, KIND_BOOLEAN}, [FIELD_STRING] = {0, false, KIND_TEXT},
    [FIELD_ARRAY] = {0, false, KIND_ARRAY},
};

size_t field_type_bytes(FieldType type) {
    return types[type].bytes;
}

FieldKind field_kind(const Field *field) {
    return types[field->type].kind;
}

int64_t field_integer(const Field *field, size_t index) {
    size_t bytes = types[field->type].bytes, unused_bits = 64 - 8 * bytes;
    uint64_t bits = 0;
    memcpy(&bits, field->bytes + index * bytes, bytes);
    if (types[field->type].is_signed)
        return (int64_t)(bits << unused_bits) >> unused_bits;
    return bits > INT64_MAX ? INT64_MAX : (int64_t)bits;
}

double field_real(const Field *field, size_t index) {
    if (field_kind(field) == KIND_INTEGER)
        return (double)field_integer(field, index);
    union {
        float narrow;
        double wide;
    } real;
    size_t bytes = types[field->type].bytes;
    memcpy(&real, field->bytes + index * bytes, bytes);
    return field->type == FIELD_F32 ? real.narrow : real.wide;
}

const Field *metadata_find(const Metadata *metadata, const char *key) {
    return find_by_name(metadata->fields, metadata->count, sizeof(Field), text_of(key));
}

static bool get(const Metadata *metadata, const char *key, FieldKind kind, bool is_array, const Field **out,
                Error *error) {
    static const char *const one[] = {"an integer", "a number", "true or false", "a string", "an array"};
    static const char *const many[] = {"integers", "numbers", "booleans", "strings", "arrays"};
    const Field *field = metadata_find(metadata, key);
    if (!field)
        return true;
    bool fits = field_kind(field) == kind || (kind == KIND_REAL && field_kind(field) == KIND_INTEGER);
    if (!fits || field->is_array != is_array)
        return fail(error, "\"%s\" must be %s%s", key, is_array ? "an array of " : "", (is_array ? many : one)[kind]);
    *out = field;
    return true;
}

bool metadata_get_boolean(const Metadata *metadata, const char *key, bool *out, Error *error) {
    const Field *field = NULL;
    bool valid = get(metadata, key, KIND_BOOLEAN, false, &field, error);
    if (field)
        *out = field_boolean(field, 0);
    return valid;
}

bool metadata_get_integer(const Metadata *metadata, const char *key, int64_t *out, Error *error) {
    const Field *field = NULL;
    bool valid = get(metadata, key, KIND_INTEGER, false, &field, error);
    if (field)
        *out = field_integer(field, 0);
    return valid;
}

bool metadata_get_real(const Metadata *metadata, const char *key, double *out, Error *error) {
    const Field *field = NULL;
    bool valid = get(metadata, key, KIND_REAL, false, &field, error);
    if (field)
        *out = field_real(field, 0);
    return valid;
}

bool metadata_get_text(const Metadata *metadata, const char *key, Text *out, Error *error) {
    const Field *field = NULL;
    bool valid = get(metadata, key, KIND_TEXT, false, &field, error);
    if (field)
        *out = field_text(field, 0);
    return valid;
}

bool metadata_get_array(const Metadata *metadata, const char *key, FieldKind kind, const Field **out, Error *error) {
    return get(metadata, key, kind, true, out, error);
}
