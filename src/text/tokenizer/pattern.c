#include "text/tokenizer/pattern.h"

#include <stdio.h>

#include "text/unicode.h"

enum { STACK_START_BYTES = 32 << 10, STACK_MAX_BYTES = 256 << 20 };
enum { FREE_STEPS = 1024, BASE_STEPS = 200 * 1000 * 1000, STEPS_PER_BYTE = 256 };
enum { BASE_BYTES = 1 << 20, BYTES_PER_BYTE = 128 };

bool matcher_open(Matcher *matcher) {
    *matcher = (Matcher){.match = pcre2_match_data_create(1, NULL), .context = pcre2_match_context_create(NULL)};
    matcher_allow(matcher, 0);
    return matcher->match && matcher->context && pcre2_set_match_limit(matcher->context, FREE_STEPS) == 0 &&
           pcre2_set_heap_limit(matcher->context, STACK_MAX_BYTES >> 10) == 0;
}

void matcher_allow(Matcher *matcher, size_t length) {
    matcher->steps_left = BASE_STEPS + STEPS_PER_BYTE * length;
    matcher->bytes_left = BASE_BYTES + BYTES_PER_BYTE * length;
}

bool matcher_charge(Matcher *matcher, const Buffer *rewritten, Error *error) {
    if (rewritten->failed)
        return fail_memory(error);
    if (rewritten->length > matcher->bytes_left)
        return fail(error, "the tokenizer's steps rewrite the text to more than %d times its size", BYTES_PER_BYTE);
    matcher->bytes_left -= rewritten->length;
    return true;
}

void matcher_close(Matcher *matcher) {
    pcre2_match_data_free(matcher->match);
    pcre2_match_context_free(matcher->context);
    pcre2_jit_stack_free(matcher->stack);
}

Pattern pattern_of_class(bool (*is_member)(int32_t point)) {
    Pattern pattern = {.is_member = is_member};
    for (int32_t point = 0; point < 128; point++)
        pattern.is_ascii_member[point] = is_member(point);
    return pattern;
}

void pattern_free(Pattern *pattern) {
    pcre2_code_free(pattern->code);
}

typedef struct {
    Text rest;
    Buffer out;
    const char *unsupported;
} Translation;

static bool take(Translation *translation, const char *start) {
    if (!text_starts_with(translation->rest, text_of(start)))
        return false;
    translation->rest = text_slice(translation->rest, strlen(start), translation->rest.length);
    return true;
}

static void copy(Translation *translation, size_t length) {
    length = length < translation->rest.length ? length : translation->rest.length;
    buffer_append(&translation->out, translation->rest.data, length);
    translation->rest = text_slice(translation->rest, length, translation->rest.length);
}

static void copy_through(Translation *translation, char last) {
    const char *found = memchr(translation->rest.data, last, translation->rest.length);
    copy(translation, found ? (size_t)(found - translation->rest.data) + 1 : SIZE_MAX);
}

static pcre2_code *compile(Text expression, int *status) {
    size_t offset;
    uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C | PCRE2_USE_OFFSET_LIMIT;
    return pcre2_compile((PCRE2_SPTR)expression.data, expression.length, options, status, &offset, NULL);
}

// To PCRE2 a bare script name also means the punctuation that the script shares with others.
static void translate_property(Translation *translation, char letter) {
    const char *end = memchr(translation->rest.data, '}', translation->rest.length);
    Text name = {translation->rest.data, end ? (size_t)(end - translation->rest.data) : 0};
    char as_script[160];
    snprintf(as_script, sizeof as_script, "\\p{sc=%.*s}", TEXT_ARGUMENTS(name));
    int status;
    pcre2_code *script = compile(text_of(as_script), &status);
    translation->out.failed |= !script && status == PCRE2_ERROR_HEAP_FAILED;
    buffer_print(&translation->out, "\\%c{%s", letter, script ? "sc=" : "");
    pcre2_code_free(script);
    copy_through(translation, '}');
}

#define SPACES "\\t-\\r \\x{85}\\p{Z}"
#define WORDS "\\p{L}\\p{M}\\p{Nd}\\p{Nl}\\p{Pc}"

