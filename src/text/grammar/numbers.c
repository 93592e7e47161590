#include "text/grammar/numbers.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"

enum { MAX_EXPONENT = 350, MAX_MODULUS = 2000, FREE_DIGITS = 19, FREE_DIGITS_WITH_STEP = 12, FRACTION_DIGITS = 20 };

static bool append_digit(uint64_t *digits, int digit) {
    return !__builtin_mul_overflow(*digits, 10, digits) && !__builtin_add_overflow(*digits, digit, digits);
}

// Any other character counts as the point, which printf spells by locale.
bool decimal_parse(const char *text, Decimal *out) {
    Decimal value = {.sign = *text == '-' ? -1 : 1};
    int64_t zeros = 0, exponent = 0;
    bool is_fraction = false;
    for (text += *text == '-'; *text && *text != 'e' && *text != 'E'; text++) {
        is_fraction |= !isdigit((uint8_t)*text);
        if (!isdigit((uint8_t)*text))
            continue;
        exponent -= is_fraction;
        for (zeros++; *text != '0' && zeros > 0; zeros--)
            if (!append_digit(&value.digits, zeros == 1 ? *text - '0' : 0))
                return false;
    }
    exponent += zeros + (*text ? larger(INT32_MIN, smaller(INT32_MAX, strtoll(text + 1, NULL, 10))) : 0);
    value.exponent = (int32_t)exponent;
    *out = value.digits ? value : (Decimal){0};
    return !value.digits || llabs(exponent) <= MAX_EXPONENT;
}

// The digit that counts 10^power.
static int digit_at(Decimal value, int32_t power) {
    for (int32_t at = value.exponent; at < power && value.digits; at++)
        value.digits /= 10;
    return power < value.exponent ? 0 : (int)(value.digits % 10);
}

static int32_t highest_power(Decimal value) {
    while (value.digits /= 10)
        value.exponent++;
    return value.exponent;
}

