#include "text/grammar/regex.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "text/unicode.h"

typedef struct {
    Workspace *workspace;
    Text text;
    size_t at;
    int depth;
    Buffer set; // The Points of the class that is being read.
} Parser;

enum { NO_POINT = -1 };

static void *refuse(Parser *parser, const char *cause) {
    error_set(&parser->workspace->error, "%s", cause);
    return NULL;
}

static bool has_more(const Parser *parser) {
    return parser->at < parser->text.length && !failed(&parser->workspace->error);
}

static bool sees(const Parser *parser, const char *start) {
    return text_starts_with(text_slice(parser->text, parser->at, parser->text.length), text_of(start));
}

static bool skip(Parser *parser, const char *start) {
    bool is_there = sees(parser, start);
    parser->at += is_there ? strlen(start) : 0;
    return is_there;
}

// The text before the next `closer`, which is passed too.
static Text read_until(Parser *parser, const char *closer) {
    size_t start = parser->at;
    for (; has_more(parser); parser->at++)
        if (skip(parser, closer))
            return text_slice(parser->text, start, parser->at - 1);
    refuse(parser, "a bracket is not closed");
    return text_of("");
}

static Regex *new_regex(Parser *parser, Regex regex) {
    return workspace_copy(parser->workspace, &regex, sizeof regex);
}

static void add_points(Parser *parser, int32_t first, int32_t last) {
    if (first <= last && spend(parser->workspace, 16))
        buffer_append(&parser->set, &(Points){first, last}, sizeof(Points));
}

static void add_set(Parser *parser, const Points *set, size_t count, bool is_negated) {
    int32_t next = 0;
    for (size_t i = 0; i < count; next = set[i++].last + 1)
        add_points(parser, is_negated ? next : set[i].first, is_negated ? set[i].first - 1 : set[i].last);
    if (is_negated)
        add_points(parser, next, LAST_POINT);
}

static int compare_points(const void *a, const void *b) {
    return ((const Points *)a)->first - ((const Points *)b)->first;
}

// Empties the parser's set into a node.
static Regex *take_set(Parser *parser) {
    size_t count = BUFFER_COUNT(&parser->set, Points), kept = 0;
    workspace_check(parser->workspace, &parser->set);
    Points *set = workspace_copy(parser->workspace, parser->set.data, parser->set.length);
    buffer_truncate(&parser->set, 0);
    if (!set)
        return NULL;
    qsort(set, count, sizeof *set, compare_points);
    for (size_t i = 0; i < count; i++) {
        if (kept && set[i].first <= set[kept - 1].last + 1)
            set[kept - 1].last = larger(set[kept - 1].last, set[i].last);
        else
            set[kept++] = set[i];
    }
    return new_regex(parser, (Regex){REGEX_SET, .set = set, .set_count = kept});
}

// The general categories that a name stands for, one bit each in utf8proc's order.
static uint32_t categories_named(Text name) {
    static const char codes[] = "CnLuLlLtLmLoMnMcMeNdNlNoPcPdPsPePiPfPoSmScSkSoZsZlZpCcCfCsCo";
    static const char *const aliases[][2] = {{"Letter", "L"},
                                             {"Mark", "M"},
                                             {"Number", "N"},
                                             {"Punctuation", "P"},
                                             {"Symbol", "S"},
                                             {"digit", "Nd"},
                                             {"Separator", "Z"},
                                             {"Uppercase_Letter", "Lu"},
                                             {"Lowercase_Letter", "Ll"},
                                             {"Decimal_Number", "Nd"}};
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (text_is(name, aliases[i][0]))
            name = text_of(aliases[i][1]);
    uint32_t categories = 0;
    for (size_t i = 0; name.length && codes[2 * i]; i++)
        categories |= (uint32_t)text_starts_with((Text){codes + 2 * i, 2}, name) << i;
    return categories;
}

static void add_property(Parser *parser, bool is_negated) {
    Text name = skip(parser, "{") ? read_until(parser, "}") : text_of("");
    uint32_t categories = categories_named(name);
    if (!categories)
        error_set(&parser->workspace->error, "\\p{%.*s} is not supported, only general categories such as \\p{L}",
                  TEXT_ARGUMENTS(name));
    if (!spend(parser->workspace, LAST_POINT / 2))
        return;
    int32_t first = 0;
    for (int32_t point = 0; point <= LAST_POINT; point++) {
        if ((categories >> utf8proc_category(point) & 1) == is_negated) {
            add_points(parser, first, point - 1);
            first = point + 1;
        }
    }
    add_points(parser, first, LAST_POINT);
}

