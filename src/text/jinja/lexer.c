#include "text/jinja/lexer.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "private/saved_text.h"

typedef struct {
    Run *run;
    Text source; // Ends in a NUL, so looking ahead is safe.
    size_t at;
    Lexeme **tail;
} Lexer;

// Jinja reads every line ending as "\n", and drops the last.
static Text clean_source(Run *run, Text source) {
    source = text_slice(source, byte_order_mark_length(source.data, source.length), source.length);
    char *clean = run_allocate(run, source.length + 1, 1);
    memcpy(clean, source.data, source.length);
    size_t length = unify_line_ends(clean, source.length);
    clean[length] = '\0';
    TextFault fault = find_encoding_fault(clean, length, false);
    if (fault.cause) {
        run->line = (int)fault.line;
        run_fail(run, "%s", fault.cause);
    }
    if (length && clean[length - 1] == '\n')
        clean[--length] = '\0';
    run->line = 1;
    return (Text){clean, length};
}

static const char *here(const Lexer *lexer) {
    return lexer->source.data + lexer->at;
}

static void move_to(Lexer *lexer, size_t offset) {
    while (lexer->at < offset)
        lexer->run->line += lexer->source.data[lexer->at++] == '\n';
}

static bool is_at(const Lexer *lexer, size_t offset, const char *text) {
    return strncmp(lexer->source.data + offset, text, strlen(text)) == 0;
}

static size_t after_space(const Lexer *lexer, size_t offset) {
    for (size_t next = offset; offset < lexer->source.length && point_is_blank(next_point(lexer->source, &next));)
        offset = next;
    return offset;
}

static void emit(Lexer *lexer, LexemeKind kind, size_t end, Value value) {
    Lexeme *lexeme = RUN_NEW(lexer->run, Lexeme, 1);
    *lexeme = (Lexeme){kind, lexer->run->line, text_slice(lexer->source, lexer->at, end), value, lexeme};
    *lexer->tail = lexeme;
    lexer->tail = &lexeme->next;
    move_to(lexer, end);
}

// The text up to a tag, less the white space that the tag removes.
static void emit_text(Lexer *lexer, size_t tag) {
    String text = {.text = text_slice(lexer->source, lexer->at, tag)};
    size_t end = tag;
    if (tag < lexer->source.length) {
        size_t blank = lexer->at + string_strip(lexer->run, &text, NULL, SIDE_RIGHT).text.length, line = tag;
        while (line > blank && lexer->source.data[line - 1] != '\n')
            line--;
        char sign = lexer->source.data[tag + 2];
        if (sign == '-')
            end = blank;
        else if (sign != '+' && !is_at(lexer, tag, "{{") && (!line || lexer->source.data[line - 1] == '\n'))
            end = line;
    }
    if (end > lexer->at)
        emit(lexer, LEXEME_TEXT, end, value_of_text(lexer->run, text_slice(lexer->source, lexer->at, end)));
    move_to(lexer, tag);
}

static size_t after_opening(const Lexer *lexer, size_t tag) {
    return tag + 2 + (is_at(lexer, tag + 2, "-") || is_at(lexer, tag + 2, "+"));
}

// Where the text resumes if the tag closes at `offset`, or else 0.
static size_t after_closing(const Lexer *lexer, size_t offset, const char *closing) {
    bool is_output = closing[0] == '}';
    if (is_at(lexer, offset, "-") && is_at(lexer, offset + 1, closing))
        return after_space(lexer, offset + 3);
    if (!is_output && is_at(lexer, offset, "+") && is_at(lexer, offset + 1, closing))
        return offset + 3;
    if (is_at(lexer, offset, closing))
        return offset + 2 + (!is_output && is_at(lexer, offset + 2, "\n"));
    return 0;
}

// Where the closing stands if the tag holds just this word, or else 0.
static size_t match_word_tag(const Lexer *lexer, size_t tag, const char *word) {
    if (!is_at(lexer, tag, "{%"))
        return 0;
    size_t start = after_space(lexer, after_opening(lexer, tag));
    if (!is_at(lexer, start, word))
        return 0;
    size_t closing = after_space(lexer, start + strlen(word));
    return after_closing(lexer, closing, "%}") ? closing : 0;
}

