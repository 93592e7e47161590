// JSON through json-c, with errors that name the line or the key. Release a parsed value with json_object_put.
#pragma once

#include <json-c/json.h>
#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

enum { JSON_MAX_DEPTH = 128 };

// One value in valid UTF-8, after an optional byte order mark. json-c holds `null` as NULL, so that alone is refused.
json_object *json_parse(Text text, Error *error);
json_object *json_parse_object(Text text, Error *error);

// A file that holds an object. The error names the path.
json_object *json_read(const char *path, Error *error);

// NULL where the key is absent or null, or `object` is not an object.
json_object *json_member(const json_object *object, const char *key);

// An array's, and 0 for any other value.
static inline size_t json_length(const json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

// NULL past the end, for a null, and for what is no array.
static inline json_object *json_item(const json_object *array, size_t index) {
    return index < json_length(array) ? json_object_array_get_idx(array, index) : NULL;
}

// A string's bytes, which end in a NUL and may hold others. Empty for any other value.
Text json_text(const json_object *string);

// These leave `*out` as it was where the key is absent or null, and fail, naming the key, on a value of another type.
bool json_get_boolean(const json_object *object, const char *key, bool *out, Error *error);
bool json_get_integer(const json_object *object, const char *key, int64_t *out, Error *error); // 4.0 counts.
bool json_get_real(const json_object *object, const char *key, double *out, Error *error);
bool json_get_text(const json_object *object, const char *key, Text *out, Error *error);
bool json_get_array(const json_object *object, const char *key, json_object **out, Error *error);
bool json_get_object(const json_object *object, const char *key, json_object **out, Error *error);
