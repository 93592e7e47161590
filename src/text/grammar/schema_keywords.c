// Which keywords there are, and what their values look like.
#include <errno.h>
#include <math.h>

#include "base/sizes.h"
#include "text/grammar/schema.h"
#include "text/unicode.h"

enum { MAX_SCHEMA_VALUES = 200000, MAX_SCHEMA_TEXT = 4 << 20 };

typedef enum {
    TAKES_ANYTHING,
    TAKES_TYPES,
    TAKES_BOOLEAN,
    TAKES_NUMBER,
    TAKES_BOUND,
    TAKES_STEP,
    TAKES_COUNT,
    TAKES_STRING,
    TAKES_NAMES,
    TAKES_ARRAY,
    TAKES_OBJECT,
    TAKES_SCHEMA,
    TAKES_ITEMS,
    TAKES_ONLY_TRUE, // Supported only where it allows everything.
    TAKES_NOTHING,
} Takes;

typedef struct {
    const char *name;
    Takes takes;
    int types;
    bool is_indirect; // It gives terms of its own.
} Keyword;

// The standard makes every other keyword an annotation.
static const Keyword keywords[] = {
    {"type", TAKES_TYPES, .types = TYPE_ANY},
    {"properties", TAKES_OBJECT, .types = TYPE_OBJECT},
    {"required", TAKES_NAMES, .types = TYPE_OBJECT},
    {"additionalProperties", TAKES_SCHEMA, .types = TYPE_OBJECT},
    {"patternProperties", TAKES_OBJECT, .types = TYPE_OBJECT},
    {"propertyNames", TAKES_SCHEMA, .types = TYPE_OBJECT},
    {"minProperties", TAKES_COUNT, .types = TYPE_OBJECT},
    {"maxProperties", TAKES_COUNT, .types = TYPE_OBJECT},
    {"items", TAKES_ITEMS, .types = TYPE_ARRAY},
    {"prefixItems", TAKES_ARRAY, .types = TYPE_ARRAY},
    {"additionalItems", TAKES_SCHEMA, .types = TYPE_ARRAY},
    {"minItems", TAKES_COUNT, .types = TYPE_ARRAY},
    {"maxItems", TAKES_COUNT, .types = TYPE_ARRAY},
    {"uniqueItems", TAKES_BOOLEAN, .types = TYPE_ARRAY},
    {"minLength", TAKES_COUNT, .types = TYPE_STRING},
    {"maxLength", TAKES_COUNT, .types = TYPE_STRING},
    {"pattern", TAKES_STRING, .types = TYPE_STRING},
    {"format", TAKES_STRING, .types = TYPE_STRING},
    {"minimum", TAKES_NUMBER, .types = TYPE_NUMBER},
    {"maximum", TAKES_NUMBER, .types = TYPE_NUMBER},
    {"exclusiveMinimum", TAKES_BOUND, .types = TYPE_NUMBER},
    {"exclusiveMaximum", TAKES_BOUND, .types = TYPE_NUMBER},
    {"multipleOf", TAKES_STEP, .types = TYPE_NUMBER},
    {"const", TAKES_ANYTHING, TYPE_ANY, .is_indirect = true},
    {"enum", TAKES_ARRAY, TYPE_ANY, .is_indirect = true},
    {"$ref", TAKES_STRING, TYPE_ANY, .is_indirect = true},
    {"allOf", TAKES_ARRAY, TYPE_ANY, .is_indirect = true},
    {"anyOf", TAKES_ARRAY, TYPE_ANY, .is_indirect = true},
    {"oneOf", TAKES_ARRAY, TYPE_ANY, .is_indirect = true},
    {"not", TAKES_SCHEMA, TYPE_ANY, .is_indirect = true},
    // These are all dealt with by schema_conditions.
    {"if", TAKES_SCHEMA, .is_indirect = true},
    {"then", TAKES_SCHEMA, .is_indirect = true},
    {"else", TAKES_SCHEMA, .is_indirect = true},
    {"dependencies", TAKES_OBJECT, .is_indirect = true},
    {"dependentRequired", TAKES_OBJECT, .is_indirect = true},
    {"dependentSchemas", TAKES_OBJECT, .is_indirect = true},
    {"unevaluatedItems", TAKES_ONLY_TRUE, .is_indirect = true},
    {"unevaluatedProperties", TAKES_ONLY_TRUE, .is_indirect = true},
    {"contains", .takes = TAKES_NOTHING},
    {"minContains", .takes = TAKES_NOTHING},
    {"maxContains", .takes = TAKES_NOTHING},
    {"$dynamicRef", .takes = TAKES_NOTHING},
    {"$recursiveRef", .takes = TAKES_NOTHING},
    {"divisibleBy", .takes = TAKES_NOTHING},
    {"disallow", .takes = TAKES_NOTHING},
    {"extends", .takes = TAKES_NOTHING},
};

