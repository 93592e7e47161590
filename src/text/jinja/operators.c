#include "text/jinja/operators.h"

#include <float.h>
#include <math.h>

#include "text/jinja/print.h"

static bool integer_power(int64_t base, int64_t exponent, int64_t *result) {
    for (*result = 1; exponent; exponent >>= 1) {
        if ((exponent & 1 && __builtin_mul_overflow(*result, base, result)) ||
            (exponent > 1 && __builtin_mul_overflow(base, base, &base)))
            return false;
    }
    return true;
}

// False on overflow.
static bool operate_on_integers(Operator operation, int64_t a, int64_t b, int64_t *result) {
    switch (operation) {
    case OPERATOR_ADD:
        return !__builtin_add_overflow(a, b, result);
    case OPERATOR_SUBTRACT:
        return !__builtin_sub_overflow(a, b, result);
    case OPERATOR_MULTIPLY:
        return !__builtin_mul_overflow(a, b, result);
    case OPERATOR_POWER:
        return integer_power(a, b, result);
    default:
        if (a == INT64_MIN && b == -1)
            return false;
        bool rounds_up = a % b && (a < 0) != (b < 0);
        *result = operation == OPERATOR_REMAINDER ? a % b + (rounds_up ? b : 0) : a / b - rounds_up;
        return true;
    }
}

static double operate_on_reals(Run *run, Operator operation, double a, double b) {
    switch (operation) {
    case OPERATOR_ADD:
        return a + b;
    case OPERATOR_SUBTRACT:
        return a - b;
    case OPERATOR_MULTIPLY:
        return a * b;
    case OPERATOR_DIVIDE:
        return a / b;
    case OPERATOR_POWER:
        if (!isfinite(pow(a, b)))
            run_fail(run, "a power is not a finite real number");
        return pow(a, b);
    default: {
        // It takes a turn of a loop for each power of two between them.
        run_charge(run, (size_t)fmin(fmax(logb(a) - logb(b), 0), 2 * DBL_MAX_EXP));
        double rest = fmod(a, b);
        bool rounds_up = rest != 0 && (rest < 0) != (b < 0);
        if (operation == OPERATOR_REMAINDER)
            return copysign(rounds_up ? rest + b : rest, b);
        return copysign(round((a - rest) / b - rounds_up), a / b);
    }
    }
}

static Value operate_on_numbers(Run *run, Operator operation, Value left, Value right) {
    double a = value_expect_real(run, left), b = value_expect_real(run, right);
    if (b == 0 && operation >= OPERATOR_DIVIDE && operation <= OPERATOR_REMAINDER)
        run_fail(run, "division by zero");
    if (left.kind == VALUE_REAL || right.kind == VALUE_REAL || operation == OPERATOR_DIVIDE ||
        (operation == OPERATOR_POWER && b < 0))
        return value_of_real(operate_on_reals(run, operation, a, b));
    int64_t result;
    if (!operate_on_integers(operation, left.integer, right.integer, &result))
        run_fail(run, "integers beyond 64 bits are not supported");
    return value_of_integer(result);
}

Value value_negate(Run *run, Value value) {
    return operate_on_numbers(run, OPERATOR_MULTIPLY, value, value_of_integer(-1));
}

static bool can_repeat(Value value) {
    return value.kind == VALUE_STRING || value.kind == VALUE_LIST || value.kind == VALUE_TUPLE;
}

static Value concatenate(Run *run, Value left, Value right) {
    if (right.kind != left.kind)
        value_refuse(run, right, value_type_name(left));
    if (left.kind != VALUE_STRING)
        return value_of_list(run, left.kind, list_concatenate(run, left.list, right.list));
    if (!left.string->is_markup && !right.string->is_markup)
        return value_of_string(run, string_concatenate(run, left.string, right.string));
    String out = {.is_markup = true};
    string_append_html(run, &out, left.string);
    string_append_html(run, &out, right.string);
    return value_of_string(run, out);
}

static Value repeat(Run *run, Value value, int64_t times) {
    if (value.kind == VALUE_STRING) {
        String out = {.is_markup = value.string->is_markup};
        while (value.string->text.length && times-- > 0)
            string_append(run, &out, value.string);
        return value_of_string(run, out);
    }
    List out = {0};
    while (value.list->count && times-- > 0)
        out = list_concatenate(run, &out, value.list);
    return value_of_list(run, value.kind, out);
}

