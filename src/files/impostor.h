// What failed downloads leave in place of a file.
#pragma once

#include "base/error.h"
#include "base/text.h"

// Fails if the contents are empty, begin with zeros, or are a Git LFS pointer or an HTML page.
bool refuse_impostor(Text contents, Error *error);