// Adds \d and its like to the set.
static bool add_class_escape(Parser *parser, int32_t letter) {
    static const Points digits[] = {{'0', '9'}}, word[] = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    static const Points spaces[] = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680},
                                    {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F},
                                    {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
    if (letter == 'd' || letter == 'D')
        add_set(parser, digits, COUNT_OF(digits), letter == 'D');
    else if (letter == 'w' || letter == 'W')
        add_set(parser, word, COUNT_OF(word), letter == 'W');
    else if (letter == 's' || letter == 'S')
        add_set(parser, spaces, COUNT_OF(spaces), letter == 'S');
    else if (letter == 'p' || letter == 'P')
        add_property(parser, letter == 'P');
    else
        return false;
    return true;
}

static int32_t read_code(Parser *parser, size_t digits) {
    int64_t point = digits >= 1 && digits <= 6 ? read_hexadecimal(parser->text, parser->at, digits) : -1;
    if (point < 0 || point > LAST_POINT) {
        refuse(parser, "a hexadecimal escape is malformed");
        return NO_POINT;
    }
    parser->at += digits;
    return point;
}

static int32_t read_unicode_escape(Parser *parser) {
    if (skip(parser, "{")) {
        Parser inside = *parser;
        return read_code(&inside, read_until(parser, "}").length);
    }
    int32_t high = read_code(parser, 4);
    int64_t low = sees(parser, "\\u") ? read_hexadecimal(parser->text, parser->at + 2, 4) : -1;
    if (high >> 10 != 0xD800 >> 10 || low >> 10 != 0xDC00 >> 10)
        return high;
    parser->at += 6;
    return 0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF));
}

// One character, or NO_POINT for a class, which is added to the set.
static int32_t read_character(Parser *parser, bool is_in_class) {
    static const char letters[] = "tnvfr";
    if (!skip(parser, "\\"))
        return next_point(parser->text, &parser->at);
    if (!has_more(parser)) {
        refuse(parser, "it ends in a backslash");
        return NO_POINT;
    }
    int32_t letter = next_point(parser->text, &parser->at);
    int following = has_more(parser) ? (uint8_t)parser->text.data[parser->at] : 0;
    if (letter >= 0x80 || !isalnum(letter))
        return letter;
    if (strchr(letters, letter))
        return '\t' + (strchr(letters, letter) - letters);
    if (letter == 'x' || letter == 'u')
        return letter == 'x' ? read_code(parser, 2) : read_unicode_escape(parser);
    if (letter == 'c' && following < 0x80 && isalpha(following))
        return parser->text.data[parser->at++] % 32;
    if ((letter == '0' && !isdigit(following)) || (letter == 'b' && is_in_class))
        return letter == 'b' ? '\b' : 0;
    if (!add_class_escape(parser, letter))
        error_set(&parser->workspace->error, "\\%c is not supported", letter);
    return NO_POINT;
}

static void add_character(Parser *parser, int32_t point) {
    if (point != NO_POINT)
        add_points(parser, point, point);
}

static Regex *read_class(Parser *parser) {
    bool is_negated = skip(parser, "^");
    while (has_more(parser) && !sees(parser, "]")) {
        if (sees(parser, "[:"))
            return refuse(parser, "POSIX classes are not supported");
        int32_t first = read_character(parser, true);
        add_character(parser, first);
        if (first == NO_POINT || sees(parser, "-]") || !skip(parser, "-") || !has_more(parser))
            continue;
        int32_t last = read_character(parser, true);
        if (last == NO_POINT)
            add_character(parser, '-');
        else if (last < first)
            return refuse(parser, "a range of characters is out of order");
        add_points(parser, first, last);
    }
    Regex *class = skip(parser, "]") ? take_set(parser) : refuse(parser, "a [ is not closed");
    if (!class || !is_negated)
        return class;
    add_set(parser, class->set, class->set_count, true);
    return take_set(parser);
}

static Regex *read_choice(Parser *parser);

