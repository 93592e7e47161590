#include "text/tokenizer/tables.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>

#include "private/json_pairs.h"
#include "text/unicode.h"

typedef struct {
    Text text;
    size_t at;
} Cursor;

// The next byte that is not white space, or NUL.
static inline char peek(Cursor *cursor) {
    for (; cursor->at < cursor->text.length; cursor->at++) {
        char byte = cursor->text.data[cursor->at];
        if (!byte_is_blank(byte))
            return byte;
    }
    return '\0';
}

static inline bool take(Cursor *cursor, char byte) {
    bool is_next = peek(cursor) == byte;
    cursor->at += is_next;
    return is_next;
}

// What lies between the quotes, escapes and all.
static bool take_quoted(Cursor *cursor, Text *quoted) {
    if (!take(cursor, '"'))
        return false;
    Text text = cursor->text;
    for (size_t at = cursor->at; at < text.length; at += text.data[at] == '\\' ? 2 : 1) {
        if (text.data[at] == '"') {
            *quoted = text_slice(text, cursor->at, at);
            cursor->at = at + 1;
            return true;
        }
    }
    return false;
}

// Reads the digits after "\u", and a second escape if they are half of a surrogate pair. -1 if they are invalid.
static int32_t read_escaped_point(Text quoted, size_t *at) {
    Text escape = text_slice(quoted, *at - 2, quoted.length);
    int32_t pair = escaped_pair(escape.data, escape.length), unit = escaped_unit(escape.data, escape.length);
    *at += (pair ? PAIR_BYTES : ESCAPE_BYTES) - 2;
    return pair ? pair : utf8proc_codepoint_valid(unit) ? unit : -1;
}

// The string may lie in `scratch`.
static bool take_string(Cursor *cursor, Buffer *scratch, Text *string) {
    if (!take_quoted(cursor, string))
        return false;
    Text quoted = *string;
    if (!memchr(quoted.data, '\\', quoted.length))
        return true;
    buffer_truncate(scratch, 0);
    for (size_t at = 0; at < quoted.length;) {
        if (quoted.data[at++] != '\\') {
            buffer_append(scratch, quoted.data + at - 1, 1);
            continue;
        }
        char kind = quoted.data[at++];
        const char *kinds = "\"\\/bfnrt", *simple = kind ? strchr(kinds, kind) : NULL;
        int32_t point = simple ? "\"\\/\b\f\n\r\t"[simple - kinds] : kind == 'u' ? read_escaped_point(quoted, &at) : -1;
        if (point < 0)
            return false;
        append_point(scratch, point);
    }
    *string = buffer_text(scratch);
    return !scratch->failed;
}

// A table ends in a bracket, so the number ends inside it.
static bool take_number(Cursor *cursor, double *number) {
    char first = peek(cursor), *end;
    if (first != '-' && (first < '0' || first > '9'))
        return false;
    const char *start = cursor->text.data + cursor->at;
    *number = strtod(start, &end);
    cursor->at += end - start;
    return end > start && isfinite(*number);
}

// Stops at the comma or bracket that follows a value. What is skipped is checked by whoever reads it later.
static bool skip_value(Cursor *cursor) {
    Text quoted;
    for (size_t depth = 0;;) {
        char byte = peek(cursor);
        bool closes = byte == '}' || byte == ']';
        if (depth == 0 && (closes || byte == ','))
            return true;
        if (byte == '\0' || (byte == '"' && !take_quoted(cursor, &quoted)))
            return false;
        cursor->at += byte != '"';
        depth += (byte == '{' || byte == '[') - closes;
        if (closes && depth == 0)
            return true;
    }
}

