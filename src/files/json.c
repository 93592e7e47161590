#include "files/json.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "base/mapping.h"
#include "files/impostor.h"
#include "private/json_pairs.h"

static bool fail_at(Text text, size_t offset, const char *cause, Error *error) {
    size_t line = 1;
    for (size_t i = 0; i < offset && i < text.length; i++)
        line += text.data[i] == '\n';
    return fail(error, "invalid JSON on line %zu: %s", line, cause);
}

// json-c's own check lets overlong forms and surrogates through.
static bool check_encoding(Text text, Error *error) {
    const uint8_t *bytes = (const uint8_t *)text.data;
    for (size_t at = 0; at < text.length;) {
        int32_t point;
        ptrdiff_t length = bytes[at] < 0x80 ? 1 : utf8proc_iterate(bytes + at, (ptrdiff_t)(text.length - at), &point);
        if (length < 0)
            return fail_at(text, at, "not valid UTF-8", error);
        if (bytes[at] == 0)
            return fail_at(text, at, "a NUL byte (the text is damaged, or not UTF-8)", error);
        at += length;
    }
    return true;
}

// The usual slips of those who write JSON by hand, or paste it from a chat.
static const char *name_fault(Text text, size_t at, enum json_tokener_error status) {
    char found = at < text.length ? text.data[at] : ' ';
    if (status != json_tokener_error_parse_string && (found == '/' || found == '#'))
        return "JSON has no comments";
    if (status == json_tokener_error_parse_unexpected && found == '`')
        return "a Markdown fence is no part of JSON";
    if ((found == '}' || found == ']') && text_ends_with(text_trim(text_slice(text, 0, at)), text_of(",")))
        return "a comma comes before the closing bracket";
    return json_tokener_error_desc(status);
}

static json_object *parse_with(json_tokener *parser, Text text, Error *error) {
    json_tokener_set_flags(parser, JSON_TOKENER_STRICT);
    json_object *value = json_tokener_parse_ex(parser, text.data, (int)text.length);
    size_t end = json_tokener_get_parse_end(parser);
    // Only a terminator tells the parser that a bare number has ended.
    if (json_tokener_get_error(parser) == json_tokener_continue)
        value = json_tokener_parse_ex(parser, "", 1);
    enum json_tokener_error status = json_tokener_get_error(parser);
    if (status == json_tokener_error_depth)
        fail_at(text, end, "nested more than 128 levels deep", error);
    else if (status != json_tokener_success)
        fail_at(text, end, name_fault(text, end, status), error);
    else if (!value)
        error_set(error, "the JSON is only null");
    return value;
}

json_object *json_parse(Text text, Error *error) {
    Text mark = text_of("\xEF\xBB\xBF");
    if (text_starts_with(text, mark))
        text = text_slice(text, mark.length, text.length);
    if (text.length > INT_MAX) {
        error_set(error, "the JSON is larger than 2 GiB");
        return NULL;
    }
    if ((text.length && !refuse_impostor(text, error)) || !check_encoding(text, error))
        return NULL;
    // json-c counts the innermost value as a level too.
    json_tokener *parser = json_tokener_new_ex(JSON_MAX_DEPTH + 1);
    if (!parser) {
        fail_memory(error);
        return NULL;
    }
    char *respelled = NULL;
    if (find_escaped_pair(text.data, text.length) < text.length)
        text.data = respelled = spell_pairs_as_utf8(text.data, &text.length);
    json_object *value = text.data || !text.length || fail_memory(error) ? parse_with(parser, text, error) : NULL;
    free(respelled);
    json_tokener_free(parser);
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
