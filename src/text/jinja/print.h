// Values as text, in each of Python's ways.
#pragma once

#include "text/jinja/value.h"

void print_value(Run *run, String *out, Value value); // str()
void print_repr(Run *run, String *out, Value value);  // repr()
String *printed(Run *run, Value value);               // A string itself, and str() of anything else.

// The options of json.dumps.
typedef struct {
    const String *indent; // NULL for a single line.
    const String *comma, *colon;
    bool ensure_ascii, sort_keys;
} JsonStyle;

// Separators that are NULL take Python's defaults.
void print_json(Run *run, String *out, Value value, JsonStyle style);

// `format % values`, and format.format(*positional, **keywords).
Value format_percent(Run *run, const String *format, Value values);
Value format_braces(Run *run, const String *format, const List *positional, const Dict *keywords);
