// Finding and calling builtins; the global functions; the methods of everything but strings and loops.
#include "text/jinja/builtins.h"

#include <stdlib.h>
#include <time.h>

#include "base/sizes.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/print.h"

enum { LONGEST_RANGE = 100000 }; // The sandbox's.

static int compare_name(const void *key, const void *row) {
    const Text *name = key;
    const char *other = ((const Builtin *)row)->name;
    size_t at = 0;
    while (at < name->length && other[at] && name->data[at] == other[at])
        at++;
    return (at < name->length ? (uint8_t)name->data[at] + 1 : 0) - (other[at] ? other[at] + 1 : 0);
}

const Builtin *builtin_find(const Builtin *table, size_t count, Text name) {
    return bsearch(&name, table, count, sizeof *table, compare_name);
}

void builtin_refuse(Run *run, const char *kind, Text name) {
    run_fail(run, "the %s '%.*s' is unknown or not supported", kind, TEXT_ARGUMENTS(name));
}

static void bind_parameters(Call *call, const Builtin *builtin) {
    const Arguments *arguments = call->arguments;
    size_t count = 0, by_name = 0;
    for (const char *at = builtin->parameters; *at; count++) {
        String name = {.text = {at, strcspn(at, " ?")}};
        Value *value = &call->values[count];
        if (count < arguments->positional.count) {
            *value = list_at(&arguments->positional, count);
        } else {
            *value = dict_get(call->run, &arguments->keywords, (Value){VALUE_STRING, .string = &name});
            by_name += value->kind != VALUE_MISSING;
        }
        at += name.text.length;
        if (value->kind == VALUE_MISSING && *at != '?')
            run_fail(call->run, "'%s' needs the argument '%.*s'", builtin->name, TEXT_ARGUMENTS(name.text));
        at += strspn(at, " ?");
    }
    if (arguments->positional.count > count || arguments->keywords.count > by_name)
        run_fail(call->run, "'%s' does not take these arguments", builtin->name);
}

Value builtin_call(Run *run, const Builtin *builtin, Value self, const Arguments *arguments) {
    if (builtin->variant == BUILTIN_FORBIDDEN)
        run_fail(run, "'%s' would change %s, which templates may not do", builtin->name, value_type_name(self));
    if (!builtin->function)
        run_fail(run, "'%s' is not supported", builtin->name);
    Call call = {run, self, builtin->variant, .arguments = arguments};
    if (builtin->parameters)
        bind_parameters(&call, builtin);
    run_enter(run);
    Value result = builtin->function(&call);
    run_leave(run);
    return result;
}

Value builtin_bind(Run *run, const Builtin *builtin, Value self) {
    Function *function = RUN_NEW(run, Function, 1);
    *function = (Function){builtin, self};
    return (Value){VALUE_FUNCTION, .function = function};
}

static Value make_range(const Call *call) {
    Run *run = call->run;
    bool has_start = call->values[1].kind != VALUE_MISSING;
    Value start = value_of_integer(has_start ? value_expect_integer(run, call->values[0]) : 0);
    Value stop = value_of_integer(value_expect_integer(run, call->values[has_start]));
    int64_t step = value_expect_integer(run, value_or(call->values[2], value_of_integer(1)));
    int64_t distance = value_operate(run, OPERATOR_SUBTRACT, stop, start).integer;
    if (!step)
        run_fail(run, "a range's step is zero");
    int64_t last = step > 0 ? (distance > 0 ? (distance - 1) / step : -1) : (distance < 0 ? (distance + 1) / step : -1);
    if (last >= LONGEST_RANGE)
        run_fail(run, "a range may hold at most %d numbers", LONGEST_RANGE);
    return value_of_list(run, VALUE_RANGE, (List){.count = last + 1, .first = start.integer, .stride = step});
}

