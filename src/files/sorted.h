// Arrays of structs that begin with their name, a Text, and are kept in its order.
#pragma once

#include "base/text.h"

// Returns a name that occurs twice, or NULL.
const Text *sort_by_name(void *items, size_t count, size_t size);

const void *find_by_name(const void *items, size_t count, size_t size, Text name);
