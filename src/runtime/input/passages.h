// A long text, cut into passages that a model reads one at a time, each from the start.
#pragma once

#include "text/tokenizer/tokenizer.h"

typedef struct {
    Buffer ids;   // int32_t: the whole text's.
    int32_t lead; // The token that the model wants before any text, or -1.
    int length;   // The most in a passage, the lead included.
    size_t next;  // Among the ids.
    Buffer current;
} Passages;

// Takes the first `most` tokens, or all for 0. Control tokens' spellings stay text. Close it after a failure too.
bool passages_open(Passages *passages, const Tokenizer *tokenizer, Text text, int length, int most, Error *error);
void passages_close(Passages *passages);

static inline size_t passages_total(const Passages *passages) {
    return BUFFER_COUNT(&passages->ids, int32_t);
}

// The next passage, valid until the next call, and its length; 0 at the end.
int passages_next(Passages *passages, const int32_t **tokens);
