#include "text/tools/calls.h"

#include "base/mishap.h"
#include "base/sizes.h"
#include "text/tools/bare_values.h"

static bool read_marker(CallReader *reader, const char *spelling) {
    return scan_text(&reader->scanner, reply_plan_marker(reader->plan, spelling));
}

static bool read_punctuation(CallReader *reader, char byte) {
    scan_blanks(&reader->scanner);
    return scan_byte(&reader->scanner, byte);
}

static bool goes_on_with_word(Scanner *scanner) {
    int byte = scan_peek(scanner);
    return byte > ' ' && !strchr("<>[]{}\"\xFF", byte);
}

bool read_tool_name(CallReader *reader, Scanner *scanner) {
    size_t start = scanner->at, end = start;
    json_object_object_foreach(reader->plan->tools, name, function) {
        scanner->at = start;
        if (function && scan_text(scanner, text_of(name)) && scanner->at > end && !goes_on_with_word(scanner)) {
            reader->name = name;
            end = scanner->at;
        }
    }
    scanner->at = end;
    return end > start;
}

static void add_call(CallReader *reader) {
    size_t count = BUFFER_COUNT(&reader->calls, Call);
    size_t start = count ? BUFFER_ITEMS(&reader->calls, Call)[count - 1].arguments.end : 0;
    buffer_append(&reader->calls, &(Call){reader->name, {start, reader->arguments.length}}, sizeof(Call));
}

// Arguments in tags

// A value may hold its own closing tag, as long as nothing follows there that could follow the value.
static bool read_tagged_value(CallReader *reader, const ArgumentTags *tags, Text *value) {
    Scanner *scanner = &reader->scanner;
    Text closer = text_of(tags->after_value), padding = text_of(tags->padding), part;
    scan_text(scanner, padding);
    size_t start = scanner->at;
    do {
        if (!scan_until(scanner, closer, &part))
            return false;
        *value = text_slice(scanner->text, start, scanner->at - closer.length);
        scan_blanks(scanner);
    } while (!scan_sees(scanner, text_of(tags->before_key)) &&
             !scan_sees(scanner, reply_plan_marker(reader->plan, tags->after_all)) && scan_peek(scanner) >= 0);
    value->length -= text_ends_with(*value, padding) ? padding.length : 0;
    return true;
}

static bool read_tagged_key(CallReader *reader, const ArgumentTags *tags) {
    Scanner *scanner = &reader->scanner;
    size_t start = scanner->at;
    while (!scan_sees(scanner, text_of(tags->after_key)) && scan_peek(scanner) >= ' ')
        scanner->at++;
    buffer_truncate(&reader->scratch, 0);
    append_unmarked(&reader->scratch, text_slice(scanner->text, start, scanner->at));
    if (!scan_text(scanner, text_of(tags->after_key)))
        return false;
    if (*tags->before_value)
        scan_blanks(scanner);
    return scan_text(scanner, text_of(tags->before_value));
}

static bool read_tagged(CallReader *reader, const ArgumentTags *tags) {
    json_object *parameters = json_member(json_member(reader->plan->tools, reader->name), "parameters");
    Buffer *out = &reader->arguments;
    buffer_print(out, "{");
    for (int count = 0; scan_text(&reader->scanner, text_of(tags->before_key)); count++) {
        Text value = {0};
        if (!read_tagged_key(reader, tags) || !read_tagged_value(reader, tags, &value))
            return false;
        Text key = buffer_text(&reader->scratch);
        buffer_append(out, ",", count > 0);
        append_json_string(out, key);
        buffer_print(out, ":");
        append_bare_value(out, value, parameters, key.data);
    }
    buffer_print(out, "}");
    return true;
}

// Arguments in JSON

static bool read_json_object(Scanner *scanner, Text quote, Buffer *out) {
    return scan_peek(scanner) == '{' && scan_json(scanner, quote, out);
}

static bool read_arguments(CallReader *reader) {
    const CallFormat *format = reader->plan->style->format;
    Text quote = reply_plan_marker(reader->plan, format->quote ? format->quote : "");
    if (format->tags.before_key ? !read_tagged(reader, &format->tags)
                                : !read_json_object(&reader->scanner, quote, &reader->arguments))
        return false;
    add_call(reader);
    return true;
}

