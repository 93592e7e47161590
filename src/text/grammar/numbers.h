// Exact decimal numbers, and the automata that spell those in a range.
#pragma once

#include "text/grammar/automaton.h"

// sign × digits × 10^exponent, where `digits` ends in no zero. All three are 0 for zero.
typedef struct {
    uint64_t digits;
    int32_t exponent, sign;
} Decimal;

// False for what is not finite, has more digits than 64 bits hold, or lies outside a double's range.
bool decimal_parse(const char *text, Decimal *out);
int decimal_compare(Decimal a, Decimal b);

typedef struct {
    Decimal value;
    int32_t is_set, is_exclusive;
} Bound;

// Zeroed, it holds every number. It has no padding, so that its bytes can be a key.
typedef struct {
    Bound low, high;
    Decimal step; // Zero for none.
    int64_t is_integer;
} NumberRange;

// Narrows the range from below (`side` is -1) or from above (1).
void range_add_bound(NumberRange *range, int side, Decimal value, bool is_exclusive);
// False if the common multiple does not fit.
bool range_add_step(NumberRange *range, Decimal step);
bool range_holds(const NumberRange *range, Decimal value);
const Automaton *automaton_of_range(Workspace *workspace, const NumberRange *range);
