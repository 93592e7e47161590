// Python's methods of strings.
#include <utf8proc.h>

#include "base/sizes.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

static void append_piece(Run *run, List *list, const String *string, size_t start, size_t end) {
    list_append(run, list, value_of_string(run, string_part(string, start, end)));
}

// How many times to split or replace: without end where the argument is absent or negative.
static uint64_t limit_of(Run *run, Value count) {
    return count.kind == VALUE_MISSING ? UINT64_MAX : (uint64_t)value_expect_integer(run, count);
}

// Markup would escape the arguments of these methods.
static const String *plain_self(const Call *call) {
    if (call->self.string->is_markup)
        run_fail(call->run, "this method is not supported on a string marked safe");
    return call->self.string;
}

static Value strip(const Call *call) {
    Run *run = call->run;
    const String *characters = value_is_given(call->values[0]) ? value_expect_string(run, call->values[0]) : NULL;
    return value_of_string(run, string_strip(run, call->self.string, characters, call->variant));
}

static Value change_case(const Call *call) {
    return value_of_string(call->run, string_change_case(call->run, call->self.string, call->variant));
}

static ptrdiff_t find_last(Run *run, Text text, Text needle) {
    for (ptrdiff_t at = (ptrdiff_t)text.length - (ptrdiff_t)needle.length; at >= 0; at--) {
        run_charge_bytes(run, needle.length);
        if (text_starts_with(text_slice(text, at, text.length), needle))
            return at;
    }
    return -1;
}

// The separator nearest to one side: a given text, or any white space character.
static bool find_separator(Run *run, Text text, const String *separator, Side side, Range *found) {
    if (separator) {
        Text needle = separator->text;
        if (!needle.length)
            run_fail(run, "the separator is empty");
        ptrdiff_t at = side == SIDE_LEFT ? string_find(run, text, needle, 0) : find_last(run, text, needle);
        *found = (Range){at, at + needle.length};
        return at >= 0;
    }
    for (size_t at = side == SIDE_LEFT ? 0 : text.length; side == SIDE_LEFT ? at < text.length : at > 0;) {
        size_t before = at;
        run_charge(run, 1);
        if (point_is_blank((side == SIDE_LEFT ? next_point : previous_point)(text, &at))) {
            *found = side == SIDE_LEFT ? (Range){before, at} : (Range){at, before};
            return true;
        }
    }
    return false;
}

static Value split(const Call *call) {
    Run *run = call->run;
    Side side = call->variant;
    const String *separator = value_is_given(call->values[0]) ? value_expect_string(run, call->values[0]) : NULL;
    String rest = string_part(call->self.string, 0, call->self.string->text.length);
    List pieces = {0};
    for (uint64_t limit = limit_of(run, call->values[1]);; limit--) {
        if (!separator)
            rest = string_strip(run, &rest, NULL, side);
        Range gap;
        if (!limit || !find_separator(run, rest.text, separator, side, &gap))
            break;
        String before = string_part(&rest, 0, gap.start), after = string_part(&rest, gap.end, rest.text.length);
        list_append(run, &pieces, value_of_string(run, side == SIDE_LEFT ? before : after));
        rest = side == SIDE_LEFT ? after : before;
    }
    if (separator || rest.text.length)
        list_append(run, &pieces, value_of_string(run, rest));
    if (side == SIDE_RIGHT)
        pieces = list_view(&pieces, pieces.count - 1, pieces.count, -1);
    return value_of_list(run, VALUE_LIST, pieces);
}

static Value partition(const Call *call) {
    Run *run = call->run;
    const String *string = call->self.string;
    size_t length = string->text.length;
    Range gap;
    if (!find_separator(run, string->text, value_expect_string(run, call->values[0]), call->variant, &gap))
        gap = call->variant == SIDE_LEFT ? (Range){length, length} : (Range){0, 0};
    List pieces = {0};
    append_piece(run, &pieces, string, 0, gap.start);
    append_piece(run, &pieces, string, gap.start, gap.end);
    append_piece(run, &pieces, string, gap.end, length);
    return value_of_list(run, VALUE_TUPLE, pieces);
}

