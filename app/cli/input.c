#include "cli/input.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "cli/values.h"
#include "private/saved_text.h"

enum { MAX_TEXT_MEBIBYTES = 64, MAX_IMAGE_MEBIBYTES = 128 };

static const char *name_of(const char *path) {
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

static bool check_encoding(const char *text, size_t length, bool takes_nul, const char *name) {
    TextFault fault = find_encoding_fault(text, length, takes_nul);
    return !fault.cause || !refuse("%s: %s (line %zu)", name, fault.cause, fault.line);
}

bool check_utf8(const char *text, size_t length, const char *name) {
    return check_encoding(text, length, true, name);
}

// Stops once it holds more than `most` bytes.
static char *read_stream(FILE *file, size_t most, size_t *length) {
    char *bytes = NULL;
    *length = 0;
    for (size_t room = 1 << 16; *length <= most && !feof(file) && !ferror(file); room *= 2) {
        size_t end = room > most ? most + 1 : room;
        bytes = needed(realloc(bytes, end + 1));
        *length += fread(bytes + *length, 1, end - *length, file);
        bytes[*length] = '\0';
    }
    return bytes ? bytes : needed(strdup(""));
}

static char *read_bytes(const char *path, int most_mebibytes, size_t *length) {
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    size_t most = (size_t)most_mebibytes << 20;
    char *bytes = file ? read_stream(file, most, length) : NULL;
    bool valid = false;
    if (!file || ferror(file))
        refuse("cannot read %s: %s", name_of(path), strerror(errno));
    else if (*length > most)
        refuse("%s is larger than %d MiB", name_of(path), most_mebibytes);
    else
        valid = true;
    if (file && file != stdin)
        fclose(file);
    if (valid)
        return bytes;
    free(bytes);
    return NULL;
}

static char *read_checked(const char *path, int most_mebibytes, bool takes_nul, size_t *length) {
    char *bytes = read_bytes(path, most_mebibytes, length);
    if (!bytes || check_encoding(bytes, *length, takes_nul, name_of(path)))
        return bytes;
    free(bytes);
    return NULL;
}

char *read_exact(const char *path, int most_mebibytes, size_t *length) {
    return read_checked(path, most_mebibytes, true, length);
}

char *read_image(const char *path, size_t *length) {
    return read_bytes(path, MAX_IMAGE_MEBIBYTES, length);
}

// Files that were joined have a byte order mark at the start of each.
static char *tidy_lines(char *text) {
    const char *end = text + unify_line_ends(text, strlen(text));
    char *to = text;
    for (const char *line = text; line < end;) {
        line += byte_order_mark_length(line, end - line);
        const char *last = memchr(line, '\n', end - line);
        size_t length = (last ? last + 1 : end) - line;
        memmove(to, line, length);
        to += length;
        line += length;
    }
    *to = '\0';
    return text;
}

char *tidy_text(char *text) {
    const char *start = tidy_lines(text), *end = start + strlen(start);
    for (const char *at = start; at < end && strchr(" \t\n", *at); at++)
        start = *at == '\n' ? at + 1 : start;
    for (const char *at = end; at > start && strchr(" \t\n", at[-1]); at--)
        end = at[-1] == '\n' ? at - 1 : end;
    memmove(text, start, end - start);
    text[end - start] = '\0';
    return text;
}

char *copy_argument(const char *argument) {
    char *copy = needed(strdup(argument));
    size_t length = strlen(copy);
    // "$(cat FILE)" drops the last line feeds, but stops at a carriage return.
    if (length && copy[length - 1] == '\r')
        while (length && strchr("\r\n", copy[length - 1]))
            copy[--length] = '\0';
    return tidy_lines(copy);
}

char *read_lines(const char *path, int most_mebibytes) {
    char *text = read_checked(path, most_mebibytes, false, &(size_t){0});
    return text ? tidy_lines(text) : NULL;
}

char *read_text(const char *path) {
    char *text = read_checked(path, MAX_TEXT_MEBIBYTES, false, &(size_t){0});
    return text ? tidy_text(text) : NULL;
}

bool is_blank(const char *text) {
    return text[strspn(text, " \t\r\n")] == '\0';
}
