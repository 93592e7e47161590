#include "text/jinja/print.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "base/sizes.h"
#include "text/jinja/operators.h"

enum { ESCAPE_BYTES = 16, STEPS_PER_DIGIT = 32 };

// The fewest digits that read back as the same number.
static void print_real(Run *run, String *out, double real) {
    if (!isfinite(real)) {
        string_write(run, out, isnan(real) ? "nan" : real < 0 ? "-inf" : "inf");
        return;
    }
    char digits[32];
    int decimals = -1;
    do {
        run_charge(run, STEPS_PER_DIGIT);
        snprintf(digits, sizeof digits, "%.*e", ++decimals, real);
    } while (decimals < 16 && strtod(digits, NULL) != real);
    long exponent = strtol(strchr(digits, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16)
        string_write(run, out, digits);
    else
        string_print(run, out, "%.*f", (int)larger(1, decimals - exponent), real);
}

typedef enum { QUOTE_PYTHON, QUOTE_JSON, QUOTE_JSON_ASCII } Quoting;

static bool is_printable(int32_t point) {
    const char *category = utf8proc_category_string(point);
    return category[0] != 'C' && category[0] != 'Z';
}

// False where the character stands for itself.
static bool find_escape(char escape[ESCAPE_BYTES], int32_t point, char quote, Quoting quoting) {
    static const char letters[' '] = {['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't', ['\b'] = 'b', ['\f'] = 'f'};
    unsigned code = point;
    if (point == quote || point == '\\')
        return snprintf(escape, ESCAPE_BYTES, "\\%c", point);
    if (code >= ' ' && (code < 0x7F || quoting == QUOTE_JSON || (quoting == QUOTE_PYTHON && is_printable(point))))
        return false;
    if (code < ' ' && letters[code] && (quoting != QUOTE_PYTHON || (code != '\b' && code != '\f')))
        return snprintf(escape, ESCAPE_BYTES, "\\%c", letters[code]);
    if (quoting == QUOTE_PYTHON)
        return snprintf(escape, ESCAPE_BYTES, code < 0x100 ? "\\x%02x" : code < 0x10000 ? "\\u%04x" : "\\U%08x", code);
    if (code < 0x10000)
        return snprintf(escape, ESCAPE_BYTES, "\\u%04x", code);
    return snprintf(escape, ESCAPE_BYTES, "\\u%04x\\u%04x", (0xD7C0 + (code >> 10)) & 0xFFFF, 0xDC00 + (code & 0x3FF));
}

static void print_quoted(Run *run, String *out, const String *string, Quoting quoting) {
    Text text = string->text;
    bool is_double =
        quoting != QUOTE_PYTHON || (memchr(text.data, '\'', text.length) && !memchr(text.data, '"', text.length));
    const char *quote = is_double ? "\"" : "'";
    string_write(run, out, quote);
    size_t copied = 0;
    for (size_t end = 0; end < text.length;) {
        size_t start = end;
        char escape[ESCAPE_BYTES];
        if (find_escape(escape, next_point(text, &end), *quote, quoting)) {
            string_append_part(run, out, string, copied, start);
            string_append_text(run, out, text_of(escape), string_origin(string, start));
            copied = end;
        }
    }
    string_append_part(run, out, string, copied, text.length);
    string_write(run, out, quote);
}

static void print_list(Run *run, String *out, const List *list, const char *opening, const char *closing) {
    string_write(run, out, opening);
    for (size_t i = 0; i < list->count; i++) {
        string_write(run, out, i ? ", " : "");
        print_repr(run, out, list_at(list, i));
    }
    string_write(run, out, closing);
}

static void print_dict(Run *run, String *out, const Dict *dict, const char *opening, const char *closing) {
    string_write(run, out, opening);
    for (size_t i = 0; i < dict->count; i++) {
        string_write(run, out, i ? ", " : "");
        print_repr(run, out, dict->entries[i].key);
        string_write(run, out, ": ");
        print_repr(run, out, dict->entries[i].value);
    }
    string_write(run, out, closing);
}

void print_repr(Run *run, String *out, Value value) {
    static const char *const views[] = {
        [VALUE_KEYS] = "dict_keys([", [VALUE_VALUES] = "dict_values([", [VALUE_ITEMS] = "dict_items(["};
    run_enter(run);
    switch (value.kind) {
    case VALUE_UNDEFINED:
    case VALUE_NONE:
        string_write(run, out, value.kind == VALUE_NONE ? "None" : "Undefined");
        break;
    case VALUE_BOOLEAN:
        string_write(run, out, value.integer ? "True" : "False");
        break;
    case VALUE_INTEGER:
        string_print(run, out, "%" PRId64, value.integer);
        break;
    case VALUE_REAL:
        print_real(run, out, value.real);
        break;
    case VALUE_STRING:
        string_write(run, out, value.string->is_markup ? "Markup(" : "");
        print_quoted(run, out, value.string, QUOTE_PYTHON);
        string_write(run, out, value.string->is_markup ? ")" : "");
        break;
    case VALUE_LIST:
        print_list(run, out, value.list, "[", "]");
        break;
    case VALUE_TUPLE:
        print_list(run, out, value.list, "(", value.list->count == 1 ? ",)" : ")");
        break;
    case VALUE_KEYS:
    case VALUE_VALUES:
    case VALUE_ITEMS:
        print_list(run, out, value.list, views[value.kind], "])");
        break;
    case VALUE_DICT:
        print_dict(run, out, value.dict, "{", "}");
        break;
    case VALUE_NAMESPACE:
        print_dict(run, out, value.dict, "<Namespace {", "}>");
        break;
    default: // Python shows most of these by their address.
        run_fail(run, "printing %s is not supported", value_type_name(value));
    }
    run_leave(run);
}

void print_value(Run *run, String *out, Value value) {
    if (value.kind == VALUE_STRING)
        string_append(run, out, value.string);
    else if (value.kind != VALUE_UNDEFINED)
        print_repr(run, out, value);
}

String *printed(Run *run, Value value) {
    if (value.kind == VALUE_STRING)
        return value.string;
    String out = {0};
    print_value(run, &out, value);
    return value_of_string(run, out).string;
}

static void print_json_value(Run *run, String *out, Value value, const JsonStyle *style, int level);

static void start_json_line(Run *run, String *out, const JsonStyle *style, int level) {
    if (!style->indent)
        return;
    run_charge(run, level);
    string_write(run, out, "\n");
    while (level--)
        string_append(run, out, style->indent);
}

static void print_json_key(Run *run, String *out, Value key, const JsonStyle *style) {
    if (key.kind < VALUE_NONE || key.kind > VALUE_STRING)
        value_refuse(run, key, "a key that JSON can hold");
    const char *quote = key.kind == VALUE_STRING ? "" : "\"";
    string_write(run, out, quote);
    print_json_value(run, out, key, style, 0);
    string_write(run, out, quote);
    string_append(run, out, style->colon);
}

static void print_json_container(Run *run, String *out, Value value, const JsonStyle *style, int level) {
    bool is_dict = value.kind == VALUE_DICT;
    List items = value_items(run, value);
    if (is_dict && style->sort_keys)
        items = list_sorted(run, &items, &items, false);
    string_write(run, out, is_dict ? "{" : "[");
    for (size_t i = 0; i < items.count; i++) {
        if (i)
            string_append(run, out, style->comma);
        start_json_line(run, out, style, level + 1);
        Value item = list_at(&items, i);
        if (is_dict)
            print_json_key(run, out, item, style);
        print_json_value(run, out, is_dict ? dict_get(run, value.dict, item) : item, style, level + 1);
    }
    if (items.count)
        start_json_line(run, out, style, level);
    string_write(run, out, is_dict ? "}" : "]");
}

static void print_json_value(Run *run, String *out, Value value, const JsonStyle *style, int level) {
    run_enter(run);
    if (value.kind == VALUE_STRING)
        print_quoted(run, out, value.string, style->ensure_ascii ? QUOTE_JSON_ASCII : QUOTE_JSON);
    else if (value.kind == VALUE_DICT || value.kind == VALUE_LIST || value.kind == VALUE_TUPLE)
        print_json_container(run, out, value, style, level);
    else if (value.kind == VALUE_NONE)
        string_write(run, out, "null");
    else if (value.kind == VALUE_BOOLEAN)
        string_write(run, out, value.integer ? "true" : "false");
    else if (value.kind == VALUE_REAL && !isfinite(value.real))
        string_write(run, out, isnan(value.real) ? "NaN" : value.real < 0 ? "-Infinity" : "Infinity");
    else if (value_is_number(value))
        print_repr(run, out, value);
    else
        value_refuse(run, value, "something that JSON can hold");
    run_leave(run);
}

void print_json(Run *run, String *out, Value value, JsonStyle style) {
    String comma = {.text = text_of(style.indent ? "," : ", ")}, colon = {.text = text_of(": ")};
    style.comma = style.comma ? style.comma : &comma;
    style.colon = style.colon ? style.colon : &colon;
    print_json_value(run, out, value, &style, 0);
}
