#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "private/json_checked.h"
#include "text/grammar/formats.h"
#include "text/grammar/schema.h"

// json-c clamps integers past 64 bits, so one at either end may have been any beyond it. That is harmless only in a
// bound on that `side`.
static Decimal read_number(Compiler *compiler, json_object *number, const char *name, int side) {
    Decimal value = {0};
    bool is_clamped = json_is(number, json_type_int) && ((side <= 0 && json_object_get_uint64(number) == UINT64_MAX) ||
                                                         (side >= 0 && json_object_get_int64(number) == INT64_MIN));
    if (grammar_failed(compiler->grammar))
        return value;
    const char *text = print_json_checked(number, JSON_C_TO_STRING_PLAIN);
    if (!text)
        refuse_schema(compiler, "out of memory");
    else if (spend(compiler->workspace, 8 + (int64_t)strlen(text) / 4) &&
             (is_clamped || !isfinite(json_object_get_double(number)) || !decimal_parse(text, &value)))
        refuse_schema(compiler, "a number in \"%s\" has more than 19 digits, or is out of range", name);
    return value;
}

Decimal read_constant(Compiler *compiler, json_object *number) {
    return read_number(compiler, number, "enum\" or \"const", 0);
}

static void gather_bound(Compiler *compiler, const Term *term, int side, NumberRange *range) {
    const char *names[] = {side < 0 ? "minimum" : "maximum", side < 0 ? "exclusiveMinimum" : "exclusiveMaximum"};
    json_object *flag = keyword_of(term, names[1]);
    bool is_broken = term->kind == TERM_BROKEN;
    side = is_broken ? -side : side;
    for (int i = 0; i < 2 && term->kind <= TERM_BROKEN; i++) {
        json_object *bound = json_member(term->json, names[i]);
        bool is_exclusive = i == 1 || json_is_true(flag);
        if (json_is_number(bound))
            range_add_bound(range, side, read_number(compiler, bound, names[i], side), is_exclusive != is_broken);
    }
}

static NumberRange gather_range(Compiler *compiler, const Subject *subject) {
    NumberRange range = {.is_integer = !(subject->types & TYPE_FRACTION)};
    each_term (term, subject->terms) {
        gather_bound(compiler, term, -1, &range);
        gather_bound(compiler, term, 1, &range);
        json_object *step = keyword_of(term, "multipleOf");
        Decimal value = step ? read_number(compiler, step, "multipleOf", 0) : (Decimal){0};
        if (value.digits && !range_add_step(&range, value))
            refuse_schema(compiler, "the values of \"multipleOf\" have no common multiple that fits 64 bits");
        const ValueFormat *format = value_format_named(json_text(keyword_of(term, "format")));
        if (format && format->above_zero && !compiler->is_probing) {
            range_add_bound(&range, -1, (Decimal){format->below_zero, 0, format->below_zero ? -1 : 0}, false);
            range_add_bound(&range, 1, (Decimal){format->above_zero, 0, 1}, false);
        }
    }
    return range;
}

// Equal numbers are spelled alike, and whole ones without a point.
static Rule spell_number(Compiler *compiler, Decimal value) {
    static const char zeros[] = "00000000000000000000";
    char digits[24], text[80];
    const char *sign = value.sign < 0 ? "-" : "";
    int whole = snprintf(digits, sizeof digits, "%" PRIu64, value.digits) + value.exponent;
    if (whole > 20 || whole < -6)
        snprintf(text, sizeof text, "%s%se%d", sign, digits, value.exponent);
    else if (value.exponent >= 0)
        snprintf(text, sizeof text, "%s%s%.*s", sign, digits, value.exponent, zeros);
    else if (whole > 0)
        snprintf(text, sizeof text, "%s%.*s.%s", sign, whole, digits, digits + whole);
    else
        snprintf(text, sizeof text, "%s0.%.*s%s", sign, -whole, zeros, digits);
    return grammar_text(compiler->grammar, text_of(text));
}

static const Automaton *numbers_in(Compiler *compiler, NumberRange range) {
    Interner *ranges = &compiler->grammar->ranges;
    int32_t id = intern(ranges, &range, sizeof range, &compiler->workspace->error);
    if (id >= 0 && !interned(ranges, id)->value)
        interned(ranges, id)->value = automaton_of_range(compiler->workspace, &range);
    return id < 0 ? NULL : interned(ranges, id)->value;
}

// Only numbers that a double tells apart can be kept from equalling another.
static const Automaton *without_numbers(Compiler *compiler, const Automaton *numbers, const Automaton *unwanted) {
    const Automaton *exact = grammar_pattern(compiler->grammar, text_of("^-?(?=.{1,15}$)[\\d.]+$"));
    numbers = automaton_both(compiler->workspace, numbers, exact);
    return automaton_both(compiler->workspace, numbers, automaton_complement(compiler->workspace, unwanted));
}

Rule compile_number(Compiler *compiler, const Subject *subject, const Buffer *excluded) {
    NumberRange range = gather_range(compiler, subject);
    if (subject->is_constant) {
        Decimal value = read_constant(compiler, subject->constant);
        return range_holds(&range, value) ? spell_number(compiler, value) : RULE_NEVER;
    }
    const Automaton *numbers = numbers_in(compiler, range);
    if (!(subject->types & TYPE_INTEGER) && !compiler->is_probing)
        numbers = without_numbers(compiler, numbers, grammar_pattern(compiler->grammar, text_of("^-?\\d+(\\.0+)?$")));
    each_excluded (value, excluded) {
        if (!json_is_number(*value) || compiler->is_probing)
            continue;
        Bound bound = {read_constant(compiler, *value), .is_set = true};
        numbers = without_numbers(compiler, numbers, numbers_in(compiler, (NumberRange){bound, .high = bound}));
    }
    return grammar_characters(compiler->grammar, numbers, 0, GRAMMAR_UNBOUNDED, false);
}
