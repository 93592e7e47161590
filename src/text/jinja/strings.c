#include "text/jinja/strings.h"

#include <stdio.h>

String string_part(const String *string, size_t start, size_t end) {
    return (String){.text = text_slice(string->text, start, end),
                    .origins = string->origins ? string->origins + start : NULL,
                    .from_request = string->from_request,
                    .is_markup = string->is_markup};
}

static void grow(Run *run, String *out, size_t extra) {
    size_t capacity = 2 * out->text.length + extra + 24;
    char *data = run_allocate(run, capacity, 1 + sizeof(bool));
    String grown = {{data, 0}, (bool *)data + capacity, .spare = capacity, .is_markup = out->is_markup};
    string_append(run, &grown, out);
    *out = grown;
}

void string_append(Run *run, String *out, const String *string) {
    size_t length = string->text.length;
    if (!length)
        return;
    run_charge_bytes(run, length);
    if (length > out->spare)
        grow(run, out, length);
    memcpy((char *)out->text.data + out->text.length, string->text.data, length);
    bool *origins = (bool *)out->origins + out->text.length;
    if (string->origins)
        memcpy(origins, string->origins, length);
    else
        memset(origins, string->from_request, length);
    out->text.length += length;
    out->spare -= length;
    out->points = 0;
}

void string_append_part(Run *run, String *out, const String *string, size_t start, size_t end) {
    String part = string_part(string, start, end);
    string_append(run, out, &part);
}

void string_append_text(Run *run, String *out, Text text, bool from_request) {
    string_append(run, out, &(String){.text = text, .from_request = from_request});
}

void string_append_point(Run *run, String *out, int32_t point, bool from_request) {
    uint8_t bytes[4];
    size_t length = utf8proc_encode_char(point, bytes);
    string_append_text(run, out, (Text){(char *)bytes, length}, from_request);
}

void string_append_html(Run *run, String *out, const String *string) {
    static const char *const entities[256] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&#34;", ['\''] = "&#39;"};
    size_t start = 0;
    for (size_t at = 0; at < string->text.length && !string->is_markup; at++) {
        const char *entity = entities[(uint8_t)string->text.data[at]];
        if (entity) {
            string_append_part(run, out, string, start, at);
            string_append_text(run, out, text_of(entity), string_origin(string, at));
            start = at + 1;
        }
    }
    string_append_part(run, out, string, start, string->text.length);
}

void string_write(Run *run, String *out, const char *text) {
    string_append_text(run, out, text_of(text), false);
}

void string_print(Run *run, String *out, const char *format, ...) {
    char printed[512];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(printed, sizeof printed, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= (int)sizeof printed)
        run_fail(run, "a formatted number is too long");
    run_charge(run, 4 * (size_t)length);
    string_write(run, out, printed);
}

String string_concatenate(Run *run, String *left, const String *right) {
    String joined = *left;
    joined.is_markup = false;
    if (left->spare) // A template's constants have none, and are shared between threads.
        left->spare = 0;
    string_append(run, &joined, right);
    return joined;
}

size_t string_length(Run *run, String *string) {
    if (!string->points && string->text.length) {
        run_charge_bytes(run, string->text.length);
        string->points = count_points(string->text);
    }
    return string->points;
}

size_t string_offset(Run *run, String *string, size_t index) {
    size_t points = string_length(run, string);
    if (points == string->text.length)
        return index;
    bool from_start = index < points / 2;
    size_t distance = from_start ? index : points - index, offset = from_start ? 0 : string->text.length;
    run_charge(run, distance / 2);
    while (distance--)
        (from_start ? next_point : previous_point)(string->text, &offset);
    return offset;
}

ptrdiff_t string_find(Run *run, Text text, Text needle, size_t start) {
    const char *found = memmem(text.data + start, text.length - start, needle.data, needle.length);
    run_charge_bytes(run, (found ? (size_t)(found - text.data) + needle.length : text.length) - start);
    return found ? found - text.data : -1;
}

static bool is_stripped(Run *run, Text character, const String *characters) {
    run_charge(run, 1);
    if (characters)
        return string_find(run, characters->text, character, 0) >= 0;
    return point_is_blank(next_point(character, &(size_t){0}));
}

String string_strip(Run *run, const String *string, const String *characters, Side side) {
    Text text = string->text;
    size_t start = 0, end = text.length;
    for (size_t next = start; side & SIDE_LEFT && start < end; start = next) {
        next_point(text, &next);
        if (!is_stripped(run, text_slice(text, start, next), characters))
            break;
    }
    for (size_t previous = end; side & SIDE_RIGHT && start < end; end = previous) {
        previous_point(text, &previous);
        if (!is_stripped(run, text_slice(text, previous, end), characters))
            break;
    }
    return string_part(string, start, end);
}

bool point_is_blank(int32_t point) {
    return (point >= 0x1C && point <= ' ') || point_is_space(point);
}