static bool is_line_break(int32_t point) {
    return (point >= '\n' && point <= '\r') || (point >= 0x1C && point <= 0x1E) || point == 0x85 || point == 0x2028 ||
           point == 0x2029;
}

List string_lines(Run *run, const String *string, bool keeps_ends) {
    Text text = string->text;
    List lines = {0};
    size_t start = 0;
    run_charge(run, text.length / 4);
    for (size_t at = 0; at < text.length;) {
        size_t end = at;
        int32_t point = next_point(text, &at);
        if (is_line_break(point)) {
            at += point == '\r' && at < text.length && text.data[at] == '\n';
            append_piece(run, &lines, string, start, keeps_ends ? at : end);
            start = at;
        }
    }
    if (start < text.length)
        append_piece(run, &lines, string, start, text.length);
    return lines;
}

static Value split_lines(const Call *call) {
    return value_of_list(call->run, VALUE_LIST,
                         string_lines(call->run, call->self.string, value_is_true(call->values[0])));
}

// The part that the optional `start` and `end` after the first argument select. False where it starts past its end.
static bool find_window(const Call *call, Text *window) {
    Run *run = call->run;
    Value start = call->values[1], end = call->values[2];
    *window = call->self.string->text;
    if (!value_is_given(start) && !value_is_given(end))
        return true;
    *window = value_slice(run, call->self, start, end, NONE).string->text;
    Text up_to_end = value_slice(run, call->self, NONE, end, NONE).string->text;
    return window->data <= up_to_end.data + up_to_end.length &&
           (!value_is_given(start) || start.integer <= (int64_t)value_length(run, call->self));
}

static bool has_affix(Run *run, Text text, Value affix, Side side) {
    Text wanted = value_expect_string(run, affix)->text;
    run_charge_bytes(run, wanted.length);
    return (side == SIDE_LEFT ? text_starts_with : text_ends_with)(text, wanted);
}

static Value starts_or_ends_with(const Call *call) {
    Value wanted = call->values[0];
    List choices = wanted.kind == VALUE_TUPLE ? *wanted.list : (List){&wanted, 1, .stride = 1};
    Text window;
    bool is_open = find_window(call, &window), found = false;
    for (size_t i = 0; i < choices.count && !found; i++)
        found = has_affix(call->run, window, list_at(&choices, i), call->variant) && is_open;
    return value_of_boolean(found);
}

static Value remove_affix(const Call *call) {
    const String *string = call->self.string;
    if (!has_affix(call->run, string->text, call->values[0], call->variant))
        return call->self;
    size_t affix = call->values[0].string->text.length, start = call->variant == SIDE_LEFT ? affix : 0;
    return value_of_string(call->run, string_part(string, start, start + string->text.length - affix));
}

static Value find(const Call *call) {
    Run *run = call->run;
    Text needle = value_expect_string(run, call->values[0])->text, whole = call->self.string->text, window;
    if (!find_window(call, &window))
        return value_of_integer(-1);
    ptrdiff_t at = call->variant == SIDE_LEFT ? string_find(run, window, needle, 0) : find_last(run, window, needle);
    if (at < 0)
        return value_of_integer(-1);
    String before = {.text = text_slice(whole, 0, window.data - whole.data + at)};
    return value_of_integer((int64_t)string_length(run, &before));
}

static Value find_or_fail(const Call *call) {
    Value index = find(call);
    if (index.integer < 0)
        run_fail(call->run, "'index' did not find the text");
    return index;
}

static Value count(const Call *call) {
    Text needle = value_expect_string(call->run, call->values[0])->text, window;
    if (!find_window(call, &window))
        return value_of_integer(0);
    if (!needle.length)
        return value_of_integer((int64_t)string_length(call->run, &(String){.text = window}) + 1);
    int64_t found = 0;
    for (ptrdiff_t at = 0; (at = string_find(call->run, window, needle, at)) >= 0; at += (ptrdiff_t)needle.length)
        found++;
    return value_of_integer(found);
}