static Value make_dict(const Call *call) {
    Run *run = call->run;
    const List *positional = &call->arguments->positional;
    if (positional->count > 1)
        run_fail(run, "a dict or a namespace is made from at most one positional argument");
    Dict *dict = RUN_NEW(run, Dict, 1);
    if (positional->count) {
        Value source = list_at(positional, 0);
        if (source.kind == VALUE_UNDEFINED)
            value_refuse(run, source, "a dict or a list of pairs");
        List pairs = source.kind == VALUE_DICT ? dict_view(run, source.dict, VALUE_ITEMS) : value_items(run, source);
        for (size_t i = 0; i < pairs.count; i++) {
            List pair = value_items(run, list_at(&pairs, i));
            if (pair.count != 2)
                run_fail(run, "expected a pair, found %zu values", pair.count);
            dict_set(run, dict, list_at(&pair, 0), list_at(&pair, 1));
        }
    }
    dict_update(run, dict, &call->arguments->keywords);
    return value_of_dict(dict);
}

void namespace_set(Run *run, Dict *namespace, Value name, Value value) {
    if (name.kind == VALUE_STRING && text_starts_with(name.string->text, text_of("_")))
        run_fail(run, "a namespace's attribute may not begin with '_', as '%.*s' does",
                 TEXT_ARGUMENTS(name.string->text));
    dict_set(run, namespace, name, value);
}

static Value make_namespace(const Call *call) {
    Dict *dict = make_dict(call).dict;
    for (size_t i = 0; i < dict->count; i++)
        namespace_set(call->run, dict, dict->entries[i].key, dict->entries[i].value);
    return (Value){VALUE_NAMESPACE, .dict = dict};
}

static Value raise_exception(const Call *call) {
    Text message = printed(call->run, call->values[0])->text;
    run_fail(call->run, "%.*s", (int)smaller((int64_t)message.length, 600), message.data);
}

// Python fills in %f, %z and %Z itself, the last two with nothing for a local time.
static Value strftime_now(const Call *call) {
    Run *run = call->run;
    const String *format = value_expect_string(run, call->values[0]);
    struct timespec now;
    struct tm local;
    clock_gettime(CLOCK_REALTIME, &now);
    localtime_r(&now.tv_sec, &local);
    String out = {0};
    size_t at = 0, length = format->text.length;
    for (ptrdiff_t sign; (sign = string_find(run, format->text, text_of("%"), at)) >= 0;) {
        string_append_part(run, &out, format, at, sign);
        char field[4] = {0}, written[64];
        memcpy(field, format->text.data + sign, smaller(3, (int64_t)length - sign));
        size_t letter = field[1] && strchr("-_^0", field[1]) ? 2 : 1;
        field[letter + 1] = '\0';
        if (!field[letter] ||
            !strchr(letter == 1 ? "aAbBcCdDefFgGhHIjklmMnpPrRSTtuUVwWxXyYzZ%" : "aAbBdeHIjklmMSy", field[letter]))
            run_fail(run, "the time format '%.*s' is not supported", TEXT_ARGUMENTS(format->text));
        if (field[1] == 'f')
            string_print(run, &out, "%06ld", now.tv_nsec / 1000);
        else if (field[1] != 'z' && field[1] != 'Z')
            string_append_text(run, &out, (Text){written, strftime(written, sizeof written, field, &local)}, false);
        at = sign + letter + 1;
    }
    string_append_part(run, &out, format, at, length);
    return value_of_string(run, out);
}

void builtin_add_globals(Run *run, Dict *variables) {
    static const Builtin globals[] = {
        {"cycler", NULL, NULL, BUILTIN_UNSUPPORTED},   {"dict", make_dict, NULL, 0},
        {"joiner", NULL, NULL, BUILTIN_UNSUPPORTED},   {"lipsum", NULL, NULL, BUILTIN_UNSUPPORTED},
        {"namespace", make_namespace, NULL, 0},        {"raise_exception", raise_exception, "message", 0},
        {"range", make_range, "start stop? step?", 0}, {"strftime_now", strftime_now, "format", 0},
    };
    for (size_t i = 0; i < COUNT_OF(globals); i++)
        dict_set_named(run, variables, globals[i].name, builtin_bind(run, &globals[i], NONE));
}

// Nothing can change a list or a dict, so a copy may be the original.
static Value copy(const Call *call) {
    return call->self;
}