static void skip_comment(Lexer *lexer) {
    for (size_t at = after_opening(lexer, lexer->at); at < lexer->source.length; at++) {
        size_t end = after_closing(lexer, at, "#}");
        if (end) {
            move_to(lexer, end);
            return;
        }
    }
    run_fail(lexer->run, "a comment is not closed");
}

static void lex_raw(Lexer *lexer, size_t closing) {
    // Unlike other tags, this one keeps the line break after it.
    move_to(lexer, is_at(lexer, closing, "%}") ? closing + 2 : after_closing(lexer, closing, "%}"));
    for (size_t tag = lexer->at; tag < lexer->source.length; tag++) {
        closing = match_word_tag(lexer, tag, "endraw");
        if (closing) {
            emit_text(lexer, tag);
            move_to(lexer, after_closing(lexer, closing, "%}"));
            return;
        }
    }
    run_fail(lexer->run, "'raw' has no 'endraw'");
}

static int32_t read_code(Lexer *lexer, size_t *at, int base, size_t fewest, size_t most) {
    const char *start = lexer->source.data + *at;
    char digits[9] = {0};
    size_t count = 0;
    for (; count < most && (base == 8 ? start[count] >= '0' && start[count] < '8' : isxdigit((uint8_t)start[count]));
         count++)
        digits[count] = start[count];
    long long code = strtoll(digits, NULL, base);
    if (count < fewest || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
        run_fail(lexer->run, "an escape in a string does not name a character");
    *at += count;
    return (int32_t)code;
}

// `*at` follows the backslash.
static void read_escape(Lexer *lexer, String *out, size_t *at) {
    static const char simple[256] = {['\\'] = '\\', ['\''] = '\'', ['"'] = '"',  ['a'] = '\a', ['b'] = '\b',
                                     ['f'] = '\f',  ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t', ['v'] = '\v'};
    static const uint8_t hexadecimal_digits[256] = {['x'] = 2, ['u'] = 4, ['U'] = 8};
    uint8_t letter = lexer->source.data[*at];
    size_t digits = hexadecimal_digits[letter];
    if (letter == 'N' || letter >= 0x80)
        run_fail(lexer->run, "an escape in a string is not supported");
    *at += simple[letter] || digits || letter == '\n';
    if (simple[letter])
        string_append_point(lexer->run, out, simple[letter], false);
    else if (digits)
        string_append_point(lexer->run, out, read_code(lexer, at, 16, digits, digits), false);
    else if (letter >= '0' && letter < '8')
        string_append_point(lexer->run, out, read_code(lexer, at, 8, 1, 3), false);
    else if (letter != '\n')
        string_write(lexer->run, out, "\\");
}

static void lex_string(Lexer *lexer) {
    const char stops[] = {*here(lexer), '\\', '\0'};
    String out = {0};
    for (size_t at = lexer->at + 1;;) {
        size_t end = at + strcspn(lexer->source.data + at, stops);
        string_append_text(lexer->run, &out, text_slice(lexer->source, at, end), false);
        if (end == lexer->source.length)
            run_fail(lexer->run, "a string is not closed");
        at = end + 1;
        if (lexer->source.data[end] != '\\') {
            emit(lexer, LEXEME_STRING, at, value_of_string(lexer->run, out));
            return;
        }
        read_escape(lexer, &out, &at);
    }
}

static const char *after_digits(const char *at, const char *digits) {
    while (*at && (strchr(digits, *at) || (*at == '_' && at[1] && strchr(digits, at[1]))))
        at++;
    return at;
}

static const char *after_fraction(const char *at) {
    if (at[0] == '.' && isdigit((uint8_t)at[1]))
        at = after_digits(at + 1, "0123456789");
    if (*at != 'e' && *at != 'E')
        return at;
    const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
    return isdigit((uint8_t)*exponent) ? after_digits(exponent, "0123456789") : at;
}

static void lex_number(Lexer *lexer) {
    const char *start = here(lexer);
    int prefix = start[0] == '0' ? tolower((uint8_t)start[1]) : 0;
    int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    const char *whole =
        base == 10 ? after_digits(start, "0123456789") : after_digits(start += 2, "0123456789abcdefABCDEF");
    const char *end = base == 10 && start[-1] != '.' ? after_fraction(whole) : whole; // `a.0.1` holds no float.
    char *digits = run_allocate(lexer->run, end - start + 1, 1), *rest = digits;
    for (const char *at = start; at < end; at++) {
        if (*at != '_')
            *rest++ = *at;
    }
    errno = 0;
    Value value = end > whole ? value_of_real(strtod(digits, &rest)) : value_of_integer(strtoll(digits, &rest, base));
    if (end == whole && (errno || *rest || !*digits || (base == 10 && *digits == '0' && value.integer)))
        run_fail(lexer->run, "an integer is malformed, or beyond 64 bits");
    emit(lexer, LEXEME_NUMBER, end - lexer->source.data, value);
}

// Returns by how much the symbol deepens the brackets.
static int lex_symbol(Lexer *lexer) {
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (is_at(lexer, lexer->at, pairs[i])) {
            emit(lexer, LEXEME_SYMBOL, lexer->at + 2, NONE);
            return 0;
        }
    }
    char symbol = *here(lexer);
    if (!strchr("+-/*%~[](){}<>=.:|,", symbol)) {
        size_t end = lexer->at;
        next_point(lexer->source, &end);
        run_fail(lexer->run, "unexpected '%.*s'", (int)(end - lexer->at), here(lexer));
    }
    emit(lexer, LEXEME_SYMBOL, lexer->at + 1, NONE);
    return strchr("([{", symbol) ? 1 : strchr(")]}", symbol) ? -1 : 0;
}

static void lex_name(Lexer *lexer) {
    size_t end = lexer->at;
    while (isalnum((uint8_t)lexer->source.data[end]) || lexer->source.data[end] == '_')
        end++;
    emit(lexer, LEXEME_NAME, end, NONE);
}

static void lex_tag(Lexer *lexer, bool is_output) {
    int line = lexer->run->line, brackets = 0;
    emit(lexer, is_output ? LEXEME_OPEN_OUTPUT : LEXEME_OPEN_BLOCK, after_opening(lexer, lexer->at), NONE);
    for (move_to(lexer, after_space(lexer, lexer->at)); *here(lexer); move_to(lexer, after_space(lexer, lexer->at))) {
        uint8_t first = *here(lexer);
        size_t end = brackets > 0 ? 0 : after_closing(lexer, lexer->at, is_output ? "}}" : "%}");
        if (end) {
            emit(lexer, is_output ? LEXEME_CLOSE_OUTPUT : LEXEME_CLOSE_BLOCK, lexer->at + 2, NONE);
            move_to(lexer, end);
            return;
        }
        if (isdigit(first))
            lex_number(lexer);
        else if (isalpha(first) || first == '_')
            lex_name(lexer);
        else if (first == '\'' || first == '"')
            lex_string(lexer);
        else
            brackets += lex_symbol(lexer);
    }
    lexer->run->line = line;
    run_fail(lexer->run, brackets > 0 ? "a bracket is not closed" : "a tag is not closed");
}

static size_t next_tag(const Lexer *lexer) {
    const char *at = here(lexer);
    while ((at = strchr(at, '{')) && at[1] != '{' && at[1] != '%' && at[1] != '#')
        at++;
    return at ? (size_t)(at - lexer->source.data) : lexer->source.length;
}

const Lexeme *lex_template(Run *run, Text source) {
    Lexeme *first;
    Lexer lexer = {run, clean_source(run, source), .tail = &first};
    for (emit_text(&lexer, next_tag(&lexer)); *here(&lexer); emit_text(&lexer, next_tag(&lexer))) {
        size_t raw = match_word_tag(&lexer, lexer.at, "raw");
        if (raw)
            lex_raw(&lexer, raw);
        else if (here(&lexer)[1] == '#')
            skip_comment(&lexer);
        else
            lex_tag(&lexer, here(&lexer)[1] == '{');
    }
    emit(&lexer, LEXEME_END, lexer.at, NONE);
    return first;
}
