// Attributes, items and slices.
#include "base/sizes.h"
#include "text/jinja/builtins.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/operators.h"

static bool has_positions(Value value) {
    return value.kind >= VALUE_STRING && value.kind <= VALUE_RANGE;
}

static Value find_attribute(Run *run, Value value, Value name) {
    if (value.kind == VALUE_NAMESPACE)
        return dict_get(run, value.dict, name);
    Value found = value.kind == VALUE_LOOP ? loop_attribute(value.loop, name.string->text) : (Value){0};
    const Builtin *method = found.kind == VALUE_MISSING ? builtin_method(value, name.string->text) : NULL;
    if (!method)
        return found;
    if (method->variant == BUILTIN_FORBIDDEN)
        return (Value){VALUE_UNDEFINED, .string = name.string};
    if (method->variant == BUILTIN_PROPERTY)
        run_fail(run, "the attribute '%.*s' of %s is not supported", TEXT_ARGUMENTS(name.string->text),
                 value_type_name(value));
    return builtin_bind(run, method, value);
}

static Value find_item(Run *run, Value value, Value key) {
    if (value.kind == VALUE_DICT && value_can_be_key(key))
        return dict_get(run, value.dict, key);
    if (!has_positions(value) || !value_is_whole(key))
        return (Value){0};
    int64_t length = (int64_t)value_length(run, value), index = key.integer + (key.integer < 0 ? length : 0);
    if (index < 0 || index >= length)
        return (Value){0};
    if (value.kind != VALUE_STRING)
        return list_at(value.list, index);
    return value_slice(run, value, value_of_integer(index), value_of_integer(index + 1), NONE);
}

static Value look_up(Run *run, Value value, Value key, bool prefers_item) {
    if (value.kind == VALUE_UNDEFINED)
        value_refuse(run, value, "something with attributes or items");
    bool is_name = key.kind == VALUE_STRING;
    Value found = prefers_item ? find_item(run, value, key) : (Value){0};
    if (found.kind == VALUE_MISSING && is_name)
        found = find_attribute(run, value, key);
    if (found.kind == VALUE_MISSING && !prefers_item)
        found = find_item(run, value, key);
    return value_or(found, (Value){VALUE_UNDEFINED, .string = is_name ? key.string : NULL});
}

Value value_attribute(Run *run, Value value, Value name) {
    return look_up(run, value, name, false);
}

Value value_item(Run *run, Value value, Value key) {
    return look_up(run, value, key, true);
}

static int64_t slice_bound(Run *run, Value bound, int64_t length, bool is_backwards, bool is_start) {
    int64_t lowest = is_backwards ? -1 : 0, highest = length + lowest;
    if (!value_is_given(bound))
        return is_start == is_backwards ? highest : lowest;
    int64_t index = value_expect_integer(run, bound);
    return larger(lowest, smaller(index < 0 ? index + length : index, highest));
}

static String slice_string(Run *run, Value value, size_t start, size_t count, int64_t step) {
    String *string = value.string;
    if (step == 1)
        return string_part(string, string_offset(run, string, start), string_offset(run, string, start + count));
    List characters = value_items(run, value), chosen = list_view(&characters, start, count, step);
    String out = {.is_markup = string->is_markup};
    for (size_t i = 0; i < count; i++)
        string_append(run, &out, list_at(&chosen, i).string);
    return out;
}

Value value_slice(Run *run, Value value, Value start, Value stop, Value step) {
    if (!has_positions(value))
        value_refuse(run, value, "a list or a string to slice");
    int64_t stride = value_is_given(step) ? value_expect_integer(run, step) : 1;
    if (!stride)
        run_fail(run, "a slice's step is zero");
    int64_t length = (int64_t)value_length(run, value), direction = stride < 0 ? -1 : 1;
    int64_t first = slice_bound(run, start, length, stride < 0, true);
    int64_t distance = slice_bound(run, stop, length, stride < 0, false) - first;
    size_t count = distance * direction > 0 ? (distance - direction) / stride + 1 : 0;
    if (value.kind == VALUE_STRING)
        return value_of_string(run, slice_string(run, value, first, count, stride));
    return value_of_list(run, value.kind, list_view(value.list, first, count, stride));
}
