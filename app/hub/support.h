// Errors, paths and JSON fields, for the hub's own files.
#pragma once

#include "hub/hub.h"
#include "private/macros.h"

#include <errno.h>
#include <json.h>
#include <limits.h>
#include <string.h>

// Records the cause unless an earlier one is there. Control characters become '?', since servers supply some words.
void hub_error_set(HubError *error, HubStatus status, const char *format, ...) PRINTF_LIKE(3);

// These are false, for `return hub_fail(error, ...)`.
#define hub_fail(error, ...) (hub_error_set(error, __VA_ARGS__), false)
#define hub_fail_memory(error) (hub_out_of_memory(error), false)
#define hub_fail_system(error, verb, path) hub_fail(error, HUB_FAILED, "cannot %s %s: %s", verb, path, strerror(errno))

static inline void *hub_out_of_memory(HubError *error) {
    hub_error_set(error, HUB_FAILED, "out of memory");
    return NULL;
}

// A missing or damaged file may be passed over, but not a mishap. These record one, and are then false.
bool hub_check_attempt(const HubError *attempt, HubError *error);
bool hub_check_errno(const char *path, HubError *error);

typedef struct {
    char text[PATH_MAX];
} Path;

bool path_format(Path *path, HubError *error, const char *format, ...) PRINTF_LIKE(3);
bool path_make_parents(const Path *path, HubError *error);
bool path_has_size(const Path *path, uint64_t size);                    // Is it a file, or a link to one, of that size?
bool path_check_size(const Path *path, uint64_t size, HubError *error); // The same, but it records a mishap.

// An environment variable that names a folder or a file, with `rest` after it.
typedef struct {
    const char *variable, *rest;
} Place;

// The first of `places` whose variable is set. A leading ~ is the home folder.
bool path_from_environment(Path *path, const Place *places, size_t count, HubError *error);

const char *environment_text(const char *variable); // NULL where it is unset or empty.

// A small file's first line, without the space around it or a byte order mark. Empty where there is no such file.
bool read_first_line(const Path *path, char *line, int capacity, HubError *error);

char *copy_text(const char *text, HubError *error);
bool has_prefix(const char *text, const char *prefix);
bool has_suffix(const char *text, const char *suffix);

char *read_whole_file(const char *path, size_t *length, HubError *error); // Ends in a NUL. To free().
json_object *read_json_file(const char *path, HubError *error);

// NULL where the key is missing or its value has another type.
json_object *field_of(json_object *object, const char *key, json_type type);
const char *text_field(json_object *object, const char *key); // Empty instead of NULL.
