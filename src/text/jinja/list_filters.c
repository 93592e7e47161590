// Filters on lists and dicts.
#include "base/sizes.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

enum { KEEPS_MATCHES = 1, BY_ATTRIBUTE = 2, MOST_INDEX_DIGITS = 18 };

// A step of a path such as "function.arguments.0": an index if it is all digits.
static Value path_key(Run *run, String step) {
    int64_t index = 0;
    size_t at = 0;
    for (; at < step.text.length && at < MOST_INDEX_DIGITS && step.text.data[at] >= '0' && step.text.data[at] <= '9';
         at++)
        index = index * 10 + (step.text.data[at] - '0');
    return at && at == step.text.length ? value_of_integer(index) : value_of_string(run, step);
}

static List path_of(Run *run, Value attribute) {
    List path = {0};
    if (attribute.kind != VALUE_STRING) {
        if (value_is_given(attribute))
            list_append(run, &path, attribute);
        return path;
    }
    Text text = attribute.string->text;
    for (size_t start = 0, end; start <= text.length; start = end + 1) {
        ptrdiff_t dot = string_find(run, text, text_of("."), start);
        end = dot < 0 ? text.length : (size_t)dot;
        list_append(run, &path, path_key(run, string_part(attribute.string, start, end)));
    }
    return path;
}

static Value follow(Run *run, Value item, const List *path, Value fallback) {
    run_charge(run, path->count);
    for (size_t i = 0; i < path->count; i++) {
        item = value_item(run, item, list_at(path, i));
        if (item.kind == VALUE_UNDEFINED && value_is_given(fallback))
            item = fallback;
    }
    return item;
}

// Each item's attribute, or the item itself where none is named.
static List keys_of(Run *run, const List *items, Value attribute, bool keeps_case) {
    List path = path_of(run, attribute), keys = {0};
    for (size_t i = 0; i < items->count; i++) {
        Value key = follow(run, list_at(items, i), &path, NONE);
        if (key.kind == VALUE_STRING && !keeps_case)
            key = value_of_string(run, string_change_case(run, key.string, CASE_LOWER));
        list_append(run, &keys, key);
    }
    return keys;
}

static Value to_list(const Call *call) {
    return value_of_list(call->run, VALUE_LIST, value_items(call->run, call->self));
}

static Value first(const Call *call) {
    List items = value_items(call->run, call->self);
    if (!items.count)
        return UNDEFINED;
    value_put_back(call->self, &items, 1);
    return list_at(&items, 0);
}

static Value last(const Call *call) {
    if (call->self.kind == VALUE_GENERATOR)
        value_refuse(call->run, call->self, "a list");
    if (call->self.kind == VALUE_STRING)
        return value_item(call->run, call->self, value_of_integer(-1));
    List items = value_items(call->run, call->self);
    return items.count ? list_at(&items, items.count - 1) : UNDEFINED;
}

static Value reverse(const Call *call) {
    if (call->self.kind == VALUE_STRING)
        return value_slice(call->run, call->self, NONE, NONE, value_of_integer(-1));
    List items = value_items(call->run, call->self);
    ValueKind kind = call->self.kind == VALUE_GENERATOR ? VALUE_LIST : VALUE_GENERATOR;
    return value_of_list(call->run, kind, list_view(&items, items.count - 1, items.count, -1));
}

static Value join(const Call *call) {
    Run *run = call->run;
    List items = value_items(run, call->self), parts = keys_of(run, &items, call->values[1], true);
    return string_join(run, printed(run, value_or(call->values[0], UNDEFINED)), &parts);
}

static Value sum(const Call *call) {
    List items = value_items(call->run, call->self), terms = keys_of(call->run, &items, call->values[0], true);
    Value total = value_or(call->values[1], value_of_integer(0));
    for (size_t i = 0; i < terms.count; i++)
        total = value_operate(call->run, OPERATOR_ADD, total, list_at(&terms, i));
    return total;
}

static Value extreme(const Call *call) {
    Run *run = call->run;
    List items = value_items(run, call->self);
    List keys = keys_of(run, &items, call->values[1], value_is_true(call->values[0]));
    size_t best = 0;
    for (size_t i = 1; i < keys.count; i++) {
        if (value_compare(run, call->variant, list_at(&keys, i), list_at(&keys, best)))
            best = i;
    }
    return items.count ? list_at(&items, best) : UNDEFINED;
}

static Value unique(const Call *call) {
    Run *run = call->run;
    List items = value_items(run, call->self);
    List keys = keys_of(run, &items, call->values[1], value_is_true(call->values[0]));
    Dict seen = {0};
    for (size_t i = 0; i < items.count; i++) {
        if (dict_get(run, &seen, list_at(&keys, i)).kind == VALUE_MISSING)
            dict_set(run, &seen, list_at(&keys, i), list_at(&items, i));
    }
    return value_of_list(run, VALUE_GENERATOR, dict_view(run, &seen, VALUE_VALUES));
}

