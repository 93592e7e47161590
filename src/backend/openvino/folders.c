#include "backend/openvino/folders.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool make_folders(const char *path, Error *error) {
    char *start = strdup(path);
    if (!start)
        return fail_memory(error);
    for (char *slash = strchr(start, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(start, 0777); // If it matters, the last one fails too.
        *slash = '/';
    }
    free(start);
    return mkdir(path, 0777) == 0 || errno == EEXIST ||
           fail(error, "cannot make the folder %s: %s", path, strerror(errno));
}
