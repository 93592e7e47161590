#include "server/writer.h"

#include <inttypes.h>
#include <json.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <utf8proc.h>

#include "private/json_checked.h"
#include "private/macros.h"
#include "private/real_text.h"

void *writer_extend(Writer *writer, size_t length) {
    if (!writer->failed && length >= writer->capacity - writer->length) {
        size_t capacity = writer->length + length + writer->length / 2 + 64;
        char *data = realloc(writer->data, capacity);
        writer->failed = !data;
        if (data)
            *writer = (Writer){data, writer->length, capacity, false};
    }
    if (writer->failed)
        return NULL;
    writer->length += length;
    return memset(writer->data + writer->length - length, 0, length + 1);
}

void writer_add(Writer *writer, const void *bytes, size_t length) {
    void *room = writer_extend(writer, length);
    if (room && length)
        memcpy(room, bytes, length);
}

const char *writer_text(const Writer *writer) {
    return writer->data ? writer->data : "";
}

void writer_clear(Writer *writer) {
    writer->length = 0;
    writer_extend(writer, 0);
}

void writer_free(Writer *writer) {
    free(writer->data);
    *writer = (Writer){0};
}

static void add_text(Writer *writer, const char *text) {
    writer_add(writer, text, strlen(text));
}

PRINTF_LIKE(2) static void add_printed(Writer *writer, const char *format, ...) {
    char printed[32];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(printed, sizeof printed, format, arguments);
    va_end(arguments);
    add_text(writer, printed);
}

// Some clients split a stream into lines at Unicode's line breaks too.
static bool needs_escape(int32_t point) {
    return point < ' ' || point == '"' || point == '\\' || point == 0x85 || point == 0x2028 || point == 0x2029;
}

static void add_escaped(Writer *writer, const char *text, size_t length) {
    size_t written = 0;
    for (size_t at = 0; at < length;) {
        int32_t point = (uint8_t)text[at];
        ptrdiff_t size = point < 0x80 ? 1 : utf8proc_iterate((const uint8_t *)text + at, length - at, &point);
        size_t next = at + (size < 0 ? 1 : size);
        if (size < 0 || needs_escape(point)) {
            writer_add(writer, text + written, at - written);
            if (point == '"' || point == '\\' || point == '\n')
                add_printed(writer, "\\%c", point == '\n' ? 'n' : point);
            else
                add_printed(writer, "\\u%04x", size < 0 ? 0xFFFD : point);
            written = next;
        }
        at = next;
    }
    writer_add(writer, text + written, length - written);
}

static void add_string(Writer *writer, const char *text, size_t length) {
    add_text(writer, "\"");
    add_escaped(writer, text ? text : "", length);
    add_text(writer, "\"");
}

static void add_value(Writer *writer, json_object *value) {
    if (json_object_is_type(value, json_type_string)) {
        add_string(writer, json_object_get_string(value), json_object_get_string_len(value));
        return;
    }
    const char *text = print_json_checked(value, JSON_C_TO_STRING_NOSLASHESCAPE);
    writer->failed |= !text;
    add_text(writer, text ? text : "");
}

static void add_time(Writer *writer, time_t moment) {
    struct tm parts = {0};
    char text[40] = "";
    gmtime_r(&moment, &parts);
    add_string(writer, text, strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts));
}

static void add_argument(Writer *writer, char directive, va_list *arguments) {
    const char *text = strchr("sSer", directive) ? va_arg(*arguments, const char *) : NULL;
    double real = directive == 'f' ? va_arg(*arguments, double) : NAN;
    if (directive == 'S')
        add_string(writer, text, va_arg(*arguments, size_t));
    else if (directive == 'j')
        add_value(writer, va_arg(*arguments, json_object *));
    else if (directive == 'd')
        add_printed(writer, "%d", va_arg(*arguments, int));
    else if (directive == 'l')
        add_printed(writer, "%" PRId64, va_arg(*arguments, int64_t));
    else if (directive == 't')
        add_time(writer, va_arg(*arguments, time_t));
    else if (directive == 'b')
        add_text(writer, va_arg(*arguments, int) ? "true" : "false");
    else if (isfinite(real))
        add_text(writer, real_text(real).text);
    else if (!text)
        add_text(writer, "null");
    else if (directive == 's')
        add_string(writer, text, strlen(text));
    else if (directive == 'e')
        add_escaped(writer, text, va_arg(*arguments, size_t));
    else
        add_text(writer, text);
}

void emit_list(Writer *writer, const char *pattern, va_list arguments) {
    va_list rest;
    va_copy(rest, arguments);
    while (*pattern) {
        size_t plain = strcspn(pattern, "%',");
        if (plain)
            writer_add(writer, pattern, plain);
        else if (*pattern == '%')
            add_argument(writer, *++pattern, &rest);
        else if (*pattern == '\'')
            add_text(writer, "\"");
        else if (writer->length && !strchr("[{", writer->data[writer->length - 1]))
            add_text(writer, ",");
        pattern += plain ? plain : 1;
    }
    va_end(rest);
}

void emit(Writer *writer, const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    emit_list(writer, pattern, arguments);
    va_end(arguments);
}