// Case and underscores aside, so that "max_length" is not taken for an annotation.
static bool resembles(const char *name, const char *keyword) {
    for (; *keyword; name++, keyword++) {
        name += *name == '_';
        if (!*name || (*name | 0x20) != (*keyword | 0x20))
            return false;
    }
    return !*name;
}

static const Keyword *keyword_like(const char *name) {
    for (size_t i = 0; i < COUNT_OF(keywords) && *name != '_'; i++)
        if (resembles(name, keywords[i].name))
            return &keywords[i];
    return NULL;
}

int keyword_types(const char *name) {
    const Keyword *keyword = keyword_like(name);
    return keyword ? keyword->types : 0;
}

static int type_named(json_object *name) {
    static const struct {
        const char *name;
        int types;
    } names[] = {{"null", TYPE_NULL},     {"boolean", TYPE_BOOLEAN}, {"integer", TYPE_INTEGER}, {"number", TYPE_NUMBER},
                 {"string", TYPE_STRING}, {"array", TYPE_ARRAY},     {"object", TYPE_OBJECT}};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_is(json_text(name), names[i].name))
            return names[i].types;
    return 0;
}

int types_named(json_object *type) {
    int types = type_named(type);
    for (size_t i = 0; i < json_length(type); i++) {
        int one = type_named(json_object_array_get_idx(type, i));
        if (!one || i > 7)
            return 0;
        types |= one;
    }
    return types;
}

static bool are_names(json_object *array) {
    for (size_t i = 0; i < json_length(array); i++) {
        json_object *name = json_object_array_get_idx(array, i);
        if (!json_is(name, json_type_string) || strlen(json_text(name).data) != json_text(name).length)
            return false;
    }
    return json_is(array, json_type_array);
}

// What the value should have been, or NULL if it is right.
static const char *expectation(Takes takes, json_object *value) {
    bool is_boolean = json_is(value, json_type_boolean), is_array = json_is(value, json_type_array);
    bool is_object = json_is(value, json_type_object);
    double number = json_is_number(value) ? json_object_get_double(value) : NAN;
    switch (takes) {
    case TAKES_TYPES:
        return types_named(value) ? NULL : "string, number, integer, boolean, null, array or object, or a list of them";
    case TAKES_BOOLEAN:
        return is_boolean ? NULL : "true or false";
    case TAKES_NUMBER:
    case TAKES_BOUND:
        return isfinite(number) || (takes == TAKES_BOUND && is_boolean) ? NULL : "a number";
    case TAKES_STEP:
        return number > 0 ? NULL : "a number above 0";
    case TAKES_COUNT:
        return number >= 0 && number == floor(number) ? NULL : "an integer, 0 or more";
    case TAKES_STRING:
        return json_is(value, json_type_string) ? NULL : "a string";
    case TAKES_NAMES:
        return are_names(value) ? NULL : "an array of names";
    case TAKES_ARRAY:
        return is_array ? NULL : "an array";
    case TAKES_OBJECT:
        return is_object ? NULL : "an object";
    case TAKES_SCHEMA:
    case TAKES_ITEMS:
        return is_object || is_boolean || (takes == TAKES_ITEMS && is_array) ? NULL : "a schema";
    default:
        return NULL;
    }
}