static Regex *read_group(Parser *parser) {
    RegexKind kind = skip(parser, "?=") ? REGEX_AHEAD : skip(parser, "?!") ? REGEX_NOT_AHEAD : REGEX_SEQUENCE;
    if (kind == REGEX_SEQUENCE && (sees(parser, "?<=") || sees(parser, "?<!")))
        return refuse(parser, "lookbehind is not supported");
    if (kind == REGEX_SEQUENCE && (skip(parser, "?<") || skip(parser, "?P<")))
        read_until(parser, ">");
    else if (kind == REGEX_SEQUENCE && !skip(parser, "?:") && sees(parser, "?"))
        return refuse(parser, "flags and groups such as (?i) are not supported");
    if (++parser->depth > MAX_PATTERN_DEPTH)
        return refuse(parser, "groups are nested more than 64 deep");
    Regex *inside = read_choice(parser);
    parser->depth--;
    return skip(parser, ")") ? new_regex(parser, (Regex){kind, .child = inside}) : refuse(parser, "a ( is not closed");
}

static Regex *read_atom(Parser *parser) {
    static const Points line_ends[] = {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}};
    if (skip(parser, "("))
        return read_group(parser);
    if (skip(parser, "["))
        return read_class(parser);
    if (skip(parser, "^") || skip(parser, "\\A"))
        return new_regex(parser, (Regex){.kind = REGEX_START});
    if (skip(parser, "$") || skip(parser, "\\Z") || skip(parser, "\\z"))
        return new_regex(parser, (Regex){.kind = REGEX_END});
    if (sees(parser, "*") || sees(parser, "+") || sees(parser, "?"))
        return refuse(parser, "a quantifier has nothing to repeat");
    if (skip(parser, "."))
        add_set(parser, line_ends, COUNT_OF(line_ends), true);
    else
        add_character(parser, read_character(parser, false));
    return take_set(parser);
}

static int32_t read_count(Parser *parser, int32_t otherwise) {
    size_t start = parser->at;
    int64_t count = 0;
    while (has_more(parser) && isdigit((uint8_t)parser->text.data[parser->at]))
        count = smaller(count * 10 + parser->text.data[parser->at++] - '0', ANY_COUNT - 1);
    return parser->at > start ? count : otherwise;
}

// A brace that begins no count stands for itself.
static bool read_braces(Parser *parser, Regex *repeat) {
    size_t start = parser->at;
    if (!skip(parser, "{"))
        return false;
    repeat->least = read_count(parser, -1);
    repeat->most = skip(parser, ",") ? read_count(parser, ANY_COUNT) : repeat->least;
    if (repeat->most < 0 || !skip(parser, "}"))
        parser->at = start;
    else if (repeat->least < 0 || repeat->least > repeat->most)
        refuse(parser, "a count in braces lacks its minimum, or is out of order");
    return parser->at > start;
}

static Regex *read_repeat(Parser *parser) {
    Regex repeat = {REGEX_REPEAT, .child = read_atom(parser), .most = ANY_COUNT};
    if (skip(parser, "+"))
        repeat.least = 1;
    else if (skip(parser, "?"))
        repeat.most = 1;
    else if (!skip(parser, "*") && !read_braces(parser, &repeat))
        return repeat.child;
    skip(parser, "?"); // Laziness changes no verdict.
    return new_regex(parser, repeat);
}

static void adopt(Regex *parent, Regex *child) {
    if (child) {
        child->previous = parent->child;
        parent->child = child;
    }
}

static Regex *read_choice(Parser *parser) {
    Regex choice = {.kind = REGEX_CHOICE};
    do {
        Regex sequence = {.kind = REGEX_SEQUENCE};
        while (has_more(parser) && !sees(parser, "|") && !sees(parser, ")"))
            adopt(&sequence, read_repeat(parser));
        adopt(&choice, new_regex(parser, sequence));
    } while (skip(parser, "|"));
    return new_regex(parser, choice);
}

const Regex *regex_parse(Workspace *workspace, Text pattern) {
    Parser parser = {.workspace = workspace, .text = pattern};
    if (pattern.length > MAX_PATTERN_BYTES)
        return refuse(&parser, "longer than 8192 bytes");
    const Regex *regex = read_choice(&parser);
    if (has_more(&parser))
        refuse(&parser, "a ) closes nothing");
    buffer_free(&parser.set);
    return failed(&workspace->error) ? NULL : regex;
}
