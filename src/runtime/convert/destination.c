#include "runtime/convert/destination.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "private/paths.h"
#include "private/system.h"
#include "runtime/convert/writer.h"

static bool fail_writing(const Destination *destination, Error *error) {
    return fail(error, "cannot write %s: %s", destination->path, strerror(errno));
}

static bool fail_exists(const Destination *destination, Error *error) {
    return fail(error, "%s exists, and is replaced only with \"force\"", destination->path);
}

static bool leads_to(int folder, const char *name, const struct stat *file) {
    struct stat status;
    return fstatat(folder, name, &status, 0) == 0 && status.st_dev == file->st_dev && status.st_ino == file->st_ino;
}

// A folder's model is all its files but the GGUF ones, and a split model is the files with its stem.
static bool may_belong(const Source *source, Text name) {
    if (!source_is_gguf(source))
        return !text_ends_with(name, text_of(".gguf"));
    Text own = text_of(path_last_part(source->path));
    return BUFFER_COUNT(&source->files, Mapping) > 1 && name.length == own.length &&
           text_starts_with(name, text_slice(own, 0, own.length - strlen("00001-of-00002.gguf")));
}

static bool spares_model(const Source *source, const char *output, const struct stat *file, Arena *arena,
                         Error *error) {
    const char *path = source->path;
    const char *folder =
        source->folder ? source->folder : arena_print(arena, "%.*s.", (int)(path_last_part(path) - path), path);
    if (!folder)
        return fail_memory(error);
    bool found = leads_to(AT_FDCWD, path, file);
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && !found && (errno = 0, entry = readdir(entries));)
        found = may_belong(source, text_of(entry->d_name)) && leads_to(dirfd(entries), entry->d_name, file);
    int cause = errno;
    if (entries)
        closedir(entries);
    if (found)
        return fail(error, "%s is a file of the model itself: choose another name", output);
    return !cause ||
           fail(error, "cannot tell whether %s is a file of the model: %s: %s", output, folder, strerror(cause));
}

bool destination_open(Destination *destination, const char *path, bool replaces, const Source *source, Arena *arena,
                      Error *error) {
    static atomic_uint serial;
    *destination = (Destination){.path = path, .replaces = replaces};
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return fail(error, "%s is not a regular file", path);
    if (exists && !spares_model(source, path, &old, arena, error))
        return false;
    if (!replaces && lstat(path, &old) == 0)
        return fail_exists(destination, error);
    const char *partial = arena_print(arena, "%s.%d-%u.partial", path, (int)getpid(), serial++);
    if (!partial)
        return fail_memory(error);
    destination->descriptor =
        open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? old.st_mode & 0666 : 0666);
    if (destination->descriptor < 0)
        return fail_writing(destination, error);
    destination->partial = partial;
    return true;
}

bool destination_begin(Destination *destination, Text header, size_t file_bytes, Error *error) {
    if (!file_reserve(destination->descriptor, file_bytes))
        return fail(error, "cannot write %s, which needs %zu MB: %s", destination->path, file_bytes / 1000000 + 1,
                    strerror(errno));
    return file_write_at(destination->descriptor, header.data, header.length, 0) || fail_writing(destination, error);
}

bool destination_flush(Destination *destination, Error *error) {
    return fsync(destination->descriptor) == 0 || fail_writing(destination, error);
}

bool destination_commit(Destination *destination, Error *error) {
    // Another file may have taken the name since it was checked.
    struct stat other;
    if (!destination->replaces && lstat(destination->path, &other) == 0)
        return fail_exists(destination, error);
    if (rename(destination->partial, destination->path) != 0)
        return fail_writing(destination, error);
    close(destination->descriptor);
    destination->partial = NULL;
    return true;
}

void destination_close(Destination *destination) {
    if (!destination->partial)
        return;
    close(destination->descriptor);
    unlink(destination->partial);
    destination->partial = NULL;
}
