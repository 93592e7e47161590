// Filters on strings, numbers and any value.
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "base/sizes.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

static Value as_string(const Call *call) {
    return (Value){VALUE_STRING, .string = printed(call->run, call->self)};
}

static Value or_default(const Call *call) {
    bool is_replaced = value_is_true(call->values[1]) ? !value_is_true(call->self) : call->self.kind == VALUE_UNDEFINED;
    return is_replaced ? value_or(call->values[0], value_of_text(call->run, text_of(""))) : call->self;
}

static Value length(const Call *call) {
    bool is_loop = call->self.kind == VALUE_LOOP;
    return is_loop ? value_attribute(call->run, call->self, KEY("length"))
                   : value_of_integer((int64_t)value_length(call->run, call->self));
}

static Value change_case(const Call *call) {
    return value_of_string(call->run, string_change_case(call->run, as_string(call).string, call->variant));
}

static Value trim(const Call *call) {
    return builtin_call(call->run, builtin_string_method(text_of("strip")), as_string(call), call->arguments);
}

static Value replace(const Call *call) {
    Run *run = call->run;
    Value count = value_is_given(call->values[2]) ? call->values[2] : value_of_integer(-1);
    return string_replace(run, as_string(call).string, printed(run, call->values[0]), printed(run, call->values[1]),
                          count);
}

static Value mark_safe(const Call *call) {
    const String *string = as_string(call).string;
    String marked = string_part(string, 0, string->text.length);
    marked.is_markup = true;
    return value_of_string(call->run, marked);
}

static Value escape(const Call *call) {
    String out = {.is_markup = true};
    string_append_html(call->run, &out, as_string(call).string);
    return value_of_string(call->run, out);
}

static Value format(const Call *call) {
    List positional = call->arguments->positional;
    Dict keywords = call->arguments->keywords;
    if (positional.count && keywords.count)
        run_fail(call->run, "'format' takes positional or named arguments, not both");
    Value values = keywords.count ? value_of_dict(&keywords) : (Value){VALUE_TUPLE, .list = &positional};
    return format_percent(call->run, as_string(call).string, values);
}

// A string itself, or that many spaces.
static const String *indentation(Run *run, Value width) {
    if (width.kind == VALUE_STRING && width.string->is_markup)
        run_fail(run, "indenting with a string marked safe is not supported");
    if (width.kind == VALUE_STRING)
        return width.string;
    return value_operate(run, OPERATOR_MULTIPLY, KEY(" "), width).string;
}

static Value indent(const Call *call) {
    Run *run = call->run;
    const String *margin = indentation(run, value_or(call->values[0], value_of_integer(4)));
    String ended = string_concatenate(run, value_expect_string(run, call->self), KEY("\n").string);
    List lines = string_lines(run, &ended, false);
    String out = {.is_markup = call->self.string->is_markup};
    for (size_t i = 0; i < lines.count; i++) {
        const String *line = list_at(&lines, i).string;
        string_write(run, &out, i ? "\n" : "");
        if (i ? line->text.length || value_is_true(call->values[2]) : value_is_true(call->values[1]))
            string_append(run, &out, margin);
        string_append(run, &out, line);
    }
    return value_of_string(run, out);
}

static Value to_json(const Call *call) {
    Run *run = call->run;
    JsonStyle style = {.ensure_ascii = value_is_true(call->values[0]), .sort_keys = value_is_true(call->values[3])};
    if (value_is_given(call->values[1]))
        style.indent = indentation(run, call->values[1]);
    if (value_is_given(call->values[2])) {
        List separators = value_items(run, call->values[2]);
        if (separators.count != 2)
            run_fail(run, "'tojson' needs two separators");
        style.comma = value_expect_string(run, list_at(&separators, 0));
        style.colon = value_expect_string(run, list_at(&separators, 1));
    }
    String out = {0};
    print_json(run, &out, call->self, style);
    return value_of_string(run, out);
}

// A number's spelling as C reads it: without the white space around it or the underscores between its digits.
static const char *bare_number(Run *run, const String *string) {
    Text text = string_strip(run, string, NULL, SIDE_BOTH).text;
    char *bare = run_allocate(run, text.length + 1, 1), *end = bare;
    for (size_t at = 0; at < text.length;) {
        int32_t point = next_point(text, &at);
        if (point >= 0x80 && utf8proc_category(point) == UTF8PROC_CATEGORY_ND)
            run_fail(run, "reading digits other than 0 to 9 is not supported");
        if (point == '_' && end > bare && isdigit(end[-1]) && at < text.length && isdigit((uint8_t)text.data[at]))
            continue;
        if (point <= ' ' || point >= 0x80 || strchr("xX(", point))
            return "";
        *end++ = (char)point;
    }
    return bare;
}

