#pragma once

#include "base/text.h"

// Both alphabets count, and white space and padding do not. `out` has room for three bytes for each four digits,
// and may be where they lie. False if the text is not base64.
bool base64_decode(Text digits, char *out, size_t *length);
