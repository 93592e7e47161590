#include "models/vision/mmproj.h"

#include <dirent.h>
#include <errno.h>
#include <glob.h>
#include <stdlib.h>

#include "base/mishap.h"

typedef struct {
    const Source *model;
    const char *type;
    int width;
    Source *best;
    bool is_ambiguous;
    Error rejection; // Of the first file that does not fit.
    Error *error;    // A file that could not be looked at may be the one that fits best.
} Search;

static Text text_at(const Source *source, const char *key) {
    Text text = text_of("");
    metadata_get_text(&source->metadata, key, &text, &(Error){0});
    return text;
}

static bool check_fit(const Source *file, const char *type, int width, Error *error) {
    Text found = text_at(file, "clip.projector_type");
    int64_t found_width = 0;
    if (!found.length)
        found = text_at(file, "clip.vision.projector_type");
    if (!text_is(found, type))
        return fail(error, "its projector is \"%.*s\", but the model needs \"%s\"", TEXT_ARGUMENTS(found), type);
    return metadata_get_integer(&file->metadata, "clip.vision.projection_dim", &found_width, error) &&
           (found_width == width ||
            fail(error, "it is for a model %lld wide, but this one is %d", (long long)found_width, width));
}

static Source *open_fitting(const char *path, const char *type, int width, Error *error) {
    Source *file = source_open(path, error);
    if (!file || check_fit(file, type, width, error))
        return file;
    error_add_scope(error, "%s", path);
    source_close(file);
    return NULL;
}

static bool have_one_name(const Source *a, const Source *b) {
    return text_equal(text_at(a, "general.name"), text_at(b, "general.name"));
}

// One that bears the model's name wins. Of one encoder in several types, the most exact does.
static void consider(Search *search, const char *path) {
    Error error = {0};
    Source *file = open_fitting(path, search->type, search->width, &error), *best = search->best;
    if (!file) {
        check_no_mishap(&error, search->error);
        error_set(&search->rejection, "%s", error.message);
        return;
    }
    bool wins = !best;
    if (best && have_one_name(file, best)) {
        wins = file->file_bytes > best->file_bytes;
    } else if (best) {
        wins = have_one_name(file, search->model);
        search->is_ambiguous = !wins && !have_one_name(best, search->model);
    }
    search->best = wins ? file : best;
    source_close(wins ? best : file);
}

static int is_mmproj(const struct dirent *entry) {
    return strcasestr(entry->d_name, "mmproj") && text_ends_with(text_of(entry->d_name), text_of(".gguf"));
}

static bool search_folder(Search *search, const char *relative, Error *error) {
    const char *model = search->model->path, *slash = strrchr(model, '/');
    Arena arena = {0};
    const char *folder = arena_print(&arena, "%.*s%s", slash ? (int)(slash + 1 - model) : 0, model, relative);
    struct dirent **entries = NULL;
    int count = folder ? scandir(*folder ? folder : ".", &entries, is_mmproj, alphasort) : 0;
    Error unread = {0};
    if (count < 0)
        error_set(&unread, "%s: %s", *folder ? folder : ".", strerror(errno));
    bool complete = check_no_mishap(&unread, error) && folder;
    for (int i = 0; i < count; i++) {
        const char *path = arena_print(&arena, "%s%s", folder, entries[i]->d_name);
        if (path)
            consider(search, path);
        complete &= path != NULL;
        free(entries[i]);
    }
    free((void *)entries);
    arena_free(&arena);
    return complete || fail_memory(error);
}

// The hash of a manifest's layer of this type, or nothing.
static Text layer_hash(json_object *manifest, const char *type) {
    json_object *layers = json_member(manifest, "layers");
    size_t count = json_length(layers);
    for (size_t i = 0; i < count; i++) {
        json_object *layer = json_object_array_get_idx(layers, i);
        Text digest = json_text(json_member(layer, "digest")), start = text_of("sha256:");
        if (text_is(json_text(json_member(layer, "mediaType")), type) && text_starts_with(digest, start) &&
            !text_holds(digest, "/"))
            return text_slice(digest, start.length, digest.length);
    }
    return text_of("");
}

// In Ollama's store files are named by their hashes, and only manifests say which belong together.
static void search_manifests(Search *search) {
    static const char blob[] = "blobs/sha256-";
    const char *model = search->model->path, *name = strstr(model, blob);
    if (!name)
        return;
    Arena arena = {0};
    int store = (int)(name - model);
    const char *pattern = arena_print(&arena, "%.*smanifests/*/*/*/*", store, model);
    glob_t manifests = {0};
    errno = 0;
    int status = pattern ? glob(pattern, 0, NULL, &manifests) : GLOB_NOSPACE;
    if (status == GLOB_NOSPACE || (status != 0 && errno == ENOMEM))
        fail_memory(search->error);
    for (size_t i = 0; status == 0 && i < manifests.gl_pathc; i++) {
        Error damage = {0};
        json_object *manifest = json_read(manifests.gl_pathv[i], &damage);
        check_no_mishap(&damage, search->error);
        Text hash = layer_hash(manifest, "application/vnd.ollama.image.projector");
        bool is_own = text_is(layer_hash(manifest, "application/vnd.ollama.image.model"), name + strlen(blob));
        const char *path = arena_print(&arena, "%.*s%s%.*s", store, model, blob, TEXT_ARGUMENTS(hash));
        if (!path)
            fail_memory(search->error);
        else if (is_own && hash.length)
            consider(search, path);
        json_object_put(manifest);
    }
    globfree(&manifests);
    arena_free(&arena);
}

Source *mmproj_open(const Source *model, const char *path, const char *type, int width, Error *error) {
    if (path)
        return open_fitting(path, type, width, error);
    Search search = {model, type, .width = width, .error = error};
    search_manifests(&search);
    // Repositories give a split model a folder of its own.
    if (search_folder(&search, "", error) && !search.best && BUFFER_COUNT(&model->files, Mapping) > 1)
        search_folder(&search, "../", error);
    if (search.is_ambiguous)
        error_set(error, "the mmproj files of several models lie beside it: choose one with the option \"mmproj\"");
    else if (!search.best && failed(&search.rejection))
        error_set(error, "no mmproj file beside it fits: %s", search.rejection.message);
    else if (!search.best)
        error_set(error, "this model takes no images without its mmproj file, and none lies beside it");
    if (!failed(error))
        return search.best;
    source_close(search.best);
    return NULL;
}
