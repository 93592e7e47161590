#include "text/jinja/value.h"

#include "base/mishap.h"
#include "files/json.h"

Value value_of_string(Run *run, String string) {
    String *copy = RUN_NEW(run, String, 1);
    *copy = string;
    if (!copy->text.data)
        copy->text.data = "";
    return (Value){VALUE_STRING, .string = copy};
}

Value value_of_text(Run *run, Text text) {
    return value_of_string(run, (String){.text = text});
}

Value value_of_list(Run *run, ValueKind kind, List list) {
    List *copy = RUN_NEW(run, List, 1);
    *copy = list;
    return (Value){kind, .list = copy};
}

static Value input_string(Run *run, Text text, bool from_request) {
    if (!is_valid_text(text))
        run_fail(run, "a string given to the template is not valid UTF-8");
    run_allow(run, text.length);
    return value_of_string(run, (String){.text = text, .from_request = from_request});
}

// Thousands of messages share a few keys. With one copy of each, looking an item up stays in the cache.
static Value request_key(Run *run, const char *spelling) {
    if (!run->keys)
        run->keys = RUN_NEW(run, Dict, 1);
    run_allow(run, strlen(spelling));
    Value key = dict_get(run, run->keys, KEY(spelling));
    if (key.kind == VALUE_MISSING) {
        key = input_string(run, text_of(spelling), true);
        dict_set(run, run->keys, key, key);
    }
    return key;
}

static Value input_dict(Run *run, json_object *json, bool from_request) {
    Dict *dict = RUN_NEW(run, Dict, 1);
    json_object_iter member;
    json_object_object_foreachC(json, member) {
        Value key = from_request ? request_key(run, member.key) : input_string(run, text_of(member.key), false);
        dict_set(run, dict, key, value_from_json(run, member.val, from_request));
    }
    return value_of_dict(dict);
}

Value value_from_json(Run *run, json_object *json, bool from_request) {
    if (json_object_is_type(json, json_type_string))
        return input_string(run, json_text(json), from_request);
    run_allow(run, 0);
    switch (json_object_get_type(json)) {
    case json_type_boolean:
        return value_of_boolean(json_object_get_boolean(json));
    case json_type_int:
        // json-c clamps what does not fit.
        if (json_object_get_uint64(json) > INT64_MAX || json_object_get_int64(json) == INT64_MIN)
            run_fail(run, "an integer in the request does not fit in 64 bits");
        return value_of_integer(json_object_get_int64(json));
    case json_type_double:
        return value_of_real(json_object_get_double(json));
    case json_type_object:
        return input_dict(run, json, from_request);
    case json_type_array: {
        List list = {0};
        for (size_t i = 0; i < json_object_array_length(json); i++)
            list_append(run, &list, value_from_json(run, json_object_array_get_idx(json, i), from_request));
        return value_of_list(run, VALUE_LIST, list);
    }
    default:
        return NONE;
    }
}

Value value_parse_json(Run *run, Text text) {
    Error fault = {0};
    json_object *json = json_parse(text, &fault);
    if (is_mishap(&fault))
        run_fail(run, "%s", fault.message);
    if (!json)
        return (Value){0};
    if (!run->documents)
        run->documents = json_object_new_array();
    if (!run->documents || json_object_array_add(run->documents, json)) {
        json_object_put(json);
        run_fail(run, "out of memory");
    }
    return value_from_json(run, json, true);
}

const char *value_type_name(Value value) {
    static const char *const names[] = {[VALUE_MISSING] = "nothing",
                                        [VALUE_UNDEFINED] = "an undefined value",
                                        [VALUE_NONE] = "none",
                                        [VALUE_BOOLEAN] = "a boolean",
                                        [VALUE_INTEGER] = "an integer",
                                        [VALUE_REAL] = "a float",
                                        [VALUE_STRING] = "a string",
                                        [VALUE_LIST] = "a list",
                                        [VALUE_TUPLE] = "a tuple",
                                        [VALUE_RANGE] = "a range",
                                        [VALUE_KEYS] = "a dict's keys",
                                        [VALUE_VALUES] = "a dict's values",
                                        [VALUE_ITEMS] = "a dict's items",
                                        [VALUE_GENERATOR] = "a generator",
                                        [VALUE_DICT] = "a dict",
                                        [VALUE_NAMESPACE] = "a namespace",
                                        [VALUE_LOOP] = "a loop",
                                        [VALUE_MACRO] = "a macro",
                                        [VALUE_FUNCTION] = "a function"};
    return names[value.kind];
}