static void translate_item(Translation *translation, bool in_class) {
    static const struct {
        const char *escape, *alone, *in_class;
    } escapes[] = {
        {"\\s", "[" SPACES "]", SPACES}, {"\\S", "[^" SPACES "]", "\\P{White_Space}"}, {"\\w", "[" WORDS "]", WORDS},
        {"\\W", "[^" WORDS "]", "\\W"},  {"\\h", "[0-9A-Fa-f]", "0-9A-Fa-f"},          {"\\v", "\\x0B", "\\x0B"},
    };
    for (size_t i = 0; i < COUNT_OF(escapes); i++) {
        if (take(translation, escapes[i].escape)) {
            buffer_append_text(&translation->out, text_of(in_class ? escapes[i].in_class : escapes[i].alone));
            return;
        }
    }
    if (take(translation, "\\p{")) {
        translate_property(translation, 'p');
    } else if (take(translation, "\\P{")) {
        translate_property(translation, 'P');
    } else if (take(translation, "\\u")) {
        buffer_print(&translation->out, "\\x{");
        copy(translation, 4);
        buffer_print(&translation->out, "}");
    } else if (text_starts_with(translation->rest, text_of("\\x{"))) {
        copy_through(translation, '}');
    } else {
        copy(translation, translation->rest.data[0] == '\\' ? 2 : 1);
    }
}

// Stops after the closing bracket, or after an "&&[", for which it returns true.
static bool translate_members(Translation *translation) {
    buffer_print(&translation->out, "[");
    bool intersects = false;
    while (translation->rest.length && !take(translation, "]") && !(intersects = take(translation, "&&["))) {
        if (take(translation, "[") || take(translation, "&&"))
            translation->unsupported = "a class inside a class";
        else
            translate_item(translation, true);
    }
    buffer_print(&translation->out, "]");
    return intersects;
}

// PCRE2 has no intersections, so [A&&[B]] becomes (?:[A](?<=[B])).
static void translate_class(Translation *translation) {
    bool is_negated = text_starts_with(translation->rest, text_of("^"));
    Translation first = {.rest = translation->rest};
    bool intersects = translate_members(&first);
    buffer_free(&first.out);
    buffer_print(&translation->out, intersects ? "(?:" : "");
    translate_members(translation);
    if (!intersects)
        return;
    buffer_print(&translation->out, "(?<=");
    if (is_negated || translate_members(translation) || !take(translation, "]"))
        translation->unsupported = "this form of &&";
    buffer_print(&translation->out, "))");
}

static void translate(Translation *translation) {
    while (translation->rest.length && !translation->unsupported) {
        // Each of these three means one thing to Oniguruma and another to PCRE2.
        if (take(translation, "(?m"))
            translation->unsupported = "(?m)";
        else if (take(translation, "}+"))
            translation->unsupported = "{n,m}+";
        else if (take(translation, "{,"))
            buffer_print(&translation->out, "{0,");
        else if (take(translation, "["))
            translate_class(translation);
        else
            translate_item(translation, false);
    }
}

bool pattern_compile(Pattern *pattern, Text expression, Error *error) {
    Translation translation = {.rest = expression};
    translate(&translation);
    int status = 0;
    if (translation.out.failed)
        fail_memory(error);
    else if (translation.unsupported)
        error_set(error, "%s is not supported", translation.unsupported);
    else
        *pattern = (Pattern){.code = compile(buffer_text(&translation.out), &status)};
    buffer_free(&translation.out);
    if (status == PCRE2_ERROR_HEAP_FAILED)
        return fail_memory(error);
    if (!pattern->code) {
        PCRE2_UCHAR cause[160] = "";
        pcre2_get_error_message(status, cause, sizeof cause);
        error_set(error, "%s", cause);
        return fail_in(error, "the pattern \"%.*s\"", TEXT_ARGUMENTS(expression));
    }
    size_t code_bytes = 0; // It stays 0 where the pattern itself declines machine code.
    pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE);
    pcre2_pattern_info(pattern->code, PCRE2_INFO_JITSIZE, &code_bytes);
    pattern->has_machine_code = code_bytes > 0;
    return true;
}

static bool grow_stack(Matcher *matcher) {
    if (matcher->stack)
        return false;
    matcher->stack = pcre2_jit_stack_create(STACK_START_BYTES, STACK_MAX_BYTES, NULL);
    pcre2_jit_stack_assign(matcher->context, NULL, matcher->stack);
    return matcher->stack != NULL;
}

