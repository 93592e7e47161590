// JSON as people save it, for the library and the programs. This is no part of the library's interface.
#pragma once

#include <json-c/json.h>

#include "private/json_checked.h"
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
    if (has_pairs && !respelled)
        return false;
    text = has_pairs ? respelled : text;
    // json-c counts the innermost value as a level too.
    ParsedJson parsed = parse_json_checked(text, length, SAVED_JSON_DEPTH + 1, JSON_TOKENER_STRICT);
    if (!parsed.lacks_memory && parsed.status != json_tokener_success)
        *fault = fault_at(text, parsed.end, name_json_fault(text, length, parsed.end, parsed.status));
    *value = parsed.value;
    free(respelled);
    return !parsed.lacks_memory;
}