static bool cut_object(Cursor *cursor, bool is_model, ModelTables *tables, Buffer *rest, size_t *copied) {
    if (!take(cursor, '{'))
        return false;
    for (bool is_first = true; !take(cursor, '}'); is_first = false) {
        Text key;
        if ((!is_first && !take(cursor, ',')) || !take_quoted(cursor, &key) || !take(cursor, ':'))
            return false;
        char first = peek(cursor);
        size_t start = cursor->at;
        bool opens_model = !is_model && first == '{' && text_is(key, "model");
        if (!(opens_model ? cut_object(cursor, true, tables, rest, copied) : skip_value(cursor)))
            return false;
        Text *table = text_is(key, "vocab") ? &tables->vocabulary : text_is(key, "merges") ? &tables->merges : NULL;
        if (is_model && table && (first == '{' || first == '[')) {
            *table = text_slice(cursor->text, start, cursor->at);
            buffer_append_text(rest, text_slice(cursor->text, *copied, start));
            buffer_append_text(rest, text_of("null"));
            *copied = cursor->at;
        }
    }
    return true;
}

bool tables_cut_out(Text file, ModelTables *tables, Buffer *rest) {
    Cursor cursor = {file, 0};
    size_t copied = 0;
    return is_valid_text(file) && cut_object(&cursor, false, tables, rest, &copied) &&
           buffer_append_text(rest, text_slice(file, copied, file.length));
}

static bool read_token(Cursor *cursor, bool has_scores, Vocabulary *vocabulary, Buffer *scratch, Error *error) {
    Text spelling;
    double number;
    if ((has_scores && !take(cursor, '[')) || !take_string(cursor, scratch, &spelling) ||
        !take(cursor, has_scores ? ',' : ':') || !take_number(cursor, &number) ||
        (has_scores ? !take(cursor, ']') : number != floor(number) || fabs(number) > 0x1p53))
        return false;
    int64_t id = has_scores ? vocabulary_size(vocabulary) : (int64_t)number;
    Token *token = vocabulary_add(vocabulary, id, spelling, error);
    if (!token)
        return false;
    token->is_piece = true;
    token->score = has_scores ? number : 0;
    return true;
}

bool tables_read_vocabulary(Text table, Vocabulary *vocabulary, Error *error) {
    // The host program's locale may write numbers with a comma.
    locale_t locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!locale)
        return fail_memory(error);
    locale_t previous = uselocale(locale);
    Cursor cursor = {table, 1};
    Buffer scratch = {0};
    bool has_scores = table.data[0] == '[';
    for (size_t index = 0; !failed(error) && !take(&cursor, has_scores ? ']' : '}'); index++) {
        if ((index == 0 || take(&cursor, ',')) && read_token(&cursor, has_scores, vocabulary, &scratch, error))
            continue;
        if (scratch.failed)
            fail_memory(error);
        else
            error_set(error, "entry %zu of \"vocab\" is not a token with its %s", index, has_scores ? "score" : "id");
    }
    buffer_free(&scratch);
    uselocale(previous);
    freelocale(locale);
    return !failed(error);
}

static bool read_merge(Cursor *cursor, uint32_t rank, Subwords *subwords, Buffer scratch[3], Error *error) {
    Text left, right;
    if (!take(cursor, '['))
        return take_string(cursor, &scratch[0], &left) &&
               (text_starts_with(left, text_of("#version")) ||
                bpe_add_merge_line(subwords, left, rank, &scratch[2], error));
    return take_string(cursor, &scratch[0], &left) && take(cursor, ',') && take_string(cursor, &scratch[1], &right) &&
           take(cursor, ']') && bpe_add_merge(subwords, left, right, rank, &scratch[2], error);
}

bool tables_read_merges(Text table, Subwords *subwords, Error *error) {
    Cursor cursor = {table, 0};
    if (!take(&cursor, '['))
        return fail(error, "\"merges\" must be an array");
    if (!lookup_reserve(&subwords->merges, vocabulary_size(subwords->vocabulary)))
        return fail_memory(error);
    Buffer scratch[3] = {0};
    for (uint32_t rank = 0; !failed(error) && !take(&cursor, ']'); rank++) {
        if ((rank == 0 || take(&cursor, ',')) && read_merge(&cursor, rank, subwords, scratch, error))
            continue;
        if (scratch[0].failed || scratch[1].failed)
            fail_memory(error);
        else
            error_set(error, "entry %u of \"merges\" is not a pair of tokens", rank);
    }
    for (int i = 0; i < 3; i++)
        buffer_free(&scratch[i]);
    return !failed(error);
}
