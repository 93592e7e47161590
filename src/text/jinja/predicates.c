// Jinja's tests: what follows `is`.
#include "base/sizes.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

#define BIT(kind) (1 << VALUE_##kind)

enum {
    NUMBERS = BIT(BOOLEAN) | BIT(INTEGER) | BIT(REAL),
    SEQUENCES = BIT(UNDEFINED) | BIT(STRING) | BIT(LIST) | BIT(TUPLE) | BIT(RANGE) | BIT(DICT),
    ITERABLES = SEQUENCES | BIT(KEYS) | BIT(VALUES) | BIT(ITEMS) | BIT(GENERATOR) | BIT(LOOP),
    CALLABLES = BIT(UNDEFINED) | BIT(LOOP) | BIT(MACRO) | BIT(FUNCTION),
    DEFINED = NUMBERS | ((ITERABLES | CALLABLES) & ~BIT(UNDEFINED)) | BIT(NONE) | BIT(NAMESPACE),
};

static Value is_of_kind(const Call *call) {
    return value_of_boolean(call->variant >> call->self.kind & 1);
}

static Value is_boolean(const Call *call) {
    return value_of_boolean(call->self.kind == VALUE_BOOLEAN && call->self.integer == call->variant);
}

static Value compares(const Call *call) {
    return value_of_boolean(value_compare(call->run, call->variant, call->self, call->values[0]));
}

static Value has_remainder(const Call *call) {
    Value divisor = value_or(call->values[0], value_of_integer(2));
    Value remainder = value_operate(call->run, OPERATOR_REMAINDER, call->self, divisor);
    return value_of_boolean(value_equal(call->run, remainder, value_of_integer(call->variant)));
}

static Value has_case(const Call *call) {
    return value_of_boolean(string_has_case(call->run, printed(call->run, call->self), call->variant));
}

static Value is_escaped(const Call *call) {
    return value_of_boolean(call->self.kind == VALUE_STRING && call->self.string->is_markup);
}

// Whether two equal numbers, strings or lists are one object is an accident of Python's.
static Value is_same(const Call *call) {
    Value a = call->self, b = call->values[0];
    if (a.kind != b.kind || !value_equal(call->run, a, b))
        return value_of_boolean(false);
    if (a.kind != VALUE_NONE && a.kind != VALUE_BOOLEAN)
        run_fail(call->run, "'sameas' is not supported for %s", value_type_name(a));
    return value_of_boolean(true);
}

static const Builtin tests[] = {
    {"!=", compares, "other", OPERATOR_UNEQUAL},
    {"<", compares, "other", OPERATOR_LESS},
    {"<=", compares, "other", OPERATOR_AT_MOST},
    {"==", compares, "other", OPERATOR_EQUAL},
    {">", compares, "other", OPERATOR_GREATER},
    {">=", compares, "other", OPERATOR_AT_LEAST},
    {"boolean", is_of_kind, "", BIT(BOOLEAN)},
    {"callable", is_of_kind, "", CALLABLES},
    {"defined", is_of_kind, "", DEFINED},
    {"divisibleby", has_remainder, "num", 0},
    {"eq", compares, "other", OPERATOR_EQUAL},
    {"equalto", compares, "other", OPERATOR_EQUAL},
    {"escaped", is_escaped, "", 0},
    {"even", has_remainder, "", 0},
    {"false", is_boolean, "", false},
    {"float", is_of_kind, "", BIT(REAL)},
    {"ge", compares, "other", OPERATOR_AT_LEAST},
    {"greaterthan", compares, "other", OPERATOR_GREATER},
    {"gt", compares, "other", OPERATOR_GREATER},
    {"in", compares, "seq", OPERATOR_IN},
    {"integer", is_of_kind, "", BIT(INTEGER)},
    {"iterable", is_of_kind, "", ITERABLES},
    {"le", compares, "other", OPERATOR_AT_MOST},
    {"lessthan", compares, "other", OPERATOR_LESS},
    {"lower", has_case, "", CASE_LOWER},
    {"lt", compares, "other", OPERATOR_LESS},
    {"mapping", is_of_kind, "", BIT(DICT)},
    {"ne", compares, "other", OPERATOR_UNEQUAL},
    {"none", is_of_kind, "", BIT(NONE)},
    {"number", is_of_kind, "", NUMBERS},
    {"odd", has_remainder, "", 1},
    {"sameas", is_same, "other", 0},
    {"sequence", is_of_kind, "", SEQUENCES},
    {"string", is_of_kind, "", BIT(STRING)},
    {"true", is_boolean, "", true},
    {"undefined", is_of_kind, "", BIT(UNDEFINED)},
    {"upper", has_case, "", CASE_UPPER},
};

const Builtin *builtin_test(Text name) {
    return builtin_find(tests, COUNT_OF(tests), name);
}
