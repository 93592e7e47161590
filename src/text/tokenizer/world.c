// RWKV World's vocabulary file has one token a line: its id, a Python string or bytes literal, and its length.
#include "text/tokenizer/parts.h"
#include "text/unicode.h"

bool world_unescape(Text literal, bool is_bytes, Buffer *out, Error *error) {
    buffer_truncate(out, 0);
    for (size_t at = 0; at < literal.length;) {
        char byte = literal.data[at++];
        if (byte != '\\') {
            buffer_append(out, &byte, 1);
            continue;
        }
        char kind = at < literal.length ? literal.data[at++] : '\0';
        size_t digits = kind == 'x' ? 2 : is_bytes ? 0 : kind == 'u' ? 4 : kind == 'U' ? 8 : 0;
        const char *kinds = "tnr\\'\"", *simple = kind ? strchr(kinds, kind) : NULL;
        int64_t value = digits ? read_hexadecimal(literal, at, digits) : simple ? "\t\n\r\\'\""[simple - kinds] : -1;
        if (value < 0 || value > 0x10FFFF)
            return fail(error, "the token \"%.*s\" has an invalid escape", TEXT_ARGUMENTS(literal));
        at += digits;
        if (is_bytes)
            buffer_append(out, &(char){(char)value}, 1);
        else
            append_point(out, (int32_t)value);
    }
    return !out->failed || fail_memory(error);
}

// -1 unless the text is a few digits.
static int64_t read_decimal(Text text) {
    int64_t value = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (i == 9 || text.data[i] < '0' || text.data[i] > '9')
            return -1;
        value = value * 10 + text.data[i] - '0';
    }
    return text.length ? value : -1;
}

static bool load_line(Tokenizer *tokenizer, Text line, Buffer *bytes, Error *error) {
    const char *first = memchr(line.data, ' ', line.length), *last = first;
    for (const char *at = first; at && at < line.data + line.length; at++)
        last = *at == ' ' ? at : last;
    bool is_bytes = first != last && first[1] == 'b';
    const char *quote = first != last ? first + 1 + is_bytes : NULL;
    if (!quote || last - quote < 2 || (*quote != '\'' && *quote != '"') || last[-1] != *quote)
        return fail(error, "expected an id, a quoted token and its length");
    if (!world_unescape((Text){quote + 1, last - quote - 2}, is_bytes, bytes, error))
        return false;
    if (read_decimal(text_slice(line, last + 1 - line.data, line.length)) != (int64_t)bytes->length)
        return fail(error, "the token does not have the stated length");
    int64_t id = read_decimal(text_slice(line, 0, first - line.data));
    Token *token = vocabulary_add(&tokenizer->vocabulary, id, buffer_text(bytes), error);
    if (!token)
        return false;
    token->is_piece = true;
    token->ends_generation = text_is(buffer_text(bytes), "\n\n"); // A blank line ends a turn, as GGUF files say too.
    return true;
}

bool world_load_file(Tokenizer *tokenizer, Text file, Error *error) {
    tokenizer->subwords.kind = SUBWORDS_LONGEST_MATCH;
    Buffer bytes = {0};
    for (size_t at = 0, number = 1; at < file.length && !failed(error); number++) {
        const char *newline = memchr(file.data + at, '\n', file.length - at);
        Text line = text_slice(file, at, newline ? (size_t)(newline - file.data) : file.length);
        at += line.length + 1;
        line.length -= text_ends_with(line, text_of("\r"));
        if (line.length && !load_line(tokenizer, line, &bytes, error))
            error_add_scope(error, "line %zu", number);
    }
    buffer_free(&bytes);
    return !failed(error);
}

bool tokenizer_is_world(const Tokenizer *tokenizer) {
    return tokenizer->subwords.kind == SUBWORDS_LONGEST_MATCH;
}