// The caller releases it. NULL if no string comes next.
static json_object *read_string(CallReader *reader) {
    buffer_truncate(&reader->scratch, 0);
    bool valid = scan_peek(&reader->scanner) == '"' && scan_json(&reader->scanner, text_of(""), &reader->scratch);
    Error fault = {0};
    json_object *string = valid ? json_parse(buffer_text(&reader->scratch), &fault) : NULL;
    reader->scratch.failed |= is_mishap(&fault);
    return string;
}

static bool read_quoted_name(CallReader *reader) {
    json_object *string = read_string(reader);
    Scanner name = {.text = json_text(string)};
    bool valid = read_tool_name(reader, &name) && name.at == name.text.length;
    json_object_put(string);
    return valid;
}

// Some models write the object inside a string, as OpenAI's clients do.
static bool read_arguments_field(CallReader *reader) {
    if (scan_peek(&reader->scanner) != '"')
        return read_json_object(&reader->scanner, text_of(""), &reader->arguments);
    json_object *string = read_string(reader);
    Scanner inner = {.text = text_trim(json_text(string))};
    bool valid = read_json_object(&inner, text_of(""), &reader->arguments) && inner.at == inner.text.length;
    json_object_put(string);
    return valid;
}

static bool read_key(CallReader *reader, const char *quoted) {
    scan_blanks(&reader->scanner);
    size_t start = reader->scanner.at;
    bool found = scan_text(&reader->scanner, text_of(quoted)) && read_punctuation(reader, ':');
    if (found)
        scan_blanks(&reader->scanner);
    else
        reader->scanner.at = start;
    return found;
}

// An unknown key is refused, since it may hold arguments.
static bool read_field(CallReader *reader, bool *has_arguments) {
    if (!reader->name && read_key(reader, "\"name\""))
        return read_quoted_name(reader);
    if (!*has_arguments && (read_key(reader, "\"arguments\"") || read_key(reader, "\"parameters\""))) {
        *has_arguments = true;
        return read_arguments_field(reader);
    }
    return (read_key(reader, "\"id\"") || read_key(reader, "\"type\"")) &&
           scan_json(&reader->scanner, text_of(""), &reader->scratch);
}

static bool read_object(CallReader *reader) {
    bool has_arguments = false;
    reader->name = NULL;
    if (!read_punctuation(reader, '{'))
        return false;
    do {
        if (!read_field(reader, &has_arguments))
            return false;
    } while (read_punctuation(reader, ','));
    if (!read_punctuation(reader, '}') || !reader->name)
        return false;
    if (!has_arguments)
        buffer_print(&reader->arguments, "{}");
    add_call(reader);
    return true;
}

static bool read_list(CallReader *reader) {
    if (!read_punctuation(reader, '['))
        return false;
    do {
        if (!read_object(reader))
            return false;
    } while (read_punctuation(reader, ','));
    return read_punctuation(reader, ']');
}

// Pieces

static bool read_piece(CallReader *reader, Piece piece) {
    Scanner *scanner = &reader->scanner;
    switch (piece.kind) {
    case PIECE_MARKER:
        return read_marker(reader, piece.text);
    case PIECE_LAYOUT:
        scan_blanks(scanner);
        return true;
    case PIECE_NAME:
        return read_tool_name(reader, scanner);
    case PIECE_ID:
        for (bool has_id = read_marker(reader, piece.text); has_id && goes_on_with_word(scanner);)
            scanner->at++;
        return true;
    case PIECE_ARGUMENTS:
        return read_arguments(reader);
    case PIECE_OBJECT:
        return read_object(reader);
    case PIECE_LIST:
        return read_list(reader);
    case PIECE_END:
        break;
    }
    return true;
}

bool read_calls(CallReader *reader, int first) {
    const CallFormat *format = reader->plan->style->format;
    for (size_t i = (size_t)first; i < COUNT_OF(format->pieces); i++) {
        bool is_last = i + 1 == COUNT_OF(format->pieces) || format->pieces[i + 1].kind == PIECE_END;
        if (!read_piece(reader, format->pieces[i]))
            return is_last && format->pieces[i].kind == PIECE_MARKER && reader->ends_turn &&
                   scan_peek(&reader->scanner) < 0;
    }
    return true;
}

bool call_reader_free(CallReader *reader) {
    bool is_intact = !reader->calls.failed && !reader->arguments.failed && !reader->scratch.failed;
    buffer_free(&reader->calls);
    buffer_free(&reader->arguments);
    buffer_free(&reader->scratch);
    return is_intact;
}
