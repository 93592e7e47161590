#include "files/json_build.h"

#include "private/json_checked.h"

static bool release_unless(bool is_placed, json_object *value) {
    if (!is_placed)
        json_object_put(value);
    return is_placed;
}

bool json_put(json_object *object, const char *key, json_object *value) {
    return release_unless(object && value && json_object_object_add(object, key, value) == 0, value);
}

bool json_put_at(json_object *array, size_t index, json_object *value) {
    return release_unless(array && value && json_object_array_put_idx(array, index, value) == 0, value);
}

bool json_append(json_object *array, json_object *value) {
    return json_put_at(array, json_length(array), value);
}

json_object *json_shallow_copy(json_object *object) {
    json_object *copy = json_object_new_object();
    if (!json_object_is_type(object, json_type_object))
        return copy;
    json_object_object_foreach(object, key, value) {
        if (value && !release_unless(json_put(copy, key, json_object_get(value)), copy))
            return NULL;
    }
    return copy;
}

void append_json_string(Buffer *out, Text text) {
    json_object *string = json_new_text(text);
    const char *json = string ? print_json_checked(string, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;
    if (json)
        buffer_append_text(out, text_of(json));
    else
        out->failed = true;
    json_object_put(string);
}
