#include "cli/console.h"

#include <inlay/inlay.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>

#include "cli/command.h"

// A negative point stands for a byte that is not UTF-8.
static int32_t harmless(int32_t point) {
    enum { CONTROL_PICTURES = 0x2400, REPLACEMENT = 0xFFFD };
    if (point < 0 || (point >= 0x7F && point < 0xA0))
        return REPLACEMENT;
    return point < ' ' && point != '\n' && point != '\t' ? CONTROL_PICTURES + point : point;
}

static void show_harmlessly(FILE *out, const char *text, size_t length) {
    for (size_t at = 0; at < length;) {
        int32_t point;
        ptrdiff_t size = utf8proc_iterate((const uint8_t *)text + at, (ptrdiff_t)(length - at), &point);
        at += size < 0 ? 1 : size;
        uint8_t bytes[4];
        if (point != '\r')
            fwrite(bytes, 1, utf8proc_encode_char(harmless(point), bytes), out);
    }
}

void show_text(FILE *out, const char *text, size_t length) {
    if (isatty(fileno(out)))
        show_harmlessly(out, text, length);
    else
        fwrite(text, 1, length, out);
}

static void begin_message(const char *format, va_list arguments) {
    char message[2048];
    vsnprintf(message, sizeof message, format, arguments);
    fputs("inlay: ", stderr);
    show_harmlessly(stderr, message, strlen(message));
}

void note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    begin_message(format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
}

int refuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    begin_message(format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    return EXIT_REFUSED;
}

int bad_usage(const Command *command, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    begin_message(format, arguments);
    va_end(arguments);
    fprintf(stderr, " (see `inlay %s%s--help`)\n", command ? command->name : "", command ? " " : "");
    return EXIT_USAGE;
}

int refuse_as_library(void) {
    return refuse("%s", inlay_last_error());
}
