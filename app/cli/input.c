#include "cli/input.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "cli/command.h"
#include "cli/values.h"

enum { MAX_TEXT_MEBIBYTES = 64, MAX_IMAGE_MEBIBYTES = 128 };

static const char *name_of(const char *path) {
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

bool check_utf8(const char *text, size_t length, const char *name) {
    if (length >= 2 && (memcmp(text, "\xFF\xFE", 2) == 0 || memcmp(text, "\xFE\xFF", 2) == 0))
        return !refuse("%s is UTF-16; save it as UTF-8", name);
    const uint8_t *bytes = (const uint8_t *)text;
    for (size_t at = 0, line = 1; at < length;) {
        int32_t point;
        ptrdiff_t size = bytes[at] < 0x80 ? 1 : utf8proc_iterate(bytes + at, (ptrdiff_t)(length - at), &point);
        if (size < 0)
            return !refuse("%s is not valid UTF-8 (line %zu)", name, line);
        line += bytes[at] == '\n';
        at += size;
    }
    return true;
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

char *read_exact(const char *path, int most_mebibytes, size_t *length) {
    char *bytes = read_bytes(path, most_mebibytes, length);
    if (!bytes || check_utf8(bytes, *length, name_of(path)))
        return bytes;
    free(bytes);
    return NULL;
}

char *read_image(const char *path, size_t *length) {
    return read_bytes(path, MAX_IMAGE_MEBIBYTES, length);
}

static void tidy(char *text) {
    const char *from = text + (strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0);
    char *to = text;
    for (from += strspn(from, "\r\n"); *from; from++)
        if (from[0] != '\r' || from[1] != '\n')
            *to++ = *from;
    while (to > text && to[-1] == '\n')
        to--;
    *to = '\0';
}

char *read_text(const char *path) {
    size_t length;
    char *text = read_exact(path, MAX_TEXT_MEBIBYTES, &length);
    if (text && strlen(text) != length) {
        refuse("%s is not text: it holds a NUL byte", name_of(path));
        free(text);
        return NULL;
    }
    if (text)
        tidy(text);
    return text;
}

bool is_blank(const char *text) {
    return text[strspn(text, " \t\r\n")] == '\0';
}