static Value sort(const Call *call) {
    Run *run = call->run;
    Value attribute = call->values[2];
    if (attribute.kind == VALUE_STRING && string_find(run, attribute.string->text, text_of(","), 0) >= 0)
        run_fail(run, "sorting by several attributes is not supported");
    List items = value_items(run, call->self), keys = keys_of(run, &items, attribute, value_is_true(call->values[1]));
    // Jinja compares lists of keys, so equal keys need no order of their own.
    List wrapped = {0};
    for (size_t i = 0; i < keys.count; i++)
        list_append(run, &wrapped, value_of_list(run, VALUE_LIST, list_view(&keys, i, 1, 1)));
    return value_of_list(run, VALUE_LIST, list_sorted(run, &items, &wrapped, value_is_true(call->values[0])));
}

static List pairs_of(const Call *call) {
    if (call->self.kind != VALUE_DICT)
        value_refuse(call->run, call->self, "a dict");
    return dict_view(call->run, call->self.dict, VALUE_ITEMS);
}

static Value dict_items(const Call *call) {
    return value_of_list(call->run, VALUE_GENERATOR, call->self.kind == VALUE_UNDEFINED ? (List){0} : pairs_of(call));
}

static Value sort_dict(const Call *call) {
    Run *run = call->run;
    Value by = call->values[1];
    if (by.kind != VALUE_MISSING && !value_is_text(by, "key") && !value_is_text(by, "value"))
        run_fail(run, "'dictsort' sorts by key or by value");
    List pairs = pairs_of(call);
    List keys = keys_of(run, &pairs, value_of_integer(value_is_text(by, "value")), value_is_true(call->values[0]));
    return value_of_list(run, VALUE_LIST, list_sorted(run, &pairs, &keys, value_is_true(call->values[2])));
}

// The filter or test that the argument at `index` names, with the arguments that follow.
static const Builtin *named_builtin(const Call *call, size_t index, bool is_test, Arguments *rest) {
    const List *positional = &call->arguments->positional;
    if (index >= positional->count)
        run_fail(call->run, "a filter's name or an attribute is missing");
    Text name = value_expect_string(call->run, list_at(positional, index))->text;
    const Builtin *builtin = is_test ? builtin_test(name) : builtin_filter(name);
    if (!builtin)
        builtin_refuse(call->run, is_test ? "test" : "filter", name);
    *rest = (Arguments){list_view(positional, index + 1, positional->count - index - 1, 1), call->arguments->keywords};
    return builtin;
}

static Value map(const Call *call) {
    Run *run = call->run;
    const Arguments *arguments = call->arguments;
    List items = value_is_true(call->self) ? value_items(run, call->self) : (List){0}, results = {0};
    Value attribute = dict_get(run, &arguments->keywords, KEY("attribute"));
    if (!arguments->positional.count && attribute.kind != VALUE_MISSING) {
        Value fallback = dict_get(run, &arguments->keywords, KEY("default"));
        if (arguments->keywords.count > 1U + (fallback.kind != VALUE_MISSING))
            run_fail(run, "'map' does not take these arguments");
        List path = path_of(run, attribute);
        for (size_t i = 0; i < items.count; i++)
            list_append(run, &results, follow(run, list_at(&items, i), &path, fallback));
    } else if (items.count) {
        Arguments rest;
        const Builtin *filter = named_builtin(call, 0, false, &rest);
        for (size_t i = 0; i < items.count; i++)
            list_append(run, &results, builtin_call(run, filter, list_at(&items, i), &rest));
    }
    return value_of_list(run, VALUE_GENERATOR, results);
}

static Value select_items(const Call *call) {
    Run *run = call->run;
    const List *positional = &call->arguments->positional;
    List items = value_is_true(call->self) ? value_items(run, call->self) : (List){0}, kept = {0};
    size_t test_index = call->variant & BY_ATTRIBUTE ? 1 : 0;
    Arguments rest;
    const Builtin *test =
        items.count && positional->count != test_index ? named_builtin(call, test_index, true, &rest) : NULL;
    List path = path_of(run, items.count && test_index ? list_at(positional, 0) : NONE);
    run_charge(run, items.count);
    for (size_t i = 0; i < items.count; i++) {
        Value tested = follow(run, list_at(&items, i), &path, NONE);
        if (value_is_true(test ? builtin_call(run, test, tested, &rest) : tested) == (call->variant & KEEPS_MATCHES))
            list_append(run, &kept, list_at(&items, i));
    }
    return value_of_list(run, VALUE_GENERATOR, kept);
}

static const Builtin filters[] = {
    {"dictsort", sort_dict, "case_sensitive? by? reverse?", 0},
    {"first", first, "", 0},
    {"items", dict_items, "", 0},
    {"join", join, "d? attribute?", 0},
    {"last", last, "", 0},
    {"list", to_list, "", 0},
    {"map", map, NULL, 0},
    {"max", extreme, "case_sensitive? attribute?", OPERATOR_GREATER},
    {"min", extreme, "case_sensitive? attribute?", OPERATOR_LESS},
    {"reject", select_items, NULL, 0},
    {"rejectattr", select_items, NULL, BY_ATTRIBUTE},
    {"reverse", reverse, "", 0},
    {"select", select_items, NULL, KEEPS_MATCHES},
    {"selectattr", select_items, NULL, KEEPS_MATCHES | BY_ATTRIBUTE},
    {"sort", sort, "reverse? case_sensitive? attribute?", 0},
    {"sum", sum, "attribute? start?", 0},
    {"unique", unique, "case_sensitive? attribute?", 0},
};

const Builtin *builtin_list_filter(Text name) {
    return builtin_find(filters, COUNT_OF(filters), name);
}
