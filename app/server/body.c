#include "server/body.h"

#include <inlay/inlay.h>
#include <math.h>
#include <stdio.h>

#include "private/json_checked.h"

json_object *any_at(json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

static json_object *typed_at(Exchange *exchange, json_object *object, const char *key, json_type type, bool required) {
    static const char *const kinds[] = {[json_type_boolean] = "true or false",
                                        [json_type_int] = "an integer",
                                        [json_type_object] = "an object",
                                        [json_type_array] = "an array",
                                        [json_type_string] = "a string"};
    json_object *value = any_at(object, key);
    double real = json_object_is_type(value, json_type_double) ? json_object_get_double(value) : NAN;
    if (json_object_is_type(value, type) || (type == json_type_int && real == floor(real) && fabs(real) <= 0x1p53))
        return value;
    if (value || required)
        reject(exchange, 400, "\"%s\" %s %s", key, value ? "must be" : "is missing: it needs", kinds[type]);
    return NULL;
}

json_object *optional_at(Exchange *exchange, json_object *object, const char *key, json_type type) {
    return typed_at(exchange, object, key, type, false);
}

json_object *required_at(Exchange *exchange, json_object *object, const char *key, json_type type) {
    return typed_at(exchange, object, key, type, true);
}

const char *word_at(Exchange *exchange, json_object *object, const char *key) {
    json_object *value = optional_at(exchange, object, key, json_type_string);
    const char *word = value ? json_object_get_string(value) : "";
    if (strlen(word) == length_of(value))
        return word;
    reject(exchange, 400, "\"%s\" holds a NUL character", key);
    return "";
}

bool flag_at(Exchange *exchange, json_object *object, const char *key, bool otherwise) {
    json_object *value = optional_at(exchange, object, key, json_type_boolean);
    return value ? json_object_get_boolean(value) : otherwise;
}

int64_t integer_at(json_object *object, const char *key) {
    return json_object_get_int64(any_at(object, key));
}

bool is_string(json_object *value) {
    return json_object_is_type(value, json_type_string);
}

size_t length_of(json_object *value) {
    return json_object_is_type(value, json_type_array) ? json_object_array_length(value)
                                                       : (size_t)json_object_get_string_len(value);
}

bool next_item(json_object *array, size_t index, json_object **item) {
    if (!json_object_is_type(array, json_type_array) || index >= json_object_array_length(array))
        return false;
    *item = json_object_array_get_idx(array, index);
    return true;
}

enum { WORD_BYTES = 64 };

// Finds `key` among words like "key", "key:rest" and "key=rest". Its rest is itself where it has none.
static bool find_key(const char *key, const char *words, char rest[WORD_BYTES]) {
    for (size_t length; words && *words; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        size_t name = strcspn(words, " :="), start = name < length ? name + 1 : 0;
        if (strncmp(key, words, name) == 0 && !key[name])
            return snprintf(rest, WORD_BYTES, "%.*s", (int)(length - start), words + start) > 0;
    }
    return false;
}

static bool equals(Exchange *exchange, json_object *value, const char *text) {
    json_object *wanted = parse_own_json(text);
    if (!wanted)
        reject_for_memory(exchange);
    bool are_numbers = json_object_is_type(value, json_type_double) && json_object_is_type(wanted, json_type_int);
    bool equal = are_numbers ? json_object_get_double(value) == json_object_get_double(wanted)
                             : json_object_equal(value, wanted);
    json_object_put(wanted);
    return equal;
}

void pass_keys(Exchange *exchange, json_object *object, const Keys *keys, Writer *request) {
    if (!json_object_is_type(object, json_type_object))
        return;
    json_object_object_foreach(object, key, value) {
        char rest[WORD_BYTES];
        if (!value || find_key(key, keys->read, rest) || find_key(key, keys->idle, rest))
            continue;
        if (find_key(key, keys->neutral, rest)) {
            if (!equals(exchange, value, rest))
                reject(exchange, 400, "\"%s\" is not supported, except as %s", key, rest);
        } else if (find_key(key, keys->passed, rest)) {
            emit_present(request, rest, value);
        } else if (keys->passes_others) {
            emit_present(request, key, value);
        } else {
            reject(exchange, 400, "\"%.100s\" is not supported", key);
        }
    }
}

void emit_present(Writer *writer, const char *name, json_object *value) {
    if (value)
        emit(writer, ",%s:%j", name, value);
}

json_object *library_json(Exchange *exchange, char *result) {
    json_object *value = result ? parse_own_json(result) : NULL;
    if (!result)
        reject(exchange, 500, "%s", inlay_last_error());
    else if (!value)
        reject_for_memory(exchange);
    inlay_free(result);
    return value;
}
