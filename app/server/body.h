// Reading a request's JSON. A null counts as absent. A wrong value rejects the exchange and reads as absent too, so
// callers go on and check once.
#pragma once

#include "server/exchange.h"

// Sets `exchange->body`. It may change the text.
void body_parse(Exchange *exchange, Writer *text);

json_object *any_at(json_object *object, const char *key);
json_object *optional_at(Exchange *exchange, json_object *object, const char *key, json_type type);
json_object *required_at(Exchange *exchange, json_object *object, const char *key, json_type type);
const char *word_at(Exchange *exchange, json_object *object, const char *key); // Empty if absent.
bool flag_at(Exchange *exchange, json_object *object, const char *key, bool otherwise);
int64_t integer_at(json_object *object, const char *key); // Unchecked; 0 if absent.

bool is_string(json_object *value);
size_t length_of(json_object *value); // Of a string or an array; 0 for anything else.

#define each_item(item, array)                                                                   \
    for (json_object *items_##item = (array), *(item) = NULL; items_##item; items_##item = NULL) \
        for (size_t index_##item = 0; next_item(items_##item, index_##item, &(item)); index_##item++)
bool next_item(json_object *array, size_t index, json_object **item);

// What becomes of an object's keys. Each list has spaces between its words, and may be NULL.
typedef struct {
    const char *passed;  // Go to the library, under the name after a colon if there is one.
    const char *read;    // The caller reads these itself.
    const char *idle;    // Cannot change the result.
    const char *neutral; // Are taken only with the value after their =, which changes nothing.
    bool passes_others;  // For the library to take or refuse. Otherwise they are refused here.
} Keys;

void pass_keys(Exchange *exchange, json_object *object, const Keys *keys, Writer *request);

// Writes ,"name":value unless the value is absent.
void emit_present(Writer *writer, const char *name, json_object *value);

// Parses and frees a result of the library. NULL, with a failure, if there is none.
json_object *library_json(Exchange *exchange, char *result);
