#include "text/tools/scanner.h"

#include "text/tools/plan.h"

// Leaves room for the request that brings the call back.
enum { MAX_DEPTH = JSON_MAX_DEPTH - 16 };

int scan_peek(Scanner *scanner) {
    if (scanner->at < scanner->text.length)
        return (unsigned char)scanner->text.data[scanner->at];
    scanner->is_starved = true;
    return -1;
}

static Text since(const Scanner *scanner, size_t start) {
    return text_slice(scanner->text, start, scanner->at);
}

static bool scan_one_of(Scanner *scanner, const char *set) {
    int byte = scan_peek(scanner);
    bool found = byte > 0 && strchr(set, byte);
    scanner->at += found;
    return found;
}

static Text scan_run(Scanner *scanner, const char *set) {
    size_t start = scanner->at;
    while (scan_one_of(scanner, set))
        continue;
    return since(scanner, start);
}

Text scan_blanks(Scanner *scanner) {
    return scan_run(scanner, " \t\r\n");
}

bool scan_sees(Scanner *scanner, Text expected) {
    Text rest = text_slice(scanner->text, scanner->at, scanner->text.length);
    scanner->is_starved |= rest.length < expected.length && text_starts_with(expected, rest);
    return text_starts_with(rest, expected);
}

bool scan_text(Scanner *scanner, Text expected) {
    bool found = scan_sees(scanner, expected);
    scanner->at += found ? expected.length : 0;
    return found;
}

bool scan_byte(Scanner *scanner, char expected) {
    return scan_text(scanner, (Text){&expected, 1});
}

bool scan_until(Scanner *scanner, Text delimiter, Text *before) {
    const char *start = scanner->text.data + scanner->at;
    const char *found = memmem(start, scanner->text.length - scanner->at, delimiter.data, delimiter.length);
    scanner->is_starved |= !found;
    if (found) {
        *before = (Text){start, (size_t)(found - start)};
        scanner->at += before->length + delimiter.length;
    }
    return found;
}

void append_unmarked(Buffer *out, Text text) {
    for (const char *mark; text.length && (mark = memchr(text.data, CONTROL_MARK, text.length));) {
        buffer_append(out, text.data, (size_t)(mark - text.data));
        text = text_slice(text, (size_t)(mark - text.data) + 1, text.length);
    }
    buffer_append_text(out, text);
}

void append_unmarked_string(Buffer *out, Text text) {
    Buffer unmarked = {0};
    append_unmarked(&unmarked, text);
    append_json_string(out, buffer_text(&unmarked));
    out->failed |= unmarked.failed;
    buffer_free(&unmarked);
}

// JSON. json-c cannot serve: it takes more than JSON, rounds large integers, and knows no other quotes.

static bool skip_escape(Scanner *scanner) {
    if (!scan_byte(scanner, 'u'))
        return scan_one_of(scanner, "\"\\/bfnrt");
    for (int i = 0; i < 4; i++)
        if (!scan_one_of(scanner, "0123456789abcdefABCDEF"))
            return false;
    return true;
}

static bool skip_string(Scanner *scanner) {
    scanner->at++;
    for (int byte; (byte = scan_peek(scanner)) >= ' ' && byte != (unsigned char)CONTROL_MARK;) {
        scanner->at++;
        if (byte == '"')
            return true;
        if (byte == '\\' && !skip_escape(scanner))
            return false;
    }
    return false;
}

static bool skip_number(Scanner *scanner) {
    static const char digits[] = "0123456789";
    scan_byte(scanner, '-');
    if (!scan_byte(scanner, '0') && !scan_run(scanner, digits).length)
        return false;
    if (scan_byte(scanner, '.') && !scan_run(scanner, digits).length)
        return false;
    if (!scan_one_of(scanner, "eE"))
        return true;
    scan_one_of(scanner, "+-");
    return scan_run(scanner, digits).length;
}

static bool scan_scalar(Scanner *scanner, Text quote, Buffer *out) {
    size_t start = scanner->at;
    if (quote.length && scan_text(scanner, quote)) {
        Text string = {0};
        bool is_closed = scan_until(scanner, quote, &string);
        if (is_closed)
            append_unmarked_string(out, string);
        return is_closed;
    }
    if (quote.length && scan_text(scanner, text_of("None"))) { // Templates print null as Python does.
        buffer_print(out, "null");
        return true;
    }
    bool valid = scan_peek(scanner) == '"'
                     ? skip_string(scanner)
                     : scan_text(scanner, text_of("true")) || scan_text(scanner, text_of("false")) ||
                           scan_text(scanner, text_of("null")) || skip_number(scanner);
    buffer_append_text(out, since(scanner, start));
    return valid;
}

static bool scan_key(Scanner *scanner, Text quote, Buffer *out) {
    if (scan_peek(scanner) == '"' || (quote.length && scan_sees(scanner, quote)))
        return scan_scalar(scanner, quote, out);
    size_t start = scanner->at;
    for (int byte; quote.length && (byte = scan_peek(scanner)) >= ' ' && !strchr(":,{}\xFF", byte);)
        scanner->at++;
    append_json_string(out, since(scanner, start));
    return scanner->at > start;
}

// A byte of punctuation, with the white space before it.
static bool copy_byte(Scanner *scanner, char byte, Buffer *out) {
    buffer_append_text(out, scan_blanks(scanner));
    bool found = scan_byte(scanner, byte);
    buffer_append(out, &byte, found);
    return found;
}

static bool scan_value(Scanner *scanner, Text quote, int depth, Buffer *out) {
    bool is_object = copy_byte(scanner, '{', out);
    if (!is_object && !copy_byte(scanner, '[', out))
        return scan_scalar(scanner, quote, out);
    char closer = is_object ? '}' : ']';
    if (depth == MAX_DEPTH)
        return false;
    if (copy_byte(scanner, closer, out))
        return true;
    do {
        buffer_append_text(out, scan_blanks(scanner));
        if (is_object && !(scan_key(scanner, quote, out) && copy_byte(scanner, ':', out)))
            return false;
        if (!scan_value(scanner, quote, depth + 1, out))
            return false;
    } while (copy_byte(scanner, ',', out));
    return copy_byte(scanner, closer, out);
}

bool scan_json(Scanner *scanner, Text quote, Buffer *out) {
    return scan_value(scanner, quote, 0, out);
}
