// Settings as a model asks for them: typed, within range, and for one layer.
#include <float.h>
#include <math.h>

#include "models/net/transcript.h"

enum { MAX_SIZE = 1 << 30 };

static Setting find(Block b, const char *key) {
    return settings_find_in_layer(&b.net->settings, key, b.layer);
}

static void check_length(Block b, const Setting *setting) {
    if (setting->count != (size_t)b.net->layer_count)
        refuse(b, "\"%s\" has %zu value%s for %d layers", setting->name, setting->count, setting->count == 1 ? "" : "s",
               b.net->layer_count);
}

// False where the setting is absent or something has failed.
static bool read_scalar(Block b, const char *key, bool required, Setting *setting, Scalar *value) {
    if (net_failed(b.net))
        return false;
    *setting = find(b, key);
    if (!setting->found && required)
        refuse(b, "the setting \"%s\" is missing", setting->name);
    else if (setting->is_array && b.layer == NO_LAYER)
        refuse(b, "\"%s\" must be one value, not an array", setting->name);
    else if (setting->is_array)
        check_length(b, setting);
    if (!setting->found || net_failed(b.net))
        return false;
    *value = setting_element(setting, setting->is_array ? b.layer : 0);
    return true;
}

static bool is_within(Scalar value, double least, double most) {
    return (value.kind == KIND_INTEGER || value.kind == KIND_REAL) && value.number >= least && value.number <= most;
}

bool has_setting(Block b, const char *key) {
    return find(b, key).found;
}

bool has_array_setting(Block b, const char *key) {
    return find(b, key).is_array;
}

void expect_every_layer(Block b, const char *key) {
    Setting setting = find(b, key);
    check_length(b, &setting);
}

static int integer_setting(Block b, const char *key, int least, int fallback) {
    Setting setting;
    Scalar value;
    if (!read_scalar(b, key, fallback == REQUIRED, &setting, &value))
        return fallback == REQUIRED ? least : fallback;
    if (is_within(value, least, MAX_SIZE) && value.number == floor(value.number)) {
        note_setting(b, key, FIELD_U32, value);
        return (int)value.number;
    }
    refuse(b, "\"%s\" must be an integer from %d to %d", setting.name, least, MAX_SIZE);
    return least;
}

int size_setting(Block b, const char *key, int fallback) {
    return integer_setting(b, key, 0, fallback);
}

int count_setting(Block b, const char *key, int fallback) {
    return integer_setting(b, key, 1, fallback);
}

double positive_setting(Block b, const char *key, double fallback) {
    Setting setting;
    Scalar value;
    if (!read_scalar(b, key, fallback == REQUIRED, &setting, &value))
        return fallback == REQUIRED ? 1 : fallback;
    if (is_within(value, FLT_MIN, FLT_MAX)) {
        note_setting(b, key, FIELD_F32, value);
        return value.number;
    }
    refuse(b, "\"%s\" must be a positive number", setting.name);
    return 1;
}

double optional_setting(Block b, const char *key) {
    Setting setting;
    Scalar value;
    return read_scalar(b, key, false, &setting, &value) && !is_within(value, 0, 0) ? positive_setting(b, key, 0) : 0;
}

bool flag_setting(Block b, const char *key, bool fallback) {
    Setting setting;
    Scalar value;
    if (!read_scalar(b, key, false, &setting, &value))
        return fallback;
    // Arrays of flags are often written as 0 and 1.
    if (value.kind != KIND_BOOLEAN && !(setting.is_array && (is_within(value, 0, 0) || is_within(value, 1, 1))))
        refuse(b, "\"%s\" must be true or false", setting.name);
    note_setting(b, key, FIELD_BOOL, value);
    return value.number != 0;
}

Text text_setting(Block b, const char *key, const char *fallback) {
    Setting setting;
    Scalar value;
    if (!read_scalar(b, key, false, &setting, &value))
        return text_of(fallback);
    if (value.kind == KIND_TEXT) {
        note_setting(b, key, FIELD_STRING, value);
        return value.text;
    }
    refuse(b, "\"%s\" must be a string", setting.name);
    return text_of(fallback);
}

void list_setting(Block b, const char *key, int count, float *out) {
    Setting setting = find(b, key);
    bool valid = setting.is_array && setting.count == (size_t)count;
    for (int i = 0; valid && i < count; i++) {
        Scalar value = setting_element(&setting, i);
        if ((valid = is_within(value, FLT_MIN, FLT_MAX)))
            out[i] = (float)value.number;
    }
    if (!valid)
        refuse(b, "\"%s\" must be an array of %d positive numbers", setting.name, count);
}

static void state_layers(Block b, const char *key, const Setting *setting) {
    float *layers = net_allocate(b.net, setting->count + 1, sizeof *layers);
    for (size_t i = 0; layers && i < setting->count; i++)
        layers[i] = (float)setting_element(setting, i).number;
    state_list(b, key, FIELD_I32, layers, setting->count);
}

bool lists_layer(Block b, const char *key) {
    Setting setting = find(b, key);
    bool valid = setting.is_array || !setting.found, listed = false;
    for (size_t i = 0; valid && i < setting.count; i++) {
        Scalar value = setting_element(&setting, i);
        valid = is_within(value, 0, b.net->layer_count - 1) && value.number == floor(value.number);
        listed |= value.number == b.layer;
    }
    if (!valid)
        refuse(b, "\"%s\" must be an array of layers, from 0 to %d", setting.name, b.net->layer_count - 1);
    if (transcribes(b) && setting.found && b.layer == 0)
        state_layers(b, key, &setting);
    return listed;
}
