// A template's source as tokens, with comments, raw blocks and white space control already dealt with.
#pragma once

#include "text/jinja/value.h"

typedef enum {
    LEXEME_END,
    LEXEME_TEXT,
    LEXEME_OPEN_OUTPUT,
    LEXEME_CLOSE_OUTPUT,
    LEXEME_OPEN_BLOCK,
    LEXEME_CLOSE_BLOCK,
    LEXEME_NAME,
    LEXEME_SYMBOL,
    LEXEME_STRING,
    LEXEME_NUMBER,
} LexemeKind;

typedef struct Lexeme {
    LexemeKind kind;
    int line;
    Text spelling;
    Value value;         // Of a text, a string or a number.
    struct Lexeme *next; // The end is followed by itself.
} Lexeme;

// The lexemes point into a copy of the source.
const Lexeme *lex_template(Run *run, Text source);
