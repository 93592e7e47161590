#include "hub/store.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

// False with no error where neither store has it.
static bool find(const char *name, Path *model, HubError *error) {
    RepositoryName parsed;
    if (repository_name_parse(name, &parsed) && cache_find(&parsed, model, error))
        return true;
    return error->status == HUB_OK && ollama_find(name, model, error);
}

char *hub_find(const char *name, HubError *error) {
    Path model;
    if (find(name, &model, error))
        return copy_text(model.text, error);
    hub_error_set(error, HUB_NOT_FOUND, "no model named '%.300s' is on this machine: see `inlay list`", name);
    return NULL;
}

// A mistyped path must not be sent to the hub.
static bool looks_like_file(const char *model) {
    return !strchr(model, ':') && !has_prefix(model, "hf.co/") &&
           (has_suffix(model, ".gguf") || has_suffix(model, ".safetensors"));
}

char *hub_resolve(const char *model, const HubWatcher *watcher, HubError *error) {
    if (access(model, F_OK) == 0)
        return copy_text(model, error);
    if (!hub_check_errno(model, error))
        return NULL;
    if (looks_like_file(model) || (model[0] && strchr("/.~", model[0]))) {
        hub_error_set(error, HUB_NOT_FOUND, "cannot open %.600s: %s", model, strerror(errno));
        return NULL;
    }
    Path path;
    RepositoryName name;
    if (find(model, &path, error))
        return copy_text(path.text, error);
    if (error->status == HUB_OK && repository_name_parse(model, &name))
        return hub_pull(model, watcher, error);
    hub_error_set(error, HUB_NOT_FOUND,
                  "'%.300s' is no file or folder, no model in `inlay list`, and no Hugging Face name (owner/name). "
                  "A model from Ollama's library needs `ollama pull` first",
                  model);
    return NULL;
}
