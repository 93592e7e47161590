// The syntax tree of an ECMAScript regular expression, read as with the flag "u".
#pragma once

#include "text/grammar/automaton.h"

enum { MAX_PATTERN_BYTES = 8192, MAX_PATTERN_DEPTH = 64, ANY_COUNT = INT32_MAX };

typedef enum {
    REGEX_SET,
    REGEX_SEQUENCE,
    REGEX_CHOICE,
    REGEX_REPEAT,
    REGEX_START,
    REGEX_END,
    REGEX_AHEAD,
    REGEX_NOT_AHEAD,
} RegexKind;

typedef struct Regex {
    RegexKind kind;
    struct Regex *child, *previous; // The last child, and the sibling before this one.
    const Points *set;              // In order, and apart.
    size_t set_count;
    int32_t least, most;
} Regex;

// NULL after a failure.
const Regex *regex_parse(Workspace *workspace, Text pattern);