static Value get(const Call *call) {
    return value_or(dict_get(call->run, call->self.dict, call->values[0]), value_or(call->values[1], NONE));
}

static Value view(const Call *call) {
    return value_of_list(call->run, call->variant, dict_view(call->run, call->self.dict, call->variant));
}

static Value count_item(const Call *call) {
    int64_t count = 0;
    for (size_t i = 0; i < call->self.list->count; i++)
        count += value_equal(call->run, list_at(call->self.list, i), call->values[0]);
    return value_of_integer(count);
}

static Value index_of_item(const Call *call) {
    for (size_t i = 0; i < call->self.list->count; i++) {
        if (value_equal(call->run, list_at(call->self.list, i), call->values[0]))
            return value_of_integer((int64_t)i);
    }
    run_fail(call->run, "'index' did not find the item");
}

static const Builtin dict_methods[] = {
    {"clear", NULL, NULL, BUILTIN_FORBIDDEN},
    {"copy", copy, "", 0},
    {"fromkeys", NULL, NULL, BUILTIN_UNSUPPORTED},
    {"get", get, "key default?", 0},
    {"items", view, "", VALUE_ITEMS},
    {"keys", view, "", VALUE_KEYS},
    {"pop", NULL, NULL, BUILTIN_FORBIDDEN},
    {"popitem", NULL, NULL, BUILTIN_FORBIDDEN},
    {"setdefault", NULL, NULL, BUILTIN_FORBIDDEN},
    {"update", NULL, NULL, BUILTIN_FORBIDDEN},
    {"values", view, "", VALUE_VALUES},
};

static const Builtin list_methods[] = {
    {"append", NULL, NULL, BUILTIN_FORBIDDEN},
    {"clear", NULL, NULL, BUILTIN_FORBIDDEN},
    {"copy", copy, "", 0},
    {"count", count_item, "value", 0},
    {"extend", NULL, NULL, BUILTIN_FORBIDDEN},
    {"index", index_of_item, "value", 0},
    {"insert", NULL, NULL, BUILTIN_FORBIDDEN},
    {"pop", NULL, NULL, BUILTIN_FORBIDDEN},
    {"remove", NULL, NULL, BUILTIN_FORBIDDEN},
    {"reverse", NULL, NULL, BUILTIN_FORBIDDEN},
    {"sort", NULL, NULL, BUILTIN_FORBIDDEN},
};

static const Builtin tuple_methods[] = {{"count", count_item, "value", 0}, {"index", index_of_item, "value", 0}};

static const Builtin number_attributes[] = {
    {"as_integer_ratio", NULL, NULL, BUILTIN_PROPERTY},
    {"bit_count", NULL, NULL, BUILTIN_PROPERTY},
    {"bit_length", NULL, NULL, BUILTIN_PROPERTY},
    {"conjugate", NULL, NULL, BUILTIN_PROPERTY},
    {"denominator", NULL, NULL, BUILTIN_PROPERTY},
    {"imag", NULL, NULL, BUILTIN_PROPERTY},
    {"is_integer", NULL, NULL, BUILTIN_PROPERTY},
    {"numerator", NULL, NULL, BUILTIN_PROPERTY},
    {"real", NULL, NULL, BUILTIN_PROPERTY},
};

const Builtin *builtin_method(Value self, Text name) {
    static const Builtin any = {"any attribute of a range or a macro", NULL, NULL, BUILTIN_PROPERTY};
    switch (self.kind) {
    case VALUE_STRING:
        return builtin_string_method(name);
    case VALUE_DICT:
        return builtin_find(dict_methods, COUNT_OF(dict_methods), name);
    case VALUE_LIST:
        return builtin_find(list_methods, COUNT_OF(list_methods), name);
    case VALUE_TUPLE:
        return builtin_find(tuple_methods, COUNT_OF(tuple_methods), name);
    case VALUE_LOOP:
        return loop_method(name);
    case VALUE_RANGE:
    case VALUE_MACRO:
        return &any;
    default:
        return value_is_number(self) ? builtin_find(number_attributes, COUNT_OF(number_attributes), name) : NULL;
    }
}
