#include "hub/support.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "private/mishap.h"
#include "private/saved_json.h"

enum { MAX_FILE_MEBIBYTES = 256 };

void hub_error_set(HubError *error, HubStatus status, const char *format, ...) {
    if (error->status != HUB_OK)
        return;
    error->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    for (char *letter = error->message; *letter; letter++)
        if (iscntrl((unsigned char)*letter))
            *letter = '?';
}

bool hub_check_attempt(const HubError *attempt, HubError *error) {
    return !message_is_mishap(attempt->message) || hub_fail(error, HUB_FAILED, "%s", attempt->message);
}

bool hub_check_errno(const char *path, HubError *error) {
    return !number_is_mishap(errno) || hub_fail_system(error, "read", path);
}

bool path_format(Path *path, HubError *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path->text, sizeof path->text, format, arguments);
    va_end(arguments);
    return (length >= 0 && length < PATH_MAX) || hub_fail(error, HUB_FAILED, "too long a path: %.200s...", path->text);
}

bool path_make_parents(const Path *path, HubError *error) {
    Path parent = *path;
    for (char *slash = strchr(parent.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(parent.text, 0777) != 0 && errno != EEXIST)
            return hub_fail_system(error, "create", parent.text);
        *slash = '/';
    }
    return true;
}

bool path_check_size(const Path *path, uint64_t size, HubError *error) {
    struct stat status;
    if (stat(path->text, &status) == 0)
        return S_ISREG(status.st_mode) && (uint64_t)status.st_size == size;
    hub_check_errno(path->text, error);
    return false;
}

bool path_has_size(const Path *path, uint64_t size) {
    return path_check_size(path, size, &(HubError){0});
}

const char *environment_text(const char *variable) {
    const char *value = getenv(variable);
    return value && *value ? value : NULL;
}

bool path_from_environment(Path *path, const Place *places, size_t count, HubError *error) {
    const char *home = environment_text("HOME");
    for (size_t i = 0; i < count; i++) {
        const char *value = environment_text(places[i].variable);
        if (value && home && has_prefix(value, "~/"))
            return path_format(path, error, "%s%s%s", home, value + 1, places[i].rest);
        if (value)
            return path_format(path, error, "%s%s", value, places[i].rest);
    }
    return hub_fail(error, HUB_FAILED, "neither %s nor %s is set", places[0].variable, places[count - 1].variable);
}

bool read_first_line(const Path *path, char *line, int capacity, HubError *error) {
    FILE *file = fopen(path->text, "re");
    if (!file || !fgets(line, capacity, file))
        line[0] = '\0';
    bool good = (file && !ferror(file)) || hub_check_errno(path->text, error);
    if (file)
        fclose(file);
    const char *start = line + byte_order_mark_length(line, strlen(line));
    start += strspn(start, " \t");
    size_t length = strlen(start);
    while (length && isspace((unsigned char)start[length - 1]))
        length--;
    memmove(line, start, length);
    line[length] = '\0';
    return good;
}

char *copy_text(const char *text, HubError *error) {
    char *copy = strdup(text);
    return copy ? copy : hub_out_of_memory(error);
}

bool has_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool has_suffix(const char *text, const char *suffix) {
    size_t length = strlen(text), wanted = strlen(suffix);
    return length >= wanted && strcmp(text + length - wanted, suffix) == 0;
}

static char *read_opened(FILE *file, const char *path, size_t *length, HubError *error) {
    struct stat status;
    if (!file || fstat(fileno(file), &status) != 0) {
        (void)hub_fail_system(error, "read", path);
        return NULL;
    }
    if (status.st_size > MAX_FILE_MEBIBYTES << 20) {
        hub_error_set(error, HUB_FAILED, "%s is larger than %d MiB", path, MAX_FILE_MEBIBYTES);
        return NULL;
    }
    char *text = malloc(status.st_size + 1);
    if (!text)
        return hub_out_of_memory(error);
    text[ *length = fread(text, 1, status.st_size, file)] = '\0';
    if (!ferror(file))
        return text;
    (void)hub_fail_system(error, "read", path);
    free(text);
    return NULL;
}

char *read_whole_file(const char *path, size_t *length, HubError *error) {
    FILE *file = fopen(path, "re");
    char *text = read_opened(file, path, length, error);
    if (file)
        fclose(file);
    return text;
}

json_object *read_json_file(const char *path, HubError *error) {
    size_t length;
    char *text = read_whole_file(path, &length, error);
    json_object *value = NULL;
    TextFault fault = {0};
    if (text && !parse_saved_json(text, length, &value, &fault))
        hub_out_of_memory(error);
    if (fault.cause)
        hub_error_set(error, HUB_FAILED, "%s: unreadable JSON on line %zu: %s", path, fault.line, fault.cause);
    free(text);
    return value;
}

json_object *field_of(json_object *object, const char *key, json_type type) {
    json_object *value = NULL;
    return json_object_object_get_ex(object, key, &value) && json_object_is_type(value, type) ? value : NULL;
}

const char *text_field(json_object *object, const char *key) {
    json_object *value = field_of(object, key, json_type_string);
    return value ? json_object_get_string(value) : "";
}