Value string_replace(Run *run, const String *string, const String *old, const String *new, Value most) {
    Text text = string->text;
    String out = {0};
    size_t copied = 0, from = 0;
    ptrdiff_t at;
    for (uint64_t limit = limit_of(run, most); limit && (at = string_find(run, text, old->text, from)) >= 0; limit--) {
        string_append_part(run, &out, string, copied, at);
        string_append(run, &out, new);
        from = copied = at + old->text.length;
        if (from == text.length)
            break;
        if (!old->text.length)
            next_point(text, &from);
    }
    if (!copied && !out.text.length)
        return value_of_string(run, (String){text, string->origins, .from_request = string->from_request});
    string_append_part(run, &out, string, copied, text.length);
    return value_of_string(run, out);
}

static Value replace(const Call *call) {
    const String *old = value_expect_string(call->run, call->values[0]);
    return string_replace(call->run, plain_self(call), old, value_expect_string(call->run, call->values[1]),
                          call->values[2]);
}

Value string_join(Run *run, const String *separator, const List *items) {
    String out = {0};
    run_charge(run, items->count);
    for (size_t i = 0; i < items->count; i++) {
        if (i)
            string_append(run, &out, separator);
        print_value(run, &out, list_at(items, i));
    }
    return value_of_string(run, out);
}

static Value join(const Call *call) {
    List items = value_items(call->run, call->values[0]);
    for (size_t i = 0; i < items.count; i++)
        value_expect_string(call->run, list_at(&items, i));
    return string_join(call->run, plain_self(call), &items);
}

static Value format(const Call *call) {
    return format_braces(call->run, plain_self(call), &call->arguments->positional, &call->arguments->keywords);
}

static Value justify(const Call *call) {
    Run *run = call->run;
    String space = {.text = text_of(" ")}, out = {0};
    String *fill = call->values[1].kind == VALUE_MISSING ? &space : value_expect_string(run, call->values[1]);
    if (string_length(run, fill) != 1)
        run_fail(run, "the fill must be one character");
    int64_t width = larger(0, value_expect_integer(run, call->values[0]));
    int64_t padding = larger(0, width - (int64_t)value_length(run, call->self));
    int64_t before = call->variant == SIDE_LEFT    ? 0
                     : call->variant == SIDE_RIGHT ? padding
                                                   : padding / 2 + (padding & width & 1);
    for (int64_t i = 0; i <= padding; i++)
        string_append(run, &out, i == before ? plain_self(call) : fill);
    return value_of_string(run, out);
}

bool string_has_case(Run *run, const String *string, Case wanted) {
    bool has_cased = false;
    run_charge(run, string->text.length);
    for (size_t at = 0; at < string->text.length;) {
        int32_t point = next_point(string->text, &at);
        if (point_is_cased(point) && !(wanted == CASE_LOWER ? point_is_lower : point_is_upper)(point))
            return false;
        has_cased |= point_is_cased(point);
    }
    return has_cased;
}

static Value has_case(const Call *call) {
    return value_of_boolean(string_has_case(call->run, call->self.string, call->variant));
}

typedef enum { CLASS_SPACE, CLASS_LETTER, CLASS_DECIMAL, CLASS_DIGIT, CLASS_ALPHANUMERIC } Class;

static bool is_in_class(Run *run, int32_t point, Class class) {
    const char *category = utf8proc_category_string(point);
    switch (class) {
    case CLASS_SPACE:
        return point_is_blank(point);
    case CLASS_LETTER:
        return category[0] == 'L';
    case CLASS_ALPHANUMERIC:
        return category[0] == 'L' || category[0] == 'N';
    default:
        if (class == CLASS_DIGIT && strcmp(category, "No") == 0) // Python counts some of these, such as ².
            run_fail(run, "'isdigit' is not supported for U+%04X", (unsigned)point);
        return strcmp(category, "Nd") == 0;
    }
}

