// Python's two format languages, as far as plain fields, widths and decimals.
#include <math.h>

#include "text/jinja/operators.h"
#include "text/jinja/print.h"

enum { WIDEST_FIELD = 100 };

typedef struct {
    bool zeros;
    int width, decimals;
    char type; // 0 where none is given.
} Layout;

static _Noreturn void refuse_format(Run *run, const String *format) {
    run_fail(run, "the format '%.*s' is invalid or not supported", TEXT_ARGUMENTS(format->text));
}

static char byte_at(Text text, size_t at) {
    return at < text.length ? text.data[at] : '\0';
}

// Leaves the digits of a number that is too large, which then fail as a type.
static int read_number(Text text, size_t *at) {
    int number = 0;
    while (byte_at(text, *at) >= '0' && byte_at(text, *at) <= '9' && number * 10 < WIDEST_FIELD)
        number = number * 10 + text.data[(*at)++] - '0';
    return number;
}

static Layout read_layout(Text text, size_t *at) {
    Layout layout = {.zeros = byte_at(text, *at) == '0', .decimals = -1};
    layout.width = read_number(text, at);
    if (byte_at(text, *at) == '.') {
        ++*at;
        layout.decimals = read_number(text, at);
    }
    if (*at < text.length)
        layout.type = text.data[(*at)++];
    return layout;
}

static bool print_field(Run *run, String *out, Value value, Layout layout) {
    bool is_bare = !layout.width && layout.decimals < 0;
    if (layout.type == 's' && is_bare)
        print_value(run, out, value);
    else if (layout.type == 'r' && is_bare)
        print_repr(run, out, value);
    else if (layout.type == 'd' && layout.decimals < 0)
        string_print(run, out, layout.zeros ? "%0*lld" : "%*lld", layout.width,
                     (long long)value_expect_integer(run, value));
    else if (layout.type == 'f' && isfinite(value_expect_real(run, value)))
        string_print(run, out, layout.zeros ? "%0*.*f" : "%*.*f", layout.width, layout.decimals,
                     value_expect_real(run, value));
    else
        return false;
    return true;
}

static Value argument_at(Run *run, const List *arguments, size_t index) {
    if (index >= arguments->count)
        run_fail(run, "too few values for the format");
    return list_at(arguments, index);
}

static Value argument_named(Run *run, const Dict *arguments, String name) {
    Value value = dict_get(run, arguments, (Value){VALUE_STRING, .string = &name});
    if (value.kind == VALUE_MISSING)
        run_fail(run, "no value for '%.*s' in the format", TEXT_ARGUMENTS(name.text));
    return value;
}

Value format_percent(Run *run, const String *format, Value values) {
    if (format->is_markup)
        refuse_format(run, format);
    List arguments = values.kind == VALUE_TUPLE ? *values.list : (List){&values, 1, .stride = 1};
    Text text = format->text;
    String out = {0};
    size_t at = 0, used = 0;
    for (ptrdiff_t sign; (sign = string_find(run, text, text_of("%"), at)) >= 0;) {
        string_append_part(run, &out, format, at, sign);
        at = sign + 1;
        if (byte_at(text, at) == '%') {
            string_append_part(run, &out, format, sign, at++);
            continue;
        }
        bool is_named = byte_at(text, at) == '(' && values.kind == VALUE_DICT;
        ptrdiff_t end = is_named ? string_find(run, text, text_of(")"), at) : -1;
        Value value = end < 0 ? argument_at(run, &arguments, used)
                              : argument_named(run, values.dict, string_part(format, at + 1, end));
        used++;
        at = end < 0 ? at : (size_t)end + 1;
        if (!print_field(run, &out, value, read_layout(text, &at)))
            refuse_format(run, format);
    }
    if (used < arguments.count && values.kind != VALUE_DICT && values.kind != VALUE_LIST)
        run_fail(run, "too many values for the format");
    string_append_part(run, &out, format, at, text.length);
    return value_of_string(run, out);
}

// What stands between a pair of braces: a name or a number, then "!r" or ":" and a layout.
static bool print_braced(Run *run, String *out, String field, const List *positional, const Dict *keywords,
                         size_t *used) {
    Text text = field.text;
    size_t end = 0, at = 0;
    while (end < text.length && !strchr("!:.[", text.data[end]))
        end++;
    size_t index = end ? (size_t)read_number(text, &at) : (*used)++;
    Value value =
        at == end ? argument_at(run, positional, index) : argument_named(run, keywords, string_part(&field, 0, end));
    Text rest = text_slice(text, end, text.length);
    if (!rest.length || text_is(rest, "!r"))
        return print_field(run, out, value, (Layout){.decimals = -1, .type = rest.length ? 'r' : 's'});
    at = 1;
    Layout layout = read_layout(rest, &at);
    return rest.data[0] == ':' && at == rest.length && (layout.type == 'd' || layout.type == 'f') &&
           print_field(run, out, value, layout);
}

Value format_braces(Run *run, const String *format, const List *positional, const Dict *keywords) {
    Text text = format->text;
    String out = {0};
    size_t copied = 0, used = 0;
    for (size_t at = 0; at < text.length; at++) {
        char brace = text.data[at];
        if (brace != '{' && brace != '}')
            continue;
        string_append_part(run, &out, format, copied, at);
        if (byte_at(text, at + 1) == brace) {
            copied = ++at;
            continue;
        }
        ptrdiff_t end = brace == '{' ? string_find(run, text, text_of("}"), at) : -1;
        if (end < 0 || !print_braced(run, &out, string_part(format, at + 1, end), positional, keywords, &used))
            refuse_format(run, format);
        at = end;
        copied = at + 1;
    }
    string_append_part(run, &out, format, copied, text.length);
    return value_of_string(run, out);
}
