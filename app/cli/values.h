// JSON values for the commands. Running out of memory ends the program with a message, so these cannot fail that way.
#pragma once

#include <json.h>
#include <stdbool.h>

#include "private/macros.h"

// Returns the result of an allocation, unless it is NULL.
void *needed(void *allocated);
char *print_new(const char *format, ...) PRINTF_LIKE(1);

json_object *new_number(double number); // Written in its shortest usual form.

// Both take the value over.
void put(json_object *object, const char *key, json_object *value);
void append(json_object *array, json_object *value);

json_object *member(const json_object *object, const char *key); // NULL where there is none.
double number_at(const json_object *object, const char *key);

// The text lives as long as the value, or until it is next written.
const char *to_json(json_object *value);
const char *to_pretty_json(json_object *value);

// NULL after saying what is wrong with the text called `name`.
json_object *parse_json(const char *text, size_t length, const char *name);

// Parses and frees a result of the library. NULL after saying why there is none.
json_object *take_json(char *result);
