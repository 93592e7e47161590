// Formats with tags write a string without quotes, so only the tool's schema tells 12 from "12".
#pragma once

#include "base/buffer.h"
#include "files/json.h"

// Appends the text as JSON: as the value that it spells if the parameter may have that type, and otherwise as a string.
void append_bare_value(Buffer *out, Text text, json_object *parameters, const char *key);