// Checking a keyword reads the whole of each name in it.
static int64_t steps_to_check(const Keyword *keyword, json_object *value) {
    int64_t bytes = 0;
    for (size_t i = 0; keyword && keyword->takes == TAKES_NAMES && i < json_length(value); i++)
        bytes += 64 + (int64_t)json_text(json_object_array_get_idx(value, i)).length;
    return 8 + (int64_t)json_length(value) / 4 + bytes / 64;
}

bool check_keywords(Compiler *compiler, json_object *schema, bool *is_direct) {
    Error *error = &compiler->workspace->error;
    if (!json_is(schema, json_type_object))
        return fail(error, "a schema must be an object, true or false");
    each_entry (entry, schema) {
        const char *name = lh_entry_k(entry), *expected;
        json_object *value = lh_entry_v(entry);
        const Keyword *keyword = keyword_like(name);
        if (!spend(compiler->workspace, steps_to_check(keyword, value)))
            return false;
        if (!keyword || !value) // Clients written in Go send null for what they leave out.
            continue;
        if (strcmp(name, keyword->name) != 0)
            return fail(error, "\"%s\" is not a keyword; \"%s\" is", name, keyword->name);
        if (keyword->takes == TAKES_NOTHING || (keyword->takes == TAKES_ONLY_TRUE && !json_is_true(value)))
            return fail(error, "\"%s\" is not supported", name);
        if ((expected = expectation(keyword->takes, value)))
            return fail(error, "\"%s\" must be %s", name, expected);
        *is_direct |= !keyword->is_indirect;
    }
    return true;
}

typedef struct {
    int64_t values, bytes;
} Size;

static bool measure(json_object *json, int depth, bool is_rebased, Size *size, Error *error) {
    size->bytes += (int64_t)json_text(json).length;
    if (++size->values > MAX_SCHEMA_VALUES || size->bytes > MAX_SCHEMA_TEXT || depth > JSON_MAX_DEPTH)
        return fail(error, "a schema may have %d values, %d MiB of text and %d levels", MAX_SCHEMA_VALUES,
                    MAX_SCHEMA_TEXT >> 20, JSON_MAX_DEPTH);
    Text id = json_text(json_member(json, "$id"));
    is_rebased |= depth > 0 && id.length && id.data[0] != '#';
    if (is_rebased && json_is(json_member(json, "$ref"), json_type_string))
        return fail(error, "\"$ref\" is not supported below an inner \"$id\"");
    for (size_t i = 0; i < json_length(json); i++)
        if (!measure(json_object_array_get_idx(json, i), depth + 1, is_rebased, size, error))
            return false;
    each_entry (entry, json) {
        size->bytes += (int64_t)strlen(lh_entry_k(entry));
        if (!measure(lh_entry_v(entry), depth + 1, is_rebased, size, error))
            return false;
    }
    return true;
}

bool check_document(Compiler *compiler) {
    return measure(compiler->root, 0, false, &(Size){0}, &compiler->workspace->error);
}

json_object *follow_reference(Compiler *compiler, json_object *reference) {
    Text text = json_text(reference);
    if (!text_is(text, "#") && !text_starts_with(text, text_of("#/"))) {
        refuse_schema(compiler, "\"$ref\" must point into the schema, as #/$defs/name does, and \"%.*s\" does not",
                      TEXT_ARGUMENTS(text));
        return NULL;
    }
    Buffer pointer = {0};
    for (size_t at = 1; at < text.length; at++) {
        int64_t escaped = text.data[at] == '%' ? read_hexadecimal(text, at + 1, 2) : -1;
        buffer_append(&pointer, &(char){escaped > 0 ? (char)escaped : text.data[at]}, 1);
        at += escaped > 0 ? 2 : 0;
    }
    json_object *target = NULL;
    if (workspace_check(compiler->workspace, &pointer) && spend(compiler->workspace, (int64_t)text.length) &&
        json_pointer_get(compiler->root, buffer_text(&pointer).data, &target) != 0) {
        if (errno == ENOMEM)
            fail_memory(&compiler->workspace->error);
        else
            refuse_schema(compiler, "\"$ref\" points to nothing: %.*s", TEXT_ARGUMENTS(text));
    }
    buffer_free(&pointer);
    return target;
}
