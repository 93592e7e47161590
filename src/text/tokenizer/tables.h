// Reads the two large tables of tokenizer.json, the vocabulary and the merges, straight from the text. As json-c values
// they would take ten times as long and hundreds of megabytes, and a token would end at its first NUL.
#pragma once

#include "text/tokenizer/subwords.h"

typedef struct {
    Text vocabulary, merges; // NULL where absent.
} ModelTables;

// Finds the tables, and copies the rest of the file to `rest` with `null` in their place. False for invalid JSON.
bool tables_cut_out(Text file, ModelTables *tables, Buffer *rest);

// Either {"token": id, ...} or [["token", score], ...].
bool tables_read_vocabulary(Text table, Vocabulary *vocabulary, Error *error);
// Either ["left right", ...] or [["left", "right"], ...].
bool tables_read_merges(Text table, Subwords *subwords, Error *error);
