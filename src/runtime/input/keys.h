// Reading the JSON objects that callers pass.
#pragma once

#include "files/json.h"

// `keys` ends with NULL.
bool key_among(const char *key, const char *const *keys);

// An object that holds only these keys. NULL text gives an empty one.
json_object *parse_options(const char *text, const char *const *keys, Error *error);

// As json_get_integer, within these bounds.
bool json_get_bounded(const json_object *object, const char *key, int64_t least, int64_t most, int64_t *out,
                      Error *error);
// From 1 to INT32_MAX.
bool json_get_count(const json_object *object, const char *key, int *out, Error *error);
