// When memory runs out, json-c's printer leaves pieces out and reports success. Before 0.17 its parser does too, or
// crashes. The library and the programs call both through here, where errno shows that. This is no part of the
// library's interface.
#pragma once

#include <errno.h>
#include <json-c/json.h>
#include <locale.h>
#include <stdbool.h>
#include <string.h>

typedef struct {
    json_object *value; // NULL for `null`, and after any failure.
    size_t end;         // Where the parser stopped.
    enum json_tokener_error status;
    bool lacks_memory;
} ParsedJson;

// A piece ends at each colon and comma: before json-c uses a key that it could not copy, or a number clears errno.
static inline ParsedJson parse_json_pieces(json_tokener *parser, const char *text, size_t length) {
    ParsedJson parsed = {.status = json_tokener_continue};
    for (size_t start = 0, end = 0; parsed.status == json_tokener_continue && !parsed.lacks_memory; start = end) {
        while (end < length && text[end] != ':' && text[end] != ',')
            end++;
        end += end < length;
        errno = 0;
        // Only a terminator tells the parser that a bare number has ended.
        parsed.value = start < length ? json_tokener_parse_ex(parser, text + start, (int)(end - start))
                                      : json_tokener_parse_ex(parser, "", 1);
        parsed.lacks_memory = errno == ENOMEM;
        parsed.end = start + (start < length ? json_tokener_get_parse_end(parser) : 0);
        parsed.status = json_tokener_get_error(parser);
        if (start == length && parsed.status == json_tokener_continue)
            parsed.status = json_tokener_error_parse_eof;
    }
    if (parsed.lacks_memory) {
        json_object_put(parsed.value);
        parsed.value = NULL;
    }
    return parsed;
}

// Reads the first value of a text under 2 GiB. `depth` and `flags` are json_tokener's.
static inline ParsedJson parse_json_checked(const char *text, size_t length, int depth, int flags) {
    ParsedJson parsed = {.lacks_memory = true};
    int earlier = errno;
    // From any other locale, json-c would make this one anew for each piece.
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    json_tokener *parser = plain ? json_tokener_new_ex(depth) : NULL;
    if (parser) {
        locale_t before = uselocale(plain);
        json_tokener_set_flags(parser, flags);
        // malloc may set errno and yet succeed, so memory has run out only once another try gets no further.
        for (size_t reached = 0;
             (parsed = parse_json_pieces(parser, text, length)).lacks_memory && parsed.end > reached;
             reached = parsed.end)
            json_tokener_reset(parser);
        uselocale(before);
        json_tokener_free(parser);
    }
    if (plain)
        freelocale(plain);
    errno = earlier;
    return parsed;
}

// For JSON that we wrote, so that NULL means no memory.
static inline json_object *parse_own_json(const char *text) {
    return parse_json_checked(text, strlen(text), JSON_TOKENER_DEFAULT_DEPTH, 0).value;
}

// The text lives as long as the value. NULL without memory. `flags` are json-c's.
static inline const char *print_json_checked(json_object *value, int flags) {
    // malloc may set errno and yet succeed, and then a second try finds all the room that it needs.
    for (int tries = 0, earlier = errno; tries < 2; tries++) {
        errno = 0;
        const char *text = json_object_to_json_string_ext(value, flags);
        bool is_whole = errno != ENOMEM;
        errno = earlier;
        if (is_whole)
            return text;
    }
    return NULL;
}
