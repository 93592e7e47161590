// Upper and lower case as Python has them, with the mappings that lengthen a text or depend on its context.
#include <utf8proc.h>

#include "text/jinja/strings.h"

enum { DOTTED_I = 0x130, DOT_ABOVE = 0x307, SIGMA = 0x3A3, FINAL_SIGMA = 0x3C2, LONGEST_MAPPING = 4 };

static bool is_titlecase(int32_t point) {
    return utf8proc_category(point) == UTF8PROC_CATEGORY_LT;
}

bool point_is_lower(int32_t point) {
    return utf8proc_category(point) == UTF8PROC_CATEGORY_LL || point == 0xAA || point == 0xBA ||
           (utf8proc_toupper(point) != point && !is_titlecase(point));
}

bool point_is_upper(int32_t point) {
    return utf8proc_category(point) == UTF8PROC_CATEGORY_LU ||
           (utf8proc_tolower(point) != point && !is_titlecase(point));
}

bool point_is_cased(int32_t point) {
    return point_is_lower(point) || point_is_upper(point) || is_titlecase(point);
}

static bool is_case_ignorable(int32_t point) {
    utf8proc_category_t category = utf8proc_category(point);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME || category == UTF8PROC_CATEGORY_CF ||
           category == UTF8PROC_CATEGORY_LM || category == UTF8PROC_CATEGORY_SK || point == '\'' || point == '.' ||
           point == ':' || point == 0xB7 || point == 0x387 || point == 0x2018 || point == 0x2019;
}

static bool has_cased_neighbour(Text text, size_t offset, bool forwards) {
    while (forwards ? offset < text.length : offset > 0) {
        int32_t point = (forwards ? next_point : previous_point)(text, &offset);
        if (!is_case_ignorable(point))
            return point_is_cased(point);
    }
    return false;
}

static void append_lower(Run *run, String *out, const String *string, size_t start) {
    size_t end = start;
    int32_t point = next_point(string->text, &end);
    bool is_final = point == SIGMA && has_cased_neighbour(string->text, start, false) &&
                    !has_cased_neighbour(string->text, end, true);
    string_append_point(run, out, is_final ? FINAL_SIGMA : utf8proc_tolower(point), string_origin(string, start));
    if (point == DOTTED_I)
        string_append_point(run, out, DOT_ABOVE, string_origin(string, start));
}

// A letter whose capital is several letters, such as ß, folds to their small forms.
static void append_upper(Run *run, String *out, int32_t point, bool as_title, bool from_request) {
    int32_t folded[LONGEST_MAPPING];
    ptrdiff_t count = point < 0x80 || point_is_upper(point)
                          ? 1
                          : utf8proc_decompose_char(point, folded, LONGEST_MAPPING, UTF8PROC_CASEFOLD, &(int){0});
    if (count < 2 || count > LONGEST_MAPPING) {
        string_append_point(run, out, (as_title ? utf8proc_totitle : utf8proc_toupper)(point), from_request);
        return;
    }
    if (as_title && (point == 0x149 || (point >= 0x1F80 && point <= 0x1FFF)))
        run_fail(run, "the title case of U+%04X is not supported", (unsigned)point);
    for (ptrdiff_t i = 0; i < count; i++)
        string_append_point(run, out, as_title && i ? folded[i] : utf8proc_toupper(folded[i]), from_request);
}

static bool is_capital_after(int32_t previous, Case wanted) {
    switch (wanted) {
    case CASE_CAPITAL:
        return previous < 0;
    case CASE_TITLE:
        return previous < 0 || !point_is_cased(previous);
    case CASE_JINJA_TITLE:
        return previous < 0 || point_is_blank(previous) || (previous && previous < 0x80 && strchr("-({[<", previous));
    default:
        return wanted == CASE_UPPER;
    }
}

String string_change_case(Run *run, const String *string, Case wanted) {
    String out = {.is_markup = string->is_markup && wanted != CASE_JINJA_TITLE};
    int32_t previous = -1;
    for (size_t end = 0; end < string->text.length;) {
        size_t start = end;
        int32_t point = next_point(string->text, &end);
        if (is_capital_after(previous, wanted))
            append_upper(run, &out, point, wanted == CASE_CAPITAL || wanted == CASE_TITLE,
                         string_origin(string, start));
        else
            append_lower(run, &out, string, start);
        previous = point;
    }
    return out;
}
