#include "files/settings.h"

#include <stdio.h>

// Follows a path such as "rope_scaling.factor". True for a null at its end too.
static bool follow(json_object *object, const char *path, json_object **value) {
    char key[MAX_NAME];
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1) {
        snprintf(key, sizeof key, "%.*s", (int)(dot - path), path);
        object = json_member(object, key);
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
            strcpy(setting->name, spelling);
    }
    return mentioned;
}

Setting settings_find(const Settings *settings, const char *key) {
    const Source *source = settings->source;
    Setting setting = {0};
    if (source_is_gguf(source)) {
        snprintf(setting.name, MAX_NAME, "%s.%s", settings->architecture, key);
        setting.field = metadata_find(&source->metadata, setting.name);
        setting.found = setting.field != NULL;
        setting.is_array = setting.found && setting.field->is_array;
        setting.count = setting.found ? setting.field->count : 0;
        return setting;
    }
    // A multimodal model nests the settings of its text model.
    if (!find_in(json_member(source->config, "text_config"), settings->naming, key, &setting) &&
        !find_in(source->config, settings->naming, key, &setting))
        find_in(settings->defaults, settings->naming, key, &setting);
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