void value_refuse(Run *run, Value value, const char *wanted) {
    if (value.kind == VALUE_UNDEFINED && value.string)
        run_fail(run, "'%.*s' is undefined", TEXT_ARGUMENTS(value.string->text));
    run_fail(run, "expected %s, found %s", wanted, value_type_name(value));
}

String *value_expect_string(Run *run, Value value) {
    if (value.kind != VALUE_STRING)
        value_refuse(run, value, "a string");
    return value.string;
}

int64_t value_expect_integer(Run *run, Value value) {
    if (!value_is_whole(value))
        value_refuse(run, value, "an integer");
    return value.integer;
}

double value_expect_real(Run *run, Value value) {
    if (!value_is_number(value))
        value_refuse(run, value, "a number");
    return value.kind == VALUE_REAL ? value.real : (double)value.integer;
}

bool value_is_true(Value value) {
    if (value_is_whole(value))
        return value.integer != 0;
    if (value_has_list(value))
        return value.kind == VALUE_GENERATOR || value.list->count;
    switch (value.kind) {
    case VALUE_REAL:
        return value.real != 0;
    case VALUE_STRING:
        return value.string->text.length;
    case VALUE_DICT:
        return value.dict->count;
    default:
        return value.kind > VALUE_NONE;
    }
}

static bool lists_equal(Run *run, const List *a, const List *b) {
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++)
        equal = value_equal(run, list_at(a, i), list_at(b, i));
    return equal;
}

static bool dicts_equal(Run *run, const Dict *a, const Dict *b) {
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && a != b && i < a->count; i++)
        equal = value_equal(run, a->entries[i].value, dict_get(run, b, a->entries[i].key));
    return equal;
}

static bool numbers_equal(Value a, Value b) {
    if (a.kind == VALUE_REAL && b.kind == VALUE_REAL)
        return a.real == b.real;
    if (a.kind == VALUE_REAL)
        return numbers_equal(b, a);
    if (b.kind == VALUE_REAL)
        return (double)a.integer == b.real && b.real < 0x1p63 && a.integer == (int64_t)b.real;
    return a.integer == b.integer;
}

static bool same_kind_equal(Run *run, Value a, Value b) {
    switch (a.kind) {
    case VALUE_LIST:
    case VALUE_TUPLE:
    case VALUE_RANGE:
        return lists_equal(run, a.list, b.list);
    case VALUE_DICT:
        return dicts_equal(run, a.dict, b.dict);
    case VALUE_KEYS:
    case VALUE_ITEMS:
    case VALUE_FUNCTION:
        run_fail(run, "comparing %s is not supported", value_type_name(a));
    default:
        return a.kind <= VALUE_NONE || a.list == b.list; // The others equal only themselves.
    }
}

bool value_equal(Run *run, Value a, Value b) {
    if (a.kind == VALUE_STRING && b.kind == VALUE_STRING) {
        run_charge_bytes(run, a.string->text.length == b.string->text.length ? a.string->text.length : 0);
        return text_equal(a.string->text, b.string->text);
    }
    run_enter(run);
    bool equal =
        value_is_number(a) && value_is_number(b) ? numbers_equal(a, b) : a.kind == b.kind && same_kind_equal(run, a, b);
    run_leave(run);
    return equal;
}

size_t value_length(Run *run, Value value) {
    if (value.kind == VALUE_STRING)
        return string_length(run, value.string);
    if (value.kind == VALUE_DICT)
        return value.dict->count;
    if (value_has_list(value) && value.kind != VALUE_GENERATOR)
        return value.list->count;
    if (value.kind != VALUE_UNDEFINED)
        value_refuse(run, value, "something with a length");
    return 0;
}

static List characters_of(Run *run, const String *string) {
    List list = {0};
    for (size_t end = 0; end < string->text.length;) {
        size_t start = end;
        next_point(string->text, &end);
        String character = string_part(string, start, end);
        character.is_markup = false;
        list_append(run, &list, value_of_string(run, character));
    }
    return list;
}

List value_items(Run *run, Value value) {
    if (value.kind == VALUE_STRING)
        return characters_of(run, value.string);
    if (value.kind == VALUE_DICT)
        return dict_view(run, value.dict, VALUE_KEYS);
    if (value.kind == VALUE_UNDEFINED)
        return (List){0};
    if (!value_has_list(value))
        value_refuse(run, value, "something to loop over");
    List items = list_view(value.list, 0, value.list->count, 1);
    if (value.kind == VALUE_GENERATOR)
        *value.list = (List){0};
    return items;
}

void value_put_back(Value value, const List *items, size_t read) {
    if (value.kind == VALUE_GENERATOR)
        *value.list = list_view(items, read, items->count - read, 1);
}
