#include "cli/values.h"

#include <inlay/inlay.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "private/saved_json.h"

void *needed(void *allocated) {
    if (!allocated)
        exit(refuse("out of memory"));
    return allocated;
}

char *print_new(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *printed;
    int length = vasprintf(&printed, format, arguments);
    va_end(arguments);
    return needed(length < 0 ? NULL : printed);
}

json_object *new_number(double number) {
    char written[32];
    snprintf(written, sizeof written, "%.15g", number);
    return needed(json_object_new_double_s(number, written));
}

void put(json_object *object, const char *key, json_object *value) {
    if (json_object_object_add(object, key, needed(value)) != 0)
        needed(NULL);
}

void append(json_object *array, json_object *value) {
    if (json_object_array_add(array, needed(value)) != 0)
        needed(NULL);
}

json_object *member(const json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

double number_at(const json_object *object, const char *key) {
    return json_object_get_double(member(object, key));
}

static const char *serialise(json_object *value, int flags) {
    return needed((char *)print_json_checked(value, flags | JSON_C_TO_STRING_NOSLASHESCAPE));
}

const char *to_json(json_object *value) {
    return serialise(value, JSON_C_TO_STRING_PLAIN);
}

const char *to_pretty_json(json_object *value) {
    return serialise(value, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED);
}

json_object *parse_json(const char *text, size_t length, const char *name) {
    json_object *value;
    TextFault fault;
    if (!parse_saved_json(text, length, &value, &fault))
        needed(NULL);
    if (json_object_is_type(value, json_type_object))
        return value;
    if (fault.cause)
        refuse("%s is not a JSON object: line %zu: %s", name, fault.line, fault.cause);
    else
        refuse("%s is not a JSON object", name);
    json_object_put(value);
    return NULL;
}

json_object *take_json(char *result) {
    if (!result) {
        refuse_as_library();
        return NULL;
    }
    json_object *value = needed(parse_own_json(result));
    inlay_free(result);
    return value;
}
