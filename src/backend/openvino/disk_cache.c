// An entry is what OpenVINO exports, followed by a digest of the key and those bytes. OpenVINO's own cache would run
// damaged weights.
#include "backend/openvino/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend/openvino/folders.h"

enum { MOST_ENTRIES = 1024 };
static const int64_t MOST_BYTES = (int64_t)32 << 30;

typedef struct {
    char folder[PATH_MAX - NAME_MAX], path[PATH_MAX];
} Entry;

static bool locate(Digest key, Entry *entry) {
    const char *base = getenv("XDG_CACHE_HOME"), *below = "";
    if (!base || *base != '/') {
        base = getenv("HOME");
        below = "/.cache";
    }
    if (!base || !*base ||
        snprintf(entry->folder, sizeof entry->folder, "%s%s/inlay/openvino", base, below) >= (int)sizeof entry->folder)
        return false;
    snprintf(entry->path, sizeof entry->path, "%s/%016" PRIx64 "%016" PRIx64 "%016" PRIx64 "%016" PRIx64 ".blob",
             entry->folder, key.lanes[0], key.lanes[1], key.lanes[2], key.lanes[3]);
    return true;
}

OvCompiled *disk_cache_read(const Device *device, Digest key, Mapping *file) {
    Entry entry;
    if (!locate(key, &entry) || !mapping_open(file, entry.path, &(Error){0}))
        return NULL;
    const OpenVino *ov = device->ov;
    OvCompiled *compiled = NULL;
    if (file->size > sizeof key) {
        size_t size = file->size - sizeof key;
        digest_add(&key, file->bytes, size);
        if (memcmp(&key, file->bytes + size, sizeof key) == 0 &&
            ov->core_import_model(ov->core, (const char *)file->bytes, size, device->name, &compiled) == 0)
            utimensat(AT_FDCWD, entry.path, NULL, 0);
    }
    if (!compiled)
        mapping_close(file);
    return compiled;
}

typedef struct {
    char name[NAME_MAX + 1];
    int64_t bytes;
    double used;
} Listed;

static int latest_first(const void *a, const void *b) {
    double first = ((const Listed *)a)->used, second = ((const Listed *)b)->used;
    return (first < second) - (first > second);
}

// Removes the entries that were used longest ago, but never the latest.
static void prune(const char *path) {
    DIR *folder = opendir(path);
    if (!folder)
        return;
    Buffer list = {0};
    struct stat status;
    for (const struct dirent *file = readdir(folder); file; file = readdir(folder)) {
        if (!strstr(file->d_name, ".blob") || fstatat(dirfd(folder), file->d_name, &status, 0) != 0)
            continue;
        Listed listed = {"", status.st_size, (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9};
        snprintf(listed.name, sizeof listed.name, "%s", file->d_name);
        buffer_append(&list, &listed, sizeof listed);
    }
    Listed *files = BUFFER_ITEMS(&list, Listed);
    if (files)
        qsort(files, BUFFER_COUNT(&list, Listed), sizeof *files, latest_first);
    int64_t total = 0;
    for (size_t i = 0; files && i < BUFFER_COUNT(&list, Listed); i++) {
        total += files[i].bytes;
        if (i >= MOST_ENTRIES || (i > 0 && total > MOST_BYTES))
            unlinkat(dirfd(folder), files[i].name, 0);
    }
    buffer_free(&list);
    closedir(folder);
}

// A disk that cut OpenVINO's part short has no room for the digest either.
static bool seal(int descriptor, const char *path, Digest key) {
    Mapping file;
    if (!mapping_open(&file, path, &(Error){0}))
        return false;
    bool sealed = file.size > 0;
    if (sealed) {
        digest_add(&key, file.bytes, file.size);
        sealed = pwrite(descriptor, &key, sizeof key, (off_t)file.size) == sizeof key;
    }
    mapping_close(&file);
    return sealed;
}

void disk_cache_write(const Device *device, Digest key, const OvCompiled *compiled) {
    Entry entry;
    if (!locate(key, &entry) || !make_folders(entry.folder, &(Error){0}))
        return;
    char draft[PATH_MAX + 8];
    snprintf(draft, sizeof draft, "%s.XXXXXX", entry.path);
    int descriptor = mkostemp(draft, O_CLOEXEC);
    if (descriptor < 0)
        return;
    if (device->ov->compiled_model_export_model(compiled, draft) != 0 || !seal(descriptor, draft, key) ||
        rename(draft, entry.path) != 0)
        unlink(draft);
    close(descriptor);
    prune(entry.folder);
}
