#include "hub/modelfile.h"

#include <stdlib.h>
#include <string.h>

#include "hub/store.h"
#include "private/saved_text.h"

// These two take over `value`, which is NULL without memory.

static bool put_new(json_object *object, const char *key, json_object *value, HubError *error) {
    if (value && json_object_object_add(object, key, value) == 0)
        return true;
    json_object_put(value);
    return hub_fail_memory(error);
}

static bool append_new(json_object *array, json_object *value, HubError *error) {
    if (value && json_object_array_add(array, value) == 0)
        return true;
    json_object_put(value);
    return hub_fail_memory(error);
}

// Settings

static bool add_settings(json_object *parameters, json_object *request, HubError *error) {
    // num_ctx is there to raise Ollama's small default, so it would only shorten the context.
    static const char *const names[][2] = {{"temperature"},
                                           {"top_k"},
                                           {"top_p"},
                                           {"min_p"},
                                           {"seed"},
                                           {"stop"},
                                           {"presence_penalty"},
                                           {"frequency_penalty"},
                                           {"repeat_penalty", "repetition_penalty"},
                                           {"repeat_last_n", "repetition_window"},
                                           {"num_predict", "max_tokens"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *key = names[i][names[i][1] != NULL];
        json_object *value = json_object_object_get(parameters, names[i][0]);
        bool is_unlimited = strcmp(key, "max_tokens") == 0 && json_object_get_int64(value) <= 0;
        if (value && !is_unlimited && !json_object_object_get(request, key) &&
            !put_new(request, key, json_object_get(value), error))
            return false;
    }
    return !json_object_object_get(parameters, "repeat_penalty") ||
           json_object_object_get(request, "repetition_window") ||
           put_new(request, "repetition_window", json_object_new_int(OLLAMA_REPETITION_WINDOW), error);
}

static bool apply_parameters(const Path *path, json_object *request, HubError *error) {
    json_object *parameters = path->text[0] ? read_json_file(path->text, error) : NULL;
    bool good = error->status == HUB_OK && add_settings(parameters, request, error);
    json_object_put(parameters);
    return good;
}

// Messages

static bool add_system(const Path *path, json_object *messages, HubError *error) {
    size_t length;
    char *text = read_whole_file(path->text, &length, error);
    if (!text)
        return false;
    TextFault fault = find_encoding_fault(text, length, false);
    json_object *message = fault.cause ? NULL : json_object_new_object();
    bool good = (!fault.cause || hub_fail(error, HUB_FAILED, "the Modelfile's SYSTEM: %s", fault.cause)) &&
                append_new(messages, message, error) &&
                put_new(message, "role", json_object_new_string("system"), error) &&
                put_new(message, "content", json_object_new_string(text), error);
    free(text);
    return good;
}

static bool add_range(json_object *from, size_t first, size_t end, json_object *messages, HubError *error) {
    for (size_t i = first; i < end; i++) {
        json_object *message = json_object_array_get_idx(from, i);
        if (message ? !append_new(messages, json_object_get(message), error)
                    : json_object_array_add(messages, NULL) != 0)
            return hub_fail_memory(error);
    }
    return true;
}

static bool add_examples(const Path *path, json_object *messages, HubError *error) {
    json_object *examples = read_json_file(path->text, error);
    bool good = json_object_is_type(examples, json_type_array)
                    ? add_range(examples, 0, json_object_array_length(examples), messages, error)
                    : hub_fail(error, HUB_FAILED, "the Modelfile's messages in %s are damaged", path->text);
    json_object_put(examples);
    return good;
}

// The request's own system prompt takes the place of the Modelfile's.
static bool gather_messages(const ModelfileParts *parts, json_object *given, json_object *messages, HubError *error) {
    const char *role = text_field(json_object_array_get_idx(given, 0), "role");
    size_t own = strcmp(role, "system") == 0 || strcmp(role, "developer") == 0;
    return add_range(given, 0, own, messages, error) &&
           (own || !parts->system.text[0] || add_system(&parts->system, messages, error)) &&
           (!parts->messages.text[0] || add_examples(&parts->messages, messages, error)) &&
           add_range(given, own, json_object_array_length(given), messages, error);
}

bool modelfile_apply(const char *name, const char *model, json_object *request, HubError *error) {
    ModelfileParts parts;
    if (!ollama_find_parts(name, model, &parts, error) || !apply_parameters(&parts.parameters, request, error))
        return false;
    json_object *given = field_of(request, "messages", json_type_array);
    if (!given)
        return true;
    json_object *messages = json_object_new_array();
    if (messages && gather_messages(&parts, given, messages, error))
        return put_new(request, "messages", messages, error);
    json_object_put(messages);
    return hub_fail_memory(error);
}
