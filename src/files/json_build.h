// Making JSON, where any allocation may fail.
#pragma once

#include "base/buffer.h"
#include "files/json.h"

// These take over `value`, even when they fail, which they also do if it or its container is NULL.
bool json_put(json_object *object, const char *key, json_object *value);
bool json_put_at(json_object *array, size_t index, json_object *value);
bool json_append(json_object *array, json_object *value);

// A new object that shares the members of `object`. Any other value gives an empty one.
json_object *json_shallow_copy(json_object *object);

static inline json_object *json_new_text(Text text) {
    return json_object_new_string_len(text.data, (int)text.length);
}

// Appends valid UTF-8 as a JSON string.
void append_json_string(Buffer *out, Text text);