static int match_from(const Search *search, size_t from, Matcher *matcher) {
    int status;
    do
        status = (search->pattern->has_machine_code ? pcre2_jit_match : pcre2_match)(
            search->pattern->code, (PCRE2_SPTR)search->text.data, search->text.length, from, PCRE2_NO_UTF_CHECK,
            matcher->match, matcher->context);
    while (status == PCRE2_ERROR_JIT_STACKLIMIT && grow_stack(matcher));
    return status;
}

// PCRE2 limits the steps at each place, not their sum, and does not say how many it took. So this tries one place at a
// time, under a rising limit, and pays for each limit in full.
static int match_dearly(const Search *search, size_t from, Matcher *matcher) {
    int status = PCRE2_ERROR_NOMATCH;
    for (size_t at = from, limit = FREE_STEPS; at <= search->text.length;) {
        pcre2_set_offset_limit(matcher->context, at);
        pcre2_set_match_limit(matcher->context, (uint32_t)limit);
        status = match_from(search, at, matcher);
        if (status == PCRE2_ERROR_NOMATCH) {
            at += at < search->text.length ? point_length(search->text.data[at]) : 1;
            limit = FREE_STEPS;
        } else if (status == PCRE2_ERROR_MATCHLIMIT && (limit *= 4) <= matcher->steps_left && limit <= UINT32_MAX) {
            matcher->steps_left -= limit;
        } else {
            break;
        }
    }
    pcre2_set_offset_limit(matcher->context, PCRE2_UNSET);
    pcre2_set_match_limit(matcher->context, FREE_STEPS);
    return status;
}

static bool find_expression(Search *search, size_t from, Matcher *matcher, Error *error) {
    int status = match_from(search, from, matcher);
    if (status == PCRE2_ERROR_MATCHLIMIT)
        status = match_dearly(search, from, matcher);
    if (status == PCRE2_ERROR_MATCHLIMIT)
        return fail(error, "the tokenizer's pattern takes more than %d million steps, and %d for each byte of the text",
                    BASE_STEPS / 1000000, STEPS_PER_BYTE);
    if (status == PCRE2_ERROR_NOMATCH)
        return false;
    if (status == PCRE2_ERROR_NOMEMORY || (status == PCRE2_ERROR_JIT_STACKLIMIT && !matcher->stack))
        return fail_memory(error);
    if (status < 0)
        return fail(error, "the tokenizer's pattern needs more than %d MiB for this text", STACK_MAX_BYTES >> 20);
    const size_t *offsets = pcre2_get_ovector_pointer(matcher->match);
    search->match = (Range){offsets[0], offsets[1]};
    return true;
}

static bool find_member(Search *search, size_t from) {
    const Pattern *pattern = search->pattern;
    for (size_t at = from; at < search->text.length;) {
        size_t start = at;
        int32_t point = next_point(search->text, &at);
        if (point < 128 ? pattern->is_ascii_member[point] : pattern->is_member(point)) {
            search->match = (Range){start, at};
            return true;
        }
    }
    return false;
}

// Literals here are a few bytes long, for which memmem's set-up would cost more than the search.
static bool find_literal(Search *search, size_t from) {
    Text text = search->text, literal = search->pattern->literal;
    for (const char *found; (found = memchr(text.data + from, literal.data[0], text.length - from)); from++) {
        from = found - text.data;
        if (literal.length == 1 || text_starts_with(text_slice(text, from, text.length), literal)) {
            search->match = (Range){from, from + literal.length};
            return true;
        }
    }
    return false;
}

bool search_next(Search *search, Matcher *matcher, Error *error) {
    size_t from = search->match.end;
    if (search->pattern->is_member)
        return find_member(search, from);
    if (!search->pattern->code)
        return search->pattern->literal.length && find_literal(search, from);
    bool follows_match = search->has_match;
    if (follows_match && from == search->text.length)
        return false;
    search->has_match = find_expression(search, from, matcher, error);
    // An empty match does not count where the last one ended.
    if (search->has_match && follows_match && search->match.end == from)
        return find_expression(search, from + point_length(search->text.data[from]), matcher, error);
    return search->has_match;
}