static Value is_all(const Call *call) {
    Text text = call->self.string->text;
    bool matches = text.length;
    for (size_t at = 0; matches && at < text.length; run_charge(call->run, 1))
        matches = is_in_class(call->run, next_point(text, &at), call->variant);
    return value_of_boolean(matches);
}

static Value is_ascii(const Call *call) {
    return value_of_boolean(value_length(call->run, call->self) == call->self.string->text.length);
}

static const Builtin methods[] = {
    {"capitalize", change_case, "", CASE_CAPITAL},
    {"casefold", NULL, NULL, BUILTIN_UNSUPPORTED},
    {"center", justify, "width fillchar?", SIDE_BOTH},
    {"count", count, "sub start? end?", 0},
    {"encode", NULL, NULL, BUILTIN_UNSUPPORTED},
    {"endswith", starts_or_ends_with, "suffix start? end?", SIDE_RIGHT},
    {"expandtabs", NULL, NULL, BUILTIN_UNSUPPORTED},
    {"find", find, "sub start? end?", SIDE_LEFT},
    {"format", format, NULL, 0},
    {"format_map", NULL, NULL, BUILTIN_UNSUPPORTED},
    {"index", find_or_fail, "sub start? end?", SIDE_LEFT},
    {"isalnum", is_all, "", CLASS_ALPHANUMERIC},
    {"isalpha", is_all, "", CLASS_LETTER},
    {"isascii", is_ascii, "", 0},
    {"isdecimal", is_all, "", CLASS_DECIMAL},
    {"isdigit", is_all, "", CLASS_DIGIT},
    {"isidentifier", NULL, NULL, BUILTIN_UNSUPPORTED},
    {"islower", has_case, "", CASE_LOWER},
    {"isnumeric", NULL, NULL, BUILTIN_UNSUPPORTED},
    {"isprintable", NULL, NULL, BUILTIN_UNSUPPORTED},
    {"isspace", is_all, "", CLASS_SPACE},
    {"istitle", NULL, NULL, BUILTIN_UNSUPPORTED},
    {"isupper", has_case, "", CASE_UPPER},
    {"join", join, "iterable", 0},
    {"ljust", justify, "width fillchar?", SIDE_LEFT},
    {"lower", change_case, "", CASE_LOWER},
    {"lstrip", strip, "chars?", SIDE_LEFT},
    {"maketrans", NULL, NULL, BUILTIN_UNSUPPORTED},
    {"partition", partition, "sep", SIDE_LEFT},
    {"removeprefix", remove_affix, "prefix", SIDE_LEFT},
    {"removesuffix", remove_affix, "suffix", SIDE_RIGHT},
    {"replace", replace, "old new count?", 0},
    {"rfind", find, "sub start? end?", SIDE_RIGHT},
    {"rindex", find_or_fail, "sub start? end?", SIDE_RIGHT},
    {"rjust", justify, "width fillchar?", SIDE_RIGHT},
    {"rpartition", partition, "sep", SIDE_RIGHT},
    {"rsplit", split, "sep? maxsplit?", SIDE_RIGHT},
    {"rstrip", strip, "chars?", SIDE_RIGHT},
    {"split", split, "sep? maxsplit?", SIDE_LEFT},
    {"splitlines", split_lines, "keepends?", 0},
    {"startswith", starts_or_ends_with, "prefix start? end?", SIDE_LEFT},
    {"strip", strip, "chars?", SIDE_BOTH},
    {"swapcase", NULL, NULL, BUILTIN_UNSUPPORTED},
    {"title", change_case, "", CASE_TITLE},
    {"translate", NULL, NULL, BUILTIN_UNSUPPORTED},
    {"upper", change_case, "", CASE_UPPER},
    {"zfill", NULL, NULL, BUILTIN_UNSUPPORTED},
};

const Builtin *builtin_string_method(Text name) {
    return builtin_find(methods, COUNT_OF(methods), name);
}
