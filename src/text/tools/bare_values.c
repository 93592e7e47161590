#include "text/tools/bare_values.h"

#include <errno.h>

#include "base/sizes.h"
#include "text/tools/scanner.h"

// A bit for each json_type. Integers count as doubles.
typedef unsigned Types;

enum { ANY_TYPE = 0xFF, MAX_VISITS = 256 };

typedef struct {
    json_object *root;
    int visits; // References may form a loop.
    bool failed;
} Search;

static Types type_bit(json_type type) {
    return 1U << (type == json_type_int ? json_type_double : type);
}

static Types type_named(json_object *name) {
    static const char *const names[] = {
        [json_type_null] = "null",    [json_type_boolean] = "boolean", [json_type_double] = "number",
        [json_type_int] = "integer",  [json_type_object] = "object",   [json_type_array] = "array",
        [json_type_string] = "string"};
    for (size_t type = 0; type < COUNT_OF(names); type++)
        if (text_is(json_text(name), names[type]))
            return type_bit((json_type)type);
    return ANY_TYPE;
}

static json_object *referred(Search *search, json_object *schema) {
    Text reference = json_text(json_member(schema, "$ref"));
    json_object *target = NULL;
    if (text_starts_with(reference, text_of("#")) && json_pointer_get(search->root, reference.data + 1, &target) != 0)
        search->failed |= errno == ENOMEM;
    return target;
}

// The types that the schema leaves for a value or, with a `key`, for that member of it.
static Types types_of(Search *search, json_object *schema, const char *key) {
    if (!json_object_is_type(schema, json_type_object) || search->visits++ >= MAX_VISITS)
        return ANY_TYPE;
    Types types = types_of(search, referred(search, schema), key);
    json_object *all = json_member(schema, "allOf"), *constant;
    for (size_t i = 0; i < json_length(all); i++)
        types &= types_of(search, json_object_array_get_idx(all, i), key);
    for (int one = 0; one < 2; one++) {
        json_object *branches = json_member(schema, one ? "oneOf" : "anyOf");
        Types some = json_length(branches) ? 0 : ANY_TYPE;
        for (size_t i = 0; i < json_length(branches); i++)
            some |= types_of(search, json_object_array_get_idx(branches, i), key);
        types &= some;
    }
    if (key) {
        json_object *property = json_member(json_member(schema, "properties"), key);
        return types & types_of(search, property ? property : json_member(schema, "additionalProperties"), NULL);
    }
    json_object *names = json_member(schema, "type"), *values = json_member(schema, "enum");
    Types named = json_length(names) ? 0 : type_named(names), listed = json_length(values) ? 0 : ANY_TYPE;
    for (size_t i = 0; i < json_length(names); i++)
        named |= type_named(json_object_array_get_idx(names, i));
    for (size_t i = 0; i < json_length(values); i++)
        listed |= type_bit(json_object_get_type(json_object_array_get_idx(values, i)));
    if (json_object_object_get_ex(schema, "const", &constant))
        listed &= type_bit(json_object_get_type(constant));
    return types & named & listed;
}

static json_type type_beginning(char first) {
    if (first == '{' || first == '[')
        return first == '{' ? json_type_object : json_type_array;
    if (first == 't' || first == 'f')
        return json_type_boolean;
    return first == 'n' ? json_type_null : json_type_double;
}

// Templates print these three as Python does, and so do the models trained on them.
static Text as_json(Text text) {
    static const char *const words[][2] = {{"True", "true"}, {"False", "false"}, {"None", "null"}};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (text_is(text, words[i][0]))
            return text_of(words[i][1]);
    return text;
}

void append_bare_value(Buffer *out, Text text, json_object *parameters, const char *key) {
    Search search = {.root = parameters};
    Types types = types_of(&search, parameters, key);
    out->failed |= search.failed;
    bool takes_string = types & type_bit(json_type_string);
    Scanner scanner = {.text = as_json(takes_string ? text : text_trim(text))};
    size_t start = out->length;
    int first = scan_peek(&scanner);
    bool is_wanted = !takes_string || (first > '"' && types & type_bit(type_beginning((char)first)));
    if (is_wanted && scan_json(&scanner, text_of(""), out) && scanner.at == scanner.text.length)
        return;
    buffer_truncate(out, start);
    append_unmarked_string(out, text);
}
