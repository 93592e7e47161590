#include "files/settings.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"

static json_object *child(json_object *parent, const char *key) {
    if (!json_object_is_type(parent, json_type_array))
        return json_member(parent, key);
    char *end;
    size_t index = strtoul(key, &end, 10);
    return *end ? NULL : json_object_array_get_idx(parent, index);
}

// Follows a path such as "rope_scaling.factor" or "blocks.3.width". True for a null at its end too.
static bool follow(json_object *object, const char *path, json_object **value) {
    char key[MAX_NAME];
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1) {
        snprintf(key, sizeof key, "%.*s", (int)(dot - path), path);
        object = child(object, key);
    }
    return json_object_object_get_ex(object, path, value);
}

// Returns whether the object mentions the key, if only as null.
static bool find_in(json_object *object, const Naming *naming, const char *key, Setting *setting) {
    bool mentioned = false;
    char spelling[MAX_NAME];
    for (int i = 0; !setting->json && names_config_key(naming, key, i, spelling); i++) {
        mentioned |= follow(object, spelling, &setting->json);
        if (setting->json || i == 0)
            memcpy(setting->name, spelling, sizeof spelling);
    }
    return mentioned;
}

// A layer's exceptions. Its number may be padded with zeros.
static json_object *layer_config(json_object *config, int layer) {
    json_object *layers = json_member(config, "per_layer_config"), *found = NULL;
    for (int digits = 1; layers && layer != NO_LAYER && !found && digits <= 4; digits++) {
        char key[MAX_NAME];
        snprintf(key, sizeof key, "%0*d", digits, layer);
        found = child(layers, key);
    }
    return found;
}

Setting settings_find(const Settings *settings, const char *key) {
    return settings_find_in_layer(settings, key, NO_LAYER);
}

Setting settings_find_in_layer(const Settings *settings, const char *pattern, int layer) {
    const Source *source = settings->source;
    Setting setting = {0};
    if (source_is_gguf(source)) {
        char root[MAX_NAME];
        snprintf(root, sizeof root, "%s.", settings->architecture);
        names_spell(setting.name, root, pattern, layer, "");
        setting.field = metadata_find(&source->metadata, setting.name);
        setting.json = setting.field ? NULL : json_member(settings->defaults, setting.name);
        setting.found = setting.field || setting.json;
        setting.is_array = setting.field && setting.field->is_array;
        setting.count = setting.field ? setting.field->count : setting.found;
        return setting;
    }
    char key[MAX_NAME];
    names_spell(key, "", pattern, layer, "");
    // A multimodal model nests the settings of its text model.
    json_object *text = json_member(source->config, "text_config");
    json_object *const places[] = {layer_config(text ? text : source->config, layer), text, source->config,
                                   settings->defaults};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (places[i] && find_in(places[i], settings->naming, key, &setting))
            break;
    setting.found = setting.json != NULL;
    setting.is_array = json_object_is_type(setting.json, json_type_array);
    setting.count = setting.is_array ? json_object_array_length(setting.json) : setting.found;
    return setting;
}

static Scalar field_element(const Field *field, size_t index) {
    Scalar scalar = {.kind = field_kind(field)};
    if (scalar.kind == KIND_TEXT)
        scalar.text = field_text(field, index);
    else if (scalar.kind != KIND_ARRAY)
        scalar.number = scalar.kind == KIND_BOOLEAN ? field_boolean(field, index) : field_real(field, index);
    return scalar;
}

Scalar setting_element(const Setting *setting, size_t index) {
    if (setting->field)
        return field_element(setting->field, index);
    json_object *value = setting->is_array ? json_object_array_get_idx(setting->json, index) : setting->json;
    switch (json_object_get_type(value)) {
    case json_type_boolean:
        return (Scalar){KIND_BOOLEAN, .number = json_object_get_boolean(value)};
    case json_type_int:
    case json_type_double:
        return (Scalar){KIND_REAL, .number = json_object_get_double(value)};
    case json_type_string:
        return (Scalar){KIND_TEXT, .text = json_text(value)};
    default:
        return (Scalar){.kind = KIND_ARRAY};
    }
}