Value value_operate(Run *run, Operator operation, Value left, Value right) {
    if (operation == OPERATOR_JOIN) {
        String *start = printed(run, left);
        return value_of_string(run, string_concatenate(run, start, printed(run, right)));
    }
    if (operation == OPERATOR_ADD && can_repeat(left))
        return concatenate(run, left, right);
    if (operation == OPERATOR_MULTIPLY && can_repeat(left))
        return repeat(run, left, value_expect_integer(run, right));
    if (operation == OPERATOR_MULTIPLY && can_repeat(right))
        return repeat(run, right, value_expect_integer(run, left));
    if (operation == OPERATOR_REMAINDER && left.kind == VALUE_STRING)
        return format_percent(run, left.string, right);
    return operate_on_numbers(run, operation, left, right);
}

// Negative, zero or positive; NaN where a number is.
static double order_of(Run *run, Value a, Value b) {
    if (value_is_whole(a) && value_is_whole(b))
        return (a.integer > b.integer) - (a.integer < b.integer);
    if (!can_repeat(a)) {
        double left = value_expect_real(run, a), right = value_expect_real(run, b);
        return left == right ? 0 : left - right;
    }
    if (a.kind != b.kind)
        value_refuse(run, b, value_type_name(a));
    if (a.kind == VALUE_STRING) {
        Text left = a.string->text, right = b.string->text;
        size_t shared = left.length < right.length ? left.length : right.length;
        run_charge_bytes(run, shared);
        int order = memcmp(left.data, right.data, shared);
        return order ? order : (double)left.length - (double)right.length;
    }
    for (size_t i = 0; i < a.list->count && i < b.list->count; i++) {
        if (!value_equal(run, list_at(a.list, i), list_at(b.list, i))) {
            run_enter(run);
            double order = order_of(run, list_at(a.list, i), list_at(b.list, i));
            run_leave(run);
            return order;
        }
    }
    return (double)a.list->count - (double)b.list->count;
}

static bool contains(Run *run, Value container, Value item) {
    if (container.kind == VALUE_STRING)
        return string_find(run, container.string->text, value_expect_string(run, item)->text, 0) >= 0;
    if (container.kind == VALUE_DICT)
        return dict_get(run, container.dict, item).kind != VALUE_MISSING;
    List items = value_items(run, container);
    for (size_t i = 0; i < items.count; i++) {
        if (value_equal(run, list_at(&items, i), item)) {
            value_put_back(container, &items, i + 1);
            return true;
        }
    }
    return false;
}

bool value_compare(Run *run, Operator operation, Value left, Value right) {
    switch (operation) {
    case OPERATOR_EQUAL:
    case OPERATOR_UNEQUAL:
        return value_equal(run, left, right) == (operation == OPERATOR_EQUAL);
    case OPERATOR_LESS:
        return order_of(run, left, right) < 0;
    case OPERATOR_AT_MOST:
        return order_of(run, left, right) <= 0;
    case OPERATOR_GREATER:
        return order_of(run, left, right) > 0;
    case OPERATOR_AT_LEAST:
        return order_of(run, left, right) >= 0;
    default:
        return contains(run, right, left) == (operation == OPERATOR_IN);
    }
}

// qsort is not stable, and an error could not jump out of it.
static void merge_sort(Run *run, Entry *entries, Entry *scratch, size_t count, Operator precedes) {
    if (count < 2)
        return;
    size_t half = count / 2, left = 0, right = half;
    merge_sort(run, entries, scratch, half, precedes);
    merge_sort(run, entries + half, scratch, count - half, precedes);
    run_charge(run, count);
    memcpy(scratch, entries, half * sizeof *entries);
    for (size_t at = 0; left < half; at++) {
        bool takes_right = right < count && value_compare(run, precedes, entries[right].key, scratch[left].key);
        entries[at] = takes_right ? entries[right++] : scratch[left++];
    }
}

List list_sorted(Run *run, const List *items, const List *keys, bool descending) {
    Entry *entries = RUN_NEW(run, Entry, 2 * items->count);
    for (size_t i = 0; i < items->count; i++)
        entries[i] = (Entry){list_at(keys, i), list_at(items, i)};
    merge_sort(run, entries, entries + items->count, items->count, descending ? OPERATOR_GREATER : OPERATOR_LESS);
    List sorted = {0};
    for (size_t i = 0; i < items->count; i++)
        list_append(run, &sorted, entries[i].value);
    return sorted;
}
