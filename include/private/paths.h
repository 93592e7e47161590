#pragma once

#include <string.h>

// What follows the last slash. POSIX's basename may change its argument.
static inline const char *path_last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