// The number that a value is or spells, or a missing value.
static Value number_of(Run *run, Value value, bool prefers_integer) {
    if (value.kind == VALUE_UNDEFINED)
        value_refuse(run, value, "a number");
    if (value.kind != VALUE_STRING)
        return value_is_number(value) ? value : (Value){0};
    const char *bare = bare_number(run, value.string);
    run_charge(run, 16 + strlen(bare));
    char *rest;
    errno = 0;
    Value number = value_of_integer(strtoll(bare, &rest, 10));
    if (*rest || errno || !prefers_integer)
        number = value_of_real(strtod(bare, &rest));
    return *bare && !*rest ? number : (Value){0};
}

static Value to_integer(const Call *call) {
    Value number = number_of(call->run, call->self, true);
    if (number.kind == VALUE_MISSING || (number.kind == VALUE_REAL && isnan(number.real)))
        return value_or(call->values[0], value_of_integer(0));
    if (number.kind == VALUE_REAL && fabs(number.real) >= 0x1p63)
        run_fail(call->run, "integers beyond 64 bits are not supported");
    return value_of_integer(number.kind == VALUE_REAL ? (int64_t)number.real : number.integer);
}

static Value to_real(const Call *call) {
    Value number = number_of(call->run, call->self, false);
    if (number.kind == VALUE_MISSING)
        return value_or(call->values[0], value_of_real(0));
    return value_of_real(value_expect_real(call->run, number));
}

static Value absolute(const Call *call) {
    double real = value_expect_real(call->run, call->self);
    return value_operate(call->run, OPERATOR_MULTIPLY, call->self, value_of_integer(signbit(real) ? -1 : 1));
}

static Value round_number(const Call *call) {
    Run *run = call->run;
    double real = value_expect_real(run, call->self);
    int64_t decimals = value_expect_integer(run, value_or(call->values[0], value_of_integer(0)));
    Value method = call->values[1];
    if (decimals < 0 || decimals > 15 || !isfinite(real))
        run_fail(run, "'round' supports only finite numbers and 0 to 15 decimals");
    double scale = pow(10, (double)decimals);
    if (value_is_text(method, "ceil") || value_is_text(method, "floor"))
        return value_of_real((value_is_text(method, "ceil") ? ceil : floor)(real * scale) / scale + 0.0);
    if (method.kind != VALUE_MISSING && !value_is_text(method, "common"))
        run_fail(run, "the method of 'round' must be common, ceil or floor");
    if (value_is_whole(call->self))
        return value_of_integer(call->self.integer);
    String digits = {0};
    string_print(run, &digits, "%.*f", (int)decimals, real);
    return number_of(run, value_of_string(run, digits), false);
}

static const Builtin filters[] = {
    {"abs", absolute, "", 0},
    {"capitalize", change_case, "", CASE_CAPITAL},
    {"count", length, "", 0},
    {"d", or_default, "default_value? boolean?", 0},
    {"default", or_default, "default_value? boolean?", 0},
    {"e", escape, "", 0},
    {"escape", escape, "", 0},
    {"float", to_real, "default?", 0},
    {"format", format, NULL, 0},
    {"indent", indent, "width? first? blank?", 0},
    {"int", to_integer, "default?", 0},
    {"length", length, "", 0},
    {"lower", change_case, "", CASE_LOWER},
    {"replace", replace, "old new count?", 0},
    {"round", round_number, "precision? method?", 0},
    {"safe", mark_safe, "", 0},
    {"string", as_string, "", 0},
    {"title", change_case, "", CASE_JINJA_TITLE},
    {"tojson", to_json, "ensure_ascii? indent? separators? sort_keys?", 0},
    {"trim", trim, "chars?", 0},
    {"upper", change_case, "", CASE_UPPER},
};

const Builtin *builtin_filter(Text name) {
    const Builtin *filter = builtin_find(filters, COUNT_OF(filters), name);
    return filter ? filter : builtin_list_filter(name);
}
