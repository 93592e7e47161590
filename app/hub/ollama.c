// Ollama's store, which is only read: manifests/HOST/OWNER/MODEL/TAG names layers that lie in blobs/sha256-HASH.
#include "hub/files.h"
#include "hub/store.h"
#include "private/paths.h"

#include <string.h>
#include <strings.h>

#define LAYER "application/vnd.ollama.image."

// As `ollama list` shows a name: without the default host and owner.
static const char *skip_defaults(const char *name) {
    static const char *const defaults[] = {"registry.ollama.ai/", "library/"};
    for (size_t i = 0; i < COUNT_OF(defaults); i++)
        if (has_prefix(name, defaults[i]))
            name += strlen(defaults[i]);
    return name;
}

static bool locate_weights(const Path *store, json_object *layers, const char *name, Path *path, uint64_t *bytes,
                           HubError *error) {
    json_object *weights = NULL;
    int count = 0;
    for (size_t i = 0; i < json_object_array_length(layers); i++) {
        json_object *layer = json_object_array_get_idx(layers, i);
        const char *type = text_field(layer, "mediaType");
        if (strcmp(type, LAYER "adapter") == 0)
            return hub_fail(error, HUB_FAILED, "Ollama's %s needs an adapter, which Inlay cannot apply", name);
        if (strcmp(type, LAYER "model") == 0) {
            weights = layer;
            count++;
        }
    }
    if (count != 1)
        return hub_fail(error, HUB_FAILED, "Ollama's %s is not one GGUF file: it has %d model layers", name, count);
    const char *digest = text_field(weights, "digest");
    if (!has_prefix(digest, "sha256:") || !is_hexadecimal(digest + strlen("sha256:"), SHA256_DIGITS))
        return hub_fail(error, HUB_FAILED, "Ollama's manifest of %s has a damaged digest", name);
    *bytes = json_object_get_uint64(field_of(weights, "size", json_type_int));
    return path_format(path, error, "%s/blobs/sha256-%s", store->text, digest + strlen("sha256:")) &&
           (path_has_size(path, *bytes) ||
            hub_fail(error, HUB_FAILED, "Ollama's %s is incomplete: %s is missing or cut short", name, path->text));
}

static bool read_manifest(const Path *store, const File *file, const char *name, Path *path, uint64_t *bytes,
                          HubError *error) {
    Path manifest_path;
    if (!path_format(&manifest_path, error, "%s/manifests/%s", store->text, file->path))
        return false;
    json_object *manifest = read_json_file(manifest_path.text);
    json_object *layers = field_of(manifest, "layers", json_type_array);
    bool good = layers
                    ? locate_weights(store, layers, name, path, bytes, error)
                    : hub_fail(error, HUB_FAILED, "Ollama's manifest %s is damaged or unreadable", manifest_path.text);
    json_object_put(manifest);
    return good;
}

// Lists the model named `wanted` and fails if it is unusable, or else, for NULL, every usable model.
static bool list_store(const Path *store, const char *wanted, HubList *list, HubError *error) {
    Path folder, name, path;
    FileList manifests = {0};
    if (path_format(&folder, error, "%s/manifests", store->text))
        files_under(&folder, &manifests, error);
    for (size_t i = 0; i < manifests.count && error->status == HUB_OK; i++) {
        const File *file = &manifests.files[i];
        const char *model = skip_defaults(file->path), *slash = strrchr(model, '/');
        if (!slash || !path_format(&name, error, "%.*s:%s", (int)(slash - model), model, slash + 1) ||
            (wanted && strcasecmp(wanted, name.text) != 0))
            continue;
        HubModel entry = {.name = name.text, .path = path.text, .store = "ollama", .modified = file->modified};
        HubError ignored = {0};
        if (read_manifest(store, file, name.text, &path, &entry.bytes, wanted ? error : &ignored))
            list_add(list, entry, error);
    }
    files_free(&manifests);
    return error->status == HUB_OK;
}

static bool list_stores(const char *wanted, HubList *list, HubError *error) {
    static const Place places[] = {{"OLLAMA_MODELS", ""}, {"HOME", "/.ollama/models"}};
    static const Path service_store = {"/usr/share/ollama/.ollama/models"};
    Path store;
    HubError unset = {0};
    if (path_from_environment(&store, places, COUNT_OF(places), &unset) && !list_store(&store, wanted, list, error))
        return false;
    return environment_text("OLLAMA_MODELS") || list_store(&service_store, wanted, list, error);
}

bool ollama_list(HubList *list, HubError *error) {
    return list_stores(NULL, list, error);
}

bool ollama_find(const char *name, Path *model, HubError *error) {
    Path wanted;
    HubList list = {0};
    bool found =
        path_format(&wanted, error, "%s%s", skip_defaults(name), strchr(path_last_part(name), ':') ? "" : ":latest") &&
        list_stores(wanted.text, &list, error) && list.count > 0 &&
        path_format(model, error, "%s", list.models[0].path);
    hub_list_free(&list);
    return found;
}
