#include "files/source.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "files/impostor.h"
#include "files/reader.h"
#include "files/sorted.h"

typedef struct {
    const char *path;
    struct stat status;
} Origin;

static bool note_origin(Source *source, const char *path, Error *error) {
    Origin origin = {.path = arena_copy(&source->arena, text_of(path))};
    if (stat(path, &origin.status) != 0)
        return fail(error, "%s: %s", path, strerror(errno));
    return (origin.path && buffer_append(&source->origins, &origin, sizeof origin)) || fail_memory(error);
}

// A file that was removed, or replaced by renaming, lives on in its mapping.
bool source_check_files(const Source *source, Error *error) {
    for (size_t i = 0; i < BUFFER_COUNT(&source->origins, Origin); i++) {
        const Origin *origin = &BUFFER_ITEMS(&source->origins, Origin)[i];
        struct stat now;
        if (stat(origin->path, &now) == 0 && now.st_dev == origin->status.st_dev &&
            now.st_ino == origin->status.st_ino && now.st_size < origin->status.st_size)
            return fail(error, "%s: the file has been cut short since the model was opened", origin->path);
    }
    return true;
}

bool source_map(Source *source, const char *path, Mapping *file, Error *error) {
    if (!mapping_open(file, path, error))
        return false;
    if (!buffer_append(&source->files, file, sizeof *file)) {
        mapping_close(file);
        return fail_memory(error);
    }
    source->file_bytes += file->size;
    return note_origin(source, path, error) &&
           (refuse_impostor(mapping_text(file), error) || fail_in(error, "%s", path));
}

// Links are not resolved: in Hugging Face's cache only the link has the file's name and its neighbours.
static bool read_tensors(Source *source, Buffer *tensors, Error *error) {
    const char *path = source->path, *slash = strrchr(path, '/');
    struct stat status;
    if (stat(path, &status) != 0)
        return fail(error, "%s: %s", path, strerror(errno));
    if (S_ISDIR(status.st_mode)) {
        source->folder = path;
        return safetensors_read(source, NULL, tensors, error);
    }
    if (!text_ends_with(text_of(path), text_of(".safetensors")))
        return gguf_read(source, tensors, error);
    source->folder = slash ? arena_copy(&source->arena, (Text){path, slash - path}) : ".";
    return source->folder ? safetensors_read(source, path, tensors, error) : fail_memory(error);
}

static bool keep_tensors(Source *source, const Buffer *found, Error *error) {
    size_t count = BUFFER_COUNT(found, Tensor);
    Tensor *tensors = ARENA_NEW(&source->arena, Tensor, count);
    if (!tensors)
        return fail_memory(error);
    memcpy(tensors, buffer_text(found).data, found->length);
    source->tensors = tensors;
    source->tensor_count = count;
    const Text *twice = sort_by_name(tensors, count, sizeof *tensors);
    return !twice || fail(error, "%s: the tensor %.*s occurs twice", source->path, TEXT_ARGUMENTS(*twice));
}

Source *source_open(const char *path, Error *error) {
    Source *source = calloc(1, sizeof *source);
    Buffer tensors = {0};
    bool opened = source && (source->path = arena_copy(&source->arena, text_of(path)))
                      ? read_tensors(source, &tensors, error) && keep_tensors(source, &tensors, error)
                      : fail_memory(error);
    buffer_free(&tensors);
    if (opened)
        return source;
    source_close(source);
    return NULL;
}

void source_close(Source *source) {
    if (!source)
        return;
    for (size_t i = 0; i < BUFFER_COUNT(&source->files, Mapping); i++)
        mapping_close(&BUFFER_ITEMS(&source->files, Mapping)[i]);
    buffer_free(&source->files);
    buffer_free(&source->origins);
    json_object_put(source->config);
    arena_free(&source->arena);
    free(source);
}

const Tensor *source_tensor(const Source *source, const char *name) {
    return find_by_name(source->tensors, source->tensor_count, sizeof(Tensor), text_of(name));
}

bool source_side_path(const Source *source, const char *name, Arena *arena, const char **path, Error *error) {
    *path = NULL;
    if (source_is_gguf(source))
        return true;
    const char *joined = arena_print(arena, "%s/%s", source->folder, name);
    if (!joined)
        return fail_memory(error);
    // A broken link counts as there, so that opening it fails rather than the file being done without.
    struct stat status;
    if (lstat(joined, &status) == 0)
        *path = joined;
    return *path || errno == ENOENT || fail(error, "%s: %s", joined, strerror(errno));
}

bool source_side_json(const Source *source, const char *name, json_object **object, Error *error) {
    Arena arena = {0};
    const char *path;
    *object = NULL;
    bool valid = source_side_path(source, name, &arena, &path, error) && (!path || (*object = json_read(path, error)));
    arena_free(&arena);
    return valid;
}
