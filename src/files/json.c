#include "files/json.h"

#include <limits.h>
#include <math.h>

#include "base/mapping.h"
#include "files/impostor.h"
#include "private/saved_json.h"

_Static_assert((int)JSON_MAX_DEPTH == (int)SAVED_JSON_DEPTH, "the parser's limit is the one that others count on");

json_object *json_parse(Text text, Error *error) {
    if (text.length > INT_MAX) {
        error_set(error, "the JSON is larger than 2 GiB");
        return NULL;
    }
    if (text.length && !refuse_impostor(text, error))
        return NULL;
    json_object *value;
    TextFault fault;
    if (!parse_saved_json(text.data, text.length, &value, &fault))
        fail_memory(error);
    else if (fault.cause)
        error_set(error, "invalid JSON on line %zu: %s", fault.line, fault.cause);
    else if (!value)
        error_set(error, "the JSON is only null");
    return value;
}

json_object *json_parse_object(Text text, Error *error) {
    json_object *value = json_parse(text, error);
    if (!value || json_object_is_type(value, json_type_object))
        return value;
    error_set(error, "the JSON must be an object");
    json_object_put(value);
    return NULL;
}

json_object *json_read(const char *path, Error *error) {
    Mapping file;
    if (!mapping_open(&file, path, error))
        return NULL;
    Text text = mapping_text(&file);
    json_object *value = refuse_impostor(text, error) ? json_parse_object(text, error) : NULL;
    mapping_close(&file);
    if (!value)
        error_add_scope(error, "%s", path);
    return value;
}

json_object *json_member(const json_object *object, const char *key) {
    json_object *member = NULL;
    json_object_object_get_ex(object, key, &member);
    return member;
}

Text json_text(const json_object *string) {
    if (!json_object_is_type(string, json_type_string))
        return text_of("");
    return (Text){json_object_get_string((json_object *)string), json_object_get_string_len(string)};
}

static bool get(const json_object *object, const char *key, json_type type, json_object **out, Error *error) {
    static const char *const kinds[] = {[json_type_boolean] = "true or false",
                                        [json_type_double] = "a number",
                                        [json_type_object] = "an object",
                                        [json_type_array] = "an array",
                                        [json_type_string] = "a string"};
    json_object *member = json_member(object, key);
    if (!member)
        return true;
    json_type found = json_object_get_type(member);
    if ((found == json_type_int ? json_type_double : found) != type)
        return fail(error, "\"%s\" must be %s", key, kinds[type]);
    *out = member;
    return true;
}

bool json_get_boolean(const json_object *object, const char *key, bool *out, Error *error) {
    json_object *member = NULL;
    bool valid = get(object, key, json_type_boolean, &member, error);
    if (member)
        *out = json_object_get_boolean(member);
    return valid;
}

bool json_get_integer(const json_object *object, const char *key, int64_t *out, Error *error) {
    json_object *member = json_member(object, key);
    if (!member)
        return true;
    bool is_real = json_object_is_type(member, json_type_double);
    double real = is_real ? json_object_get_double(member) : 0;
    if (is_real ? real != floor(real) : !json_object_is_type(member, json_type_int))
        return fail(error, "\"%s\" must be an integer", key);
    // json-c clamps what does not fit.
    if (fabs(real) > 0x1p53 || json_object_get_uint64(member) > INT64_MAX || json_object_get_int64(member) == INT64_MIN)
        return fail(error, "\"%s\" is out of range", key);
    *out = json_object_get_int64(member);
    return true;
}

bool json_get_real(const json_object *object, const char *key, double *out, Error *error) {
    json_object *member = NULL;
    bool valid = get(object, key, json_type_double, &member, error);
    if (member)
        *out = json_object_get_double(member);
    return valid;
}

bool json_get_text(const json_object *object, const char *key, Text *out, Error *error) {
    json_object *member = NULL;
    bool valid = get(object, key, json_type_string, &member, error);
    if (member)
        *out = json_text(member);
    return valid;
}

bool json_get_array(const json_object *object, const char *key, json_object **out, Error *error) {
    return get(object, key, json_type_array, out, error);
}

bool json_get_object(const json_object *object, const char *key, json_object **out, Error *error) {
    return get(object, key, json_type_object, out, error);
}
