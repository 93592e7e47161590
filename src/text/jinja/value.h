// The values that a template computes with. They behave as Python's do, and live in a Run's arena.
#pragma once

#include "text/jinja/strings.h"

typedef enum {
    VALUE_MISSING, // An argument that was not given, or a variable not yet set. Templates never see it.
    VALUE_UNDEFINED,
    VALUE_NONE,
    VALUE_BOOLEAN,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_STRING,
    VALUE_LIST, // From here to VALUE_GENERATOR, a value holds a List.
    VALUE_TUPLE,
    VALUE_RANGE,
    VALUE_KEYS,
    VALUE_VALUES,
    VALUE_ITEMS,
    VALUE_GENERATOR, // What `map` and `select` give: always true, without a length, and used up by reading.
    VALUE_DICT,
    VALUE_NAMESPACE,
    VALUE_LOOP,
    VALUE_MACRO,
    VALUE_FUNCTION,
} ValueKind;

typedef struct {
    ValueKind kind;
    union {
        int64_t integer; // Booleans too.
        double real;
        String *string; // For an undefined value, its name or NULL.
        struct List *list;
        struct Dict *dict; // Namespaces too.
        struct Loop *loop;
        struct Macro *macro;
        struct Function *function;
    };
} Value;

// Slices, reversals and ranges are views, and take constant time. A zeroed List is empty.
typedef struct List {
    Value *items; // NULL for a range, which counts from `first`.
    size_t count;
    int64_t first, stride;
    size_t spare; // Room after the items, which this list alone may fill.
} List;

typedef struct {
    Value key, value;
} Entry;

// Keeps the order of insertion. A zeroed Dict is empty.
typedef struct Dict {
    Entry *entries;
    size_t count, capacity;
    uint32_t *table; // Of twice the capacity, holding entry numbers from 1; NULL while the dict is small.
} Dict;

#define NONE ((Value){.kind = VALUE_NONE})
#define UNDEFINED ((Value){.kind = VALUE_UNDEFINED})
// For looking things up: it lasts only to the end of the block.
#define KEY(name) ((Value){VALUE_STRING, .string = &(String){.text = text_of(name)}})

static inline Value value_of_boolean(bool boolean) {
    return (Value){VALUE_BOOLEAN, .integer = boolean};
}

static inline Value value_of_integer(int64_t integer) {
    return (Value){VALUE_INTEGER, .integer = integer};
}

static inline Value value_of_real(double real) {
    return (Value){VALUE_REAL, .real = real};
}

static inline Value value_of_dict(Dict *dict) {
    return (Value){VALUE_DICT, .dict = dict};
}

Value value_of_string(Run *run, String string);
Value value_of_text(Run *run, Text text); // As the template's own. The bytes are not copied.
Value value_of_list(Run *run, ValueKind kind, List list);

// Strings point into the JSON, and count as the request's if `from_request`.
Value value_from_json(Run *run, struct json_object *json, bool from_request);
// The request's value that a text spells, or a missing one if it is not JSON.
Value value_parse_json(Run *run, Text text);

static inline bool value_is_whole(Value value) {
    return value.kind == VALUE_BOOLEAN || value.kind == VALUE_INTEGER;
}

static inline bool value_is_number(Value value) {
    return value_is_whole(value) || value.kind == VALUE_REAL;
}

static inline bool value_has_list(Value value) {
    return value.kind >= VALUE_LIST && value.kind <= VALUE_GENERATOR;
}

static inline bool value_can_be_key(Value value) {
    return value.kind != VALUE_LIST && value.kind != VALUE_KEYS && value.kind != VALUE_ITEMS &&
           value.kind != VALUE_DICT;
}

// For optional arguments, where none means the default.
static inline bool value_is_given(Value value) {
    return value.kind != VALUE_MISSING && value.kind != VALUE_NONE;
}

// The value, unless it is missing.
static inline Value value_or(Value value, Value otherwise) {
    return value.kind == VALUE_MISSING ? otherwise : value;
}

static inline bool value_is_text(Value value, const char *text) {
    return value.kind == VALUE_STRING && text_is(value.string->text, text);
}

const char *value_type_name(Value value);
// Fails with "expected WANTED, found ...", or with the name of an undefined value.
_Noreturn void value_refuse(Run *run, Value value, const char *wanted);
String *value_expect_string(Run *run, Value value);
int64_t value_expect_integer(Run *run, Value value);
double value_expect_real(Run *run, Value value);

bool value_is_true(Value value);
bool value_equal(Run *run, Value a, Value b);
size_t value_length(Run *run, Value value);
// What a loop over the value sees. This uses a generator up.
List value_items(Run *run, Value value);
// Gives a generator back those of its items that follow the first `read`.
void value_put_back(Value value, const List *items, size_t read);

static inline Value list_at(const List *list, size_t index) {
    int64_t offset = (int64_t)index * list->stride;
    return list->items ? list->items[offset] : value_of_integer(list->first + offset);
}

// `count` items, from the one at `start` onwards in steps of `step`.
List list_view(const List *list, size_t start, size_t count, int64_t step);
void list_append(Run *run, List *list, Value item);
// Takes over the room after `left`, so that growing a list piece by piece is linear.
List list_concatenate(Run *run, List *left, const List *right);

Value dict_get(Run *run, const Dict *dict, Value key); // Missing where the key is absent.
void dict_set(Run *run, Dict *dict, Value key, Value value);
void dict_set_named(Run *run, Dict *dict, const char *name, Value value); // The name is not copied.
void dict_update(Run *run, Dict *dict, const Dict *other);
List dict_view(Run *run, const Dict *dict, ValueKind kind); // VALUE_KEYS, VALUE_VALUES or VALUE_ITEMS.
