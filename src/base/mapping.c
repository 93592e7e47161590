#include "base/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool map_descriptor(Mapping *mapping, int descriptor, Error *error) {
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return fail(error, "%s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        return fail(error, "not a regular file");
    if (status.st_size == 0)
        return true;
    void *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return fail(error, "cannot map the file: %s", strerror(errno));
    *mapping = (Mapping){bytes, status.st_size};
    return true;
}

bool mapping_open(Mapping *mapping, const char *path, Error *error) {
    *mapping = (Mapping){0};
    // Without O_NONBLOCK, opening a pipe would wait for a writer.
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool mapped = map_descriptor(mapping, descriptor, error);
    if (descriptor >= 0)
        close(descriptor);
    return mapped || fail_in(error, "%s", path);
}

void mapping_close(Mapping *mapping) {
    if (mapping->bytes)
        munmap((void *)mapping->bytes, mapping->size);
    *mapping = (Mapping){0};
}

void mapping_forget(const void *start, size_t size) {
    size_t into_page = (uintptr_t)start % sysconf(_SC_PAGESIZE);
    madvise((char *)start - into_page, size + into_page, MADV_DONTNEED);
}