static int order_of(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

int decimal_compare(Decimal a, Decimal b) {
    if (a.sign != b.sign)
        return order_of(a.sign, b.sign);
    int order = order_of(highest_power(a), highest_power(b));
    for (int32_t power = highest_power(a); order == 0 && power >= smaller(a.exponent, b.exponent); power--)
        order = order_of(digit_at(a, power), digit_at(b, power));
    return order * a.sign;
}

// `order` is how a value compares with the bound.
static bool is_within(const Bound *bound, int side, int order) {
    return !bound->is_set || order == -side || (order == 0 && !bound->is_exclusive);
}

void range_add_bound(NumberRange *range, int side, Decimal value, bool is_exclusive) {
    Bound *bound = side < 0 ? &range->low : &range->high;
    if (is_within(bound, side, decimal_compare(value, bound->value)))
        *bound = (Bound){value, true, is_exclusive};
}

static bool scale_down_to(Decimal *value, int32_t exponent) {
    for (; value->exponent > exponent; value->exponent--)
        if (!append_digit(&value->digits, 0))
            return false;
    return true;
}

static uint64_t common_divisor(uint64_t a, uint64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

bool range_add_step(NumberRange *range, Decimal step) {
    Decimal old = range->step.digits ? range->step : step;
    if (!scale_down_to(&old, step.exponent) || !scale_down_to(&step, old.exponent) ||
        __builtin_mul_overflow(step.digits / common_divisor(step.digits, old.digits), old.digits, &step.digits))
        return false;
    for (; step.digits % 10 == 0; step.digits /= 10)
        step.exponent++;
    range->step = step;
    return true;
}

static bool is_multiple(Decimal value, Decimal step) {
    unsigned __int128 remainder = value.digits % step.digits;
    for (int32_t power = step.exponent; power < value.exponent; power++)
        remainder = remainder * 10 % step.digits;
    return !value.digits || (value.exponent >= step.exponent && remainder == 0);
}

bool range_holds(const NumberRange *range, Decimal value) {
    return is_within(&range->low, -1, decimal_compare(value, range->low.value)) &&
           is_within(&range->high, 1, decimal_compare(value, range->high.value)) &&
           (!range->is_integer || value.exponent >= 0) && (!range->step.digits || is_multiple(value, range->step));
}

typedef enum { AT_START, IN_WHOLE, AFTER_ZERO, IN_FRACTION, AT_EXPONENT, IN_EXPONENT } Part;

// A number's start. `orders` say how its digits compare with those of the least and the greatest magnitude.
typedef struct {
    int16_t part, is_negative, count, orders[2], remainder;
} Spelling;

typedef struct {
    Bound magnitudes[2][2]; // The least and the greatest, of positive and of negative numbers.
    bool has_sign[2], has_exponent;
    int32_t whole_digits, fraction_digits;
    int32_t modulus; // If above 1, it divides the number times 10^fraction_digits.
} Speller;

static int32_t whole_length(Decimal value) {
    return larger(highest_power(value) + 1, 1);
}

static Spelling add_digit(const Speller *speller, Spelling at, int digit) {
    at.count++;
    at.remainder = (at.remainder * 10 + digit) % speller->modulus;
    for (int i = 0; i < 2; i++) {
        const Bound *bound = &speller->magnitudes[at.is_negative][i];
        int32_t power = at.part == IN_FRACTION ? -at.count : whole_length(bound->value) - at.count;
        if (bound->is_set && at.part != IN_FRACTION && power < 0)
            at.orders[i] = 1;
        else if (bound->is_set && at.orders[i] == 0)
            at.orders[i] = order_of(digit, digit_at(bound->value, power));
    }
    return at;
}

static Spelling end_whole(const Speller *speller, Spelling at) {
    for (int i = 0; i < 2; i++)
        if (at.count < whole_length(speller->magnitudes[at.is_negative][i].value))
            at.orders[i] = -1;
    at.part = IN_FRACTION;
    at.count = 0;
    return at;
}

static bool is_in_range(const Speller *speller, Spelling at) {
    at = at.part == IN_FRACTION ? at : end_whole(speller, at);
    for (int i = 0; i < 2; i++) {
        const Bound *bound = &speller->magnitudes[at.is_negative][i];
        bool has_more_digits = bound->value.exponent < -at.count;
        if (!is_within(bound, 2 * i - 1, at.orders[i] == 0 && has_more_digits ? -1 : at.orders[i]))
            return false;
    }
    for (; at.remainder && at.count < speller->fraction_digits; at.count++)
        at.remainder = at.remainder * 10 % speller->modulus;
    return at.remainder == 0;
}

static void spell(Explorer *explorer, int character, Spelling next) {
    explore_edge(explorer, character, character, BYTES_OF(next));
}

// An exponent follows only a number that is in range, and only in a direction in which nothing bounds it.
static bool expand_exponent(Explorer *explorer, const Speller *speller, Spelling at) {
    bool may_shrink = !speller->magnitudes[at.is_negative][0].value.digits;
    bool may_grow = !speller->magnitudes[at.is_negative][1].is_set;
    if (at.part == AT_EXPONENT && may_grow)
        spell(explorer, '+', (Spelling){.part = IN_EXPONENT});
    if (at.part == AT_EXPONENT && may_shrink)
        spell(explorer, '-', (Spelling){.part = IN_EXPONENT});
    Spelling next = {IN_EXPONENT, .count = at.count + 1};
    if (at.part == AT_EXPONENT ? may_grow : at.count < 2)
        explore_edge(explorer, '0', '9', BYTES_OF(next));
    return at.count > 0;
}

static bool expand_spelling(Explorer *explorer, Text state, void *context) {
    const Speller *speller = context;
    Spelling at = *(const Spelling *)(const void *)state.data;
    if (at.part >= AT_EXPONENT)
        return expand_exponent(explorer, speller, at);
    if (at.part == AT_START && !at.is_negative)
        spell(explorer, '-', (Spelling){.is_negative = true});
    if (!speller->has_sign[at.is_negative])
        return false;
    if ((at.part == IN_WHOLE || at.part == AFTER_ZERO) && speller->fraction_digits)
        spell(explorer, '.', end_whole(speller, at));
    int32_t most = at.part == IN_FRACTION ? speller->fraction_digits : speller->whole_digits;
    for (int digit = 0; digit <= 9 && at.part != AFTER_ZERO && at.count < most; digit++) {
        Spelling next = add_digit(speller, at, digit);
        next.part = at.part != AT_START ? at.part : digit ? IN_WHOLE : AFTER_ZERO;
        spell(explorer, '0' + digit, next);
    }
    bool may_end = at.count > 0 && is_in_range(speller, at);
    for (const char *letter = "Ee"; may_end && speller->has_exponent && *letter; letter++)
        spell(explorer, *letter, (Spelling){AT_EXPONENT, .is_negative = at.is_negative});
    return may_end;
}

// Readers round to a double, which could land on an exclusive bound. So its neighbour becomes an inclusive one.
static Bound clear_of_rounding(Bound bound, int side) {
    if (!bound.is_exclusive || !bound.value.digits)
        return bound;
    char text[64];
    snprintf(text, sizeof text, "%" PRIu64 "e%d", bound.value.digits, bound.value.exponent);
    snprintf(text, sizeof text, "%.16e", nextafter(bound.value.sign * strtod(text, NULL), -side * (double)INFINITY));
    bound.is_exclusive = !decimal_parse(text, &bound.value);
    return bound;
}

static Bound negated(Bound bound) {
    bound.value.sign = -bound.value.sign;
    return bound;
}

static void set_magnitudes(Speller *speller, bool is_negative, Bound least, Bound greatest) {
    NumberRange range = {.low = least};
    range_add_bound(&range, -1, (Decimal){0}, is_negative);
    speller->magnitudes[is_negative][0] = range.low;
    speller->magnitudes[is_negative][1] = greatest;
    speller->has_sign[is_negative] = greatest.value.sign >= 0;
}

const Automaton *automaton_of_range(Workspace *workspace, const NumberRange *range) {
    NumberRange exact = *range;
    bool fits = !range->is_integer || range_add_step(&exact, (Decimal){1, 0, 1});
    Decimal step = exact.step;
    if (!fits || !scale_down_to(&step, 0) || step.digits > MAX_MODULUS) {
        error_set(&workspace->error, "\"multipleOf\" is supported up to %d, read without its point", MAX_MODULUS);
        return NULL;
    }
    Bound low = step.digits ? range->low : clear_of_rounding(range->low, -1);
    Bound high = step.digits ? range->high : clear_of_rounding(range->high, 1);
    Speller speller = {.has_exponent = !step.digits, .modulus = larger((int64_t)step.digits, 1)};
    set_magnitudes(&speller, false, low, high);
    set_magnitudes(&speller, true, negated(high), negated(low));
    // Numbers have a last digit, so that a model cannot run on.
    int32_t longest = larger(whole_length(low.value), whole_length(high.value));
    int32_t free_digits = larger(longest + 4, step.digits > 100 ? FREE_DIGITS_WITH_STEP : FREE_DIGITS);
    speller.whole_digits = low.is_set && high.is_set ? longest : free_digits;
    int32_t finest = -smaller(low.value.exponent, high.value.exponent);
    speller.fraction_digits = step.digits ? -step.exponent : larger(finest + 1, FRACTION_DIGITS);
    Spelling start = {0};
    return explore(workspace, BYTES_OF(start), expand_spelling, &speller);
}
