// What normalizers and pre-tokenizers search for: a string, a class of characters, or a regular expression.
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/buffer.h"

typedef struct {
    Text literal; // Owned by someone else.
    bool (*is_member)(int32_t point);
    bool is_ascii_member[128];
    pcre2_code *code;
    bool has_machine_code;
} Pattern;

// One thread's memory for matching, and what is left of its allowances.
typedef struct {
    pcre2_match_data *match;
    pcre2_match_context *context;
    pcre2_jit_stack *stack;
    size_t steps_left; // For backtracking.
    size_t bytes_left; // For rewritten texts.
} Matcher;

bool matcher_open(Matcher *matcher);
void matcher_close(Matcher *matcher);
// Sets the allowances for a text of this length, so that a tokenizer's files cannot make it take without bound.
void matcher_allow(Matcher *matcher, size_t length);
// Counts a step's result. It fails past the allowance, and if the buffer has.
bool matcher_charge(Matcher *matcher, const Buffer *rewritten, Error *error);

Pattern pattern_of_class(bool (*is_member)(int32_t point));
// The syntax is Oniguruma's, as in tokenizer.json.
bool pattern_compile(Pattern *pattern, Text expression, Error *error);
void pattern_free(Pattern *pattern);

typedef struct {
    const Pattern *pattern;
    Text text; // Valid UTF-8.
    Range match;
    bool has_match;
} Search;

// Moves to the next match. False at the end, and once `error` is set.
bool search_next(Search *search, Matcher *matcher, Error *error);
