// Ollama's store, which is only read: manifests/HOST/OWNER/MODEL/TAG names layers that lie in blobs/sha256-HASH.
#include "hub/files.h"
#include "hub/hexadecimal.h"
#include "hub/modelfile.h"
#include "hub/store.h"
#include "private/paths.h"

#include <string.h>
#include <strings.h>

#define LAYER "application/vnd.ollama.image."
#define BLOB "/blobs/sha256-"

// As `ollama list` shows a name: without the default host and owner.
static const char *skip_defaults(const char *name) {
    static const char *const defaults[] = {"registry.ollama.ai/", "library/"};
    for (size_t i = 0; i < COUNT_OF(defaults); i++)
        if (has_prefix(name, defaults[i]))
            name += strlen(defaults[i]);
    return name;
}

// The name of a file under manifests/, as `ollama list` shows it.
static bool name_manifest(const File *file, Path *name, HubError *error) {
    const char *model = skip_defaults(file->path), *slash = strrchr(model, '/');
    return slash && path_format(name, error, "%.*s:%s", (int)(slash - model), model, slash + 1);
}

static bool complete_name(const char *name, Path *whole, HubError *error) {
    return path_format(whole, error, "%s%s", skip_defaults(name), strchr(path_last_part(name), ':') ? "" : ":latest");
}

static bool list_manifests(const Path *store, FileList *manifests, HubError *error) {
    Path folder;
    return path_format(&folder, error, "%s/manifests", store->text) && files_under(&folder, manifests, error);
}

static json_object *read_layers(const Path *store, const File *file, HubError *error) {
    Path path;
    if (!path_format(&path, error, "%s/manifests/%s", store->text, file->path))
        return NULL;
    json_object *manifest = read_json_file(path.text, error);
    json_object *layers = json_object_get(field_of(manifest, "layers", json_type_array));
    if (!layers)
        hub_error_set(error, HUB_FAILED, "Ollama's manifest %s is damaged: it has no layers", path.text);
    json_object_put(manifest);
    return layers;
}

// Counts the layers of a kind, and gives the last.
static int find_layers(json_object *layers, const char *kind, json_object **last) {
    int count = 0;
    for (size_t i = 0; i < json_object_array_length(layers); i++) {
        json_object *layer = json_object_array_get_idx(layers, i);
        const char *type = text_field(layer, "mediaType");
        if (has_prefix(type, LAYER) && strcmp(type + strlen(LAYER), kind) == 0) {
            *last = layer;
            count++;
        }
    }
    return count;
}

static uint64_t size_of(json_object *layer) {
    return json_object_get_uint64(json_object_object_get(layer, "size"));
}

static bool locate_layer(const Path *store, json_object *layer, const char *name, Path *path, HubError *error) {
    const char *digest = text_field(layer, "digest");
    if (!has_prefix(digest, "sha256:") || !is_hexadecimal(digest + strlen("sha256:"), SHA256_DIGITS))
        return hub_fail(error, HUB_FAILED, "Ollama's manifest of %s has a damaged digest", name);
    return path_format(path, error, "%s" BLOB "%s", store->text, digest + strlen("sha256:")) &&
           (path_check_size(path, size_of(layer), error) ||
            hub_fail(error, HUB_FAILED, "Ollama's %s is incomplete: %s is missing or cut short", name, path->text));
}

static bool locate_weights(const Path *store, json_object *layers, const char *name, Path *path, uint64_t *bytes,
                           HubError *error) {
    json_object *layer = NULL;
    if (find_layers(layers, "adapter", &layer))
        return hub_fail(error, HUB_FAILED, "Ollama's %s needs an adapter, which Inlay cannot apply", name);
    int count = find_layers(layers, "model", &layer);
    if (count != 1)
        return hub_fail(error, HUB_FAILED, "Ollama's %s is not one GGUF file: it has %d model layers", name, count);
    *bytes = size_of(layer);
    return locate_layer(store, layer, name, path, error);
}

static bool read_manifest(const Path *store, const File *file, const char *name, Path *path, uint64_t *bytes,
                          HubError *error) {
    json_object *layers = read_layers(store, file, error);
    bool good = layers && locate_weights(store, layers, name, path, bytes, error);
    json_object_put(layers);
    return good;
}

// Lists the model named `wanted` and fails if it is unusable, or else, for NULL, every usable model.
static bool list_store(const Path *store, const char *wanted, HubList *list, HubError *error) {
    Path name, path;
    FileList manifests = {0};
    list_manifests(store, &manifests, error);
    for (size_t i = 0; i < manifests.count && error->status == HUB_OK; i++) {
        const File *file = &manifests.files[i];
        if (!name_manifest(file, &name, error) || (wanted && strcasecmp(wanted, name.text) != 0))
            continue;
        HubModel entry = {.name = name.text, .path = path.text, .store = "ollama", .modified = file->modified};
        HubError flaw = {0};
        if (read_manifest(store, file, name.text, &path, &entry.bytes, wanted ? error : &flaw))
            list_add(list, entry, error);
        hub_check_attempt(&flaw, error);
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
    bool found = complete_name(name, &wanted, error) && list_stores(wanted.text, &list, error) && list.count > 0 &&
                 path_format(model, error, "%s", list.models[0].path);
    hub_list_free(&list);
    return found;
}

bool ollama_holds(const char *model) {
    return strstr(model, BLOB) != NULL;
}

static bool locate_parts(const Path *store, const File *file, const char *name, ModelfileParts *parts,
                         HubError *error) {
    const struct {
        const char *kind;
        Path *path;
    } wanted[] = {{"system", &parts->system}, {"params", &parts->parameters}, {"messages", &parts->messages}};
    json_object *layers = read_layers(store, file, error), *layer = NULL;
    bool good = layers != NULL;
    for (size_t i = 0; good && i < COUNT_OF(wanted); i++)
        good = !find_layers(layers, wanted[i].kind, &layer) || locate_layer(store, layer, name, wanted[i].path, error);
    json_object_put(layers);
    return good;
}

// Names share weights, so only the name tells which manifest is meant.
bool ollama_find_parts(const char *name, const char *model, ModelfileParts *parts, HubError *error) {
    Path store, wanted, stored;
    FileList manifests = {0};
    *parts = (ModelfileParts){0};
    if (ollama_holds(model) && path_format(&store, error, "%.*s", (int)(strstr(model, BLOB) - model), model) &&
        complete_name(name, &wanted, error))
        list_manifests(&store, &manifests, error);
    for (size_t i = 0; i < manifests.count && error->status == HUB_OK; i++)
        if (name_manifest(&manifests.files[i], &stored, error) && strcasecmp(wanted.text, stored.text) == 0 &&
            locate_parts(&store, &manifests.files[i], stored.text, parts, error))
            break;
    files_free(&manifests);
    return error->status == HUB_OK;
}
