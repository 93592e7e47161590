// Reads text that may not have arrived in full. A result stands, however the text goes on, unless `is_starved` is set.
#pragma once

#include "base/buffer.h"

typedef struct {
    Text text;
    size_t at;
    bool is_starved; // Something has looked past the end.
} Scanner;

// The next byte, or -1 at the end.
int scan_peek(Scanner *scanner);
Text scan_blanks(Scanner *scanner);

// Moves past `expected`, if it comes next.
bool scan_text(Scanner *scanner, Text expected);
bool scan_byte(Scanner *scanner, char expected);
bool scan_sees(Scanner *scanner, Text expected); // Does not move.

// Moves past the next `delimiter`, and gives what came before it.
bool scan_until(Scanner *scanner, Text delimiter, Text *before);

// Appends one JSON value to `out`. With a `quote`, strings may stand unescaped between two of it, and keys bare.
bool scan_json(Scanner *scanner, Text quote, Buffer *out);

// Appends the text, in which control tokens become their spellings.
void append_unmarked(Buffer *out, Text text);
void append_unmarked_string(Buffer *out, Text text); // As a JSON string.
