// Strings of valid UTF-8 in which every byte knows whether it came from the request.
#pragma once

#include "text/jinja/run.h"
#include "text/unicode.h"

// A zeroed String is empty, and ready to be appended to.
typedef struct {
    Text text;
    const bool *origins; // One for each byte; NULL where `from_request` holds for them all.
    size_t spare;        // Room after the text and the origins, which this string alone may fill.
    size_t points;       // The length in characters; 0 until counted.
    bool from_request;
    bool is_markup; // Marked `safe`: Jinja escapes HTML in whatever is added to it.
} String;

typedef enum { SIDE_LEFT = 1, SIDE_RIGHT = 2, SIDE_BOTH = 3 } Side;
typedef enum { CASE_LOWER, CASE_UPPER, CASE_CAPITAL, CASE_TITLE, CASE_JINJA_TITLE } Case;

static inline bool string_origin(const String *string, size_t offset) {
    return string->origins ? string->origins[offset] : string->from_request;
}

// A view of the bytes [start, end).
String string_part(const String *string, size_t start, size_t end);

void string_append(Run *run, String *out, const String *string);
void string_append_part(Run *run, String *out, const String *string, size_t start, size_t end);
void string_append_text(Run *run, String *out, Text text, bool from_request);
void string_append_point(Run *run, String *out, int32_t point, bool from_request);
void string_append_html(Run *run, String *out, const String *string);
// These two append the template's own text.
void string_write(Run *run, String *out, const char *text);
void string_print(Run *run, String *out, const char *format, ...) PRINTF_LIKE(3);

// Takes over the room after `left`, so that growing a string piece by piece is linear.
String string_concatenate(Run *run, String *left, const String *right);

size_t string_length(Run *run, String *string);               // In characters.
size_t string_offset(Run *run, String *string, size_t index); // Of a character, or the end.
// The offset of the first `needle` at or after `start`, or -1.
ptrdiff_t string_find(Run *run, Text text, Text needle, size_t start);

// Removes any of `characters`, or white space where that is NULL.
String string_strip(Run *run, const String *string, const String *characters, Side side);
String string_change_case(Run *run, const String *string, Case wanted);

// As Python classifies them.
bool point_is_blank(int32_t point);
bool point_is_lower(int32_t point);
bool point_is_upper(int32_t point);
bool point_is_cased(int32_t point);
