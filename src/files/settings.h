// A model's settings by their GGUF keys, whether they lie in GGUF's fields or in config.json.
#pragma once

#include "files/names.h"

typedef struct {
    const Source *source;
    const char *architecture;
    const Naming *naming;
    json_object *defaults; // For keys that config.json leaves out. May be NULL.
} Settings;

typedef struct {
    char name[MAX_NAME]; // As these files spell it, or would.
    bool found, is_array;
    size_t count; // 1 for a scalar.
    const Field *field;
    json_object *json;
} Setting;

typedef struct {
    FieldKind kind; // KIND_ARRAY for whatever is not a scalar.
    double number;  // Booleans are 0 and 1.
    Text text;
} Scalar;

Setting settings_find(const Settings *settings, const char *key);
Setting settings_find_in_layer(const Settings *settings, const char *pattern, int layer); // '#' stands for the layer.
Scalar setting_element(const Setting *setting, size_t index);
