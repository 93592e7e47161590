// What Jinja's operators do with values.
#pragma once

#include "text/jinja/value.h"

typedef enum {
    OPERATOR_ADD,
    OPERATOR_SUBTRACT,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_FLOOR_DIVIDE,
    OPERATOR_REMAINDER,
    OPERATOR_POWER,
    OPERATOR_JOIN,
    OPERATOR_EQUAL,
    OPERATOR_UNEQUAL,
    OPERATOR_LESS,
    OPERATOR_AT_MOST,
    OPERATOR_GREATER,
    OPERATOR_AT_LEAST,
    OPERATOR_IN,
    OPERATOR_NOT_IN,
} Operator;

Value value_operate(Run *run, Operator operation, Value left, Value right);
bool value_compare(Run *run, Operator operation, Value left, Value right); // From OPERATOR_EQUAL on.
Value value_negate(Run *run, Value value);

// The items in the order of their keys. Equal ones keep their order, descending too.
List list_sorted(Run *run, const List *items, const List *keys, bool descending);

// `value.name` prefers a method to an item, and `value[key]` an item to a method.
Value value_attribute(Run *run, Value value, Value name);
Value value_item(Run *run, Value value, Value key);
Value value_slice(Run *run, Value value, Value start, Value stop, Value step);
