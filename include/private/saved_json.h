// JSON as people save it, for the library and the programs. This is no part of the library's interface.
#pragma once

#include <json-c/json.h>

#include "private/json_pairs.h"
#include "private/saved_text.h"

enum { SAVED_JSON_DEPTH = 128 };

// The usual slips of those who write JSON by hand, or paste it from a chat. NULL if there is none at this place.
static inline const char *name_json_slip(const char *text, size_t length, size_t at) {
    char found = at < length ? text[at] : ' ';
    if (found == '/' || found == '#')
        return "JSON has no comments";
    if (found == '`')
        return "a Markdown fence is no part of JSON";
    while (at && isspace((uint8_t)text[at - 1]))
        at--;
    return (found == '}' || found == ']') && at && text[at - 1] == ',' ? "a comma comes before the closing bracket"
                                                                       : NULL;
}

// Why the parser stopped at `end`.
static inline const char *name_json_fault(const char *text, size_t length, size_t end, enum json_tokener_error status) {
    if (status == json_tokener_error_depth)
        return "nested more than 128 levels deep";
    const char *slip = status == json_tokener_error_parse_string ? NULL : name_json_slip(text, length, end);
    return slip ? slip : json_tokener_error_desc(status);
}

static inline TextFault parse_json_with(json_tokener *parser, const char *text, size_t length, json_object **value) {
    json_tokener_set_flags(parser, JSON_TOKENER_STRICT);
    *value = json_tokener_parse_ex(parser, text, (int)length);
    size_t end = json_tokener_get_parse_end(parser);
    // Only a terminator tells the parser that a bare number has ended.
    if (json_tokener_get_error(parser) == json_tokener_continue)
        *value = json_tokener_parse_ex(parser, "", 1);
    enum json_tokener_error status = json_tokener_get_error(parser);
    if (status == json_tokener_success)
        return (TextFault){0};
    return fault_at(text, end < length ? end : length, name_json_fault(text, length, end, status));
}

// One value in under 2 GiB of UTF-8, after an optional byte order mark. `*value` is NULL for `null` and after a fault.
// False without memory.
static inline bool parse_saved_json(const char *text, size_t length, json_object **value, TextFault *fault) {
    size_t mark = byte_order_mark_length(text, length);
    text = mark ? text + mark : text;
    length -= mark;
    *value = NULL;
    // json-c's own check lets overlong forms and surrogates through.
    *fault = find_encoding_fault(text, length, false);
    if (fault->cause)
        return true;
    bool has_pairs = find_escaped_pair(text, length) < length;
    char *respelled = has_pairs ? spell_pairs_as_utf8(text, &length) : NULL;
    // json-c counts the innermost value as a level too.
    json_tokener *parser = has_pairs && !respelled ? NULL : json_tokener_new_ex(SAVED_JSON_DEPTH + 1);
    bool has_memory = parser != NULL;
    if (has_memory) {
        *fault = parse_json_with(parser, has_pairs ? respelled : text, length, value);
        json_tokener_free(parser);
    }
    free(respelled);
    return has_memory;
}
