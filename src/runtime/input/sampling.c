#include "runtime/input/sampling.h"

#include <math.h>

#include "base/sizes.h"
#include "files/blueprint.h"

typedef struct {
    const char *key, *gguf_key;
    size_t offset;
    double least, most;
    bool whole;
} Setting;

#define SETTING(name, gguf_key, least, most, whole) \
    { #name, gguf_key, offsetof(Sampling, name), least, most, whole }

static const Setting settings[] = {
    SETTING(temperature, "general.sampling.temp", 0, 100, false),
    SETTING(top_k, "general.sampling.top_k", -1, INT32_MAX, true),
    SETTING(top_p, "general.sampling.top_p", 0, 1, false),
    SETTING(min_p, "general.sampling.min_p", 0, 1, false),
    SETTING(repetition_penalty, "general.sampling.penalty_repeat", 0.01, 100, false),
    SETTING(repetition_window, "general.sampling.penalty_last_n", -1, INT32_MAX, true),
    SETTING(presence_penalty, NULL, -2, 2, false),
    SETTING(frequency_penalty, NULL, -2, 2, false),
};

// No filter is on unless someone asked for it, so a request's temperature gives the model's own distribution.
static const Sampling unstated = {.temperature = 0.7, .top_p = 1, .repetition_penalty = 1, .repetition_window = -1};

static double *value_of(const Sampling *sampling, const Setting *setting) {
    return (double *)(void *)((char *)sampling + setting->offset);
}

static bool check_range(const Setting *setting, const char *key, double value, Error *error) {
    if (value >= setting->least && value <= setting->most && (!setting->whole || value == floor(value)))
        return true;
    return fail(error, "\"%s\" must be %s from %.10g to %.10g, not %.10g", key,
                setting->whole ? "an integer" : "a number", setting->least, setting->most, value);
}

bool sampling_update(Sampling *sampling, const json_object *object, Error *error) {
    for (const Setting *setting = settings; setting < settings + COUNT_OF(settings); setting++) {
        double *value = value_of(sampling, setting);
        if (json_member(object, setting->key) &&
            !(json_get_real(object, setting->key, value, error) && check_range(setting, setting->key, *value, error)))
            return false;
    }
    return true;
}

bool sampling_has_key(const char *key) {
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (strcmp(settings[i].key, key) == 0)
            return true;
    return false;
}

void sampling_describe(const Sampling *sampling, Buffer *out) {
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        buffer_print(out, "%s\"%s\":", i ? "," : "{", settings[i].key);
        size_t start = out->length;
        // The host program's locale may write a decimal comma.
        if (buffer_print(out, settings[i].whole ? "%.0f" : "%g", *value_of(sampling, &settings[i])))
            for (char *comma = strchr(out->data + start, ','); comma; comma = strchr(comma, ','))
                *comma = '.';
    }
    buffer_print(out, "}");
}

void sampling_save(const Sampling *sampling, Blueprint *out) {
    for (const Setting *setting = settings; setting < settings + COUNT_OF(settings); setting++)
        if (setting->gguf_key && *value_of(sampling, setting) != *value_of(&unstated, setting))
            blueprint_put_number(out, setting->gguf_key, setting->whole ? FIELD_I32 : FIELD_F32,
                                 *value_of(sampling, setting));
}

static bool read_metadata(Sampling *sampling, const Metadata *metadata, Error *error) {
    for (const Setting *setting = settings; setting < settings + COUNT_OF(settings); setting++) {
        double *value = value_of(sampling, setting);
        if (setting->gguf_key && !(metadata_get_real(metadata, setting->gguf_key, value, error) &&
                                   check_range(setting, setting->gguf_key, *value, error)))
            return false;
    }
    return true;
}

// The member is one id or a list of them.
static bool read_tokens(Buffer *tokens, const json_object *object, const char *key, int vocabulary_size, Error *error) {
    json_object *member = json_member(object, key);
    bool is_list = json_object_is_type(member, json_type_array);
    size_t count = is_list ? json_object_array_length(member) : member != NULL;
    for (size_t i = 0; i < count; i++) {
        json_object *item = is_list ? json_object_array_get_idx(member, i) : member;
        int32_t token = json_object_get_int(item);
        if (!json_object_is_type(item, json_type_int))
            return fail(error, "\"%s\" must be a token id or a list of them", key);
        if (token < 0 || token >= vocabulary_size)
            return fail(error, "\"%s\" names token %d, outside the vocabulary of %d", key, token, vocabulary_size);
        buffer_append(tokens, &token, sizeof token);
    }
    return !tokens->failed || fail_memory(error);
}

static bool read_object(GenerationConfig *config, const json_object *object, int vocabulary_size, Error *error) {
    bool samples = true;
    if (!json_get_boolean(object, "do_sample", &samples, error))
        return false;
    if (json_member(object, "do_sample"))
        config->sampling.temperature = 1;
    if (!sampling_update(&config->sampling, object, error))
        return false;
    if (!samples)
        config->sampling.temperature = 0;
    return read_tokens(&config->end_tokens, object, "eos_token_id", vocabulary_size, error) &&
           read_tokens(&config->suppressed_tokens, object, "suppress_tokens", vocabulary_size, error);
}

static bool read_folder(GenerationConfig *config, const Source *source, int vocabulary_size, Error *error) {
    json_object *object = NULL;
    if (!source_side_json(source, "generation_config.json", &object, error))
        return false;
    bool valid = object ? read_object(config, object, vocabulary_size, error)
                        : read_tokens(&config->end_tokens, source->config, "eos_token_id", vocabulary_size, error);
    if (!valid)
        error_add_scope(error, "%s/%s", source->folder, object ? "generation_config.json" : "config.json");
    json_object_put(object);
    return valid;
}

bool generation_config_read(GenerationConfig *config, const Source *source, int vocabulary_size, Error *error) {
    *config = (GenerationConfig){.sampling = unstated};
    if (source_is_gguf(source))
        return read_metadata(&config->sampling, &source->metadata, error) || fail_in(error, "%s", source->path);
    if (read_folder(config, source, vocabulary_size, error))
        return true;
    generation_config_free(config);
    return false;
}

void generation_config_free(GenerationConfig *config) {
    buffer_free(&config->end_tokens);
    buffer_free(&config->suppressed_tokens);
}
