// SentencePiece's precompiled normalization table: a double-array trie that leads to replacement strings.
#pragma once

#include "base/buffer.h"

bool charsmap_check(Text table, Error *error);
// The table must have passed the check. It stops once `out` is longer than `most`.
void charsmap_apply(Text table, Text text, size_t most, Buffer *out);
