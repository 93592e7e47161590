// The settings that decide which token follows, as a model's files and then a request give them.
#pragma once

#include "files/source.h"

typedef struct {
    double temperature; // 0 takes the likeliest token.
    double top_k, top_p, min_p;
    double repetition_penalty, repetition_window; // Of the prompt and the reply; a window of -1 holds them all.
    double presence_penalty, frequency_penalty;   // Of the reply alone.
} Sampling;

typedef struct {
    int32_t token;
    float bias;
} TokenBias;

// What a model's generation config, or GGUF's general.sampling keys, ask for.
typedef struct {
    Sampling sampling;
    Buffer end_tokens, suppressed_tokens; // int32_t
} GenerationConfig;

// After a failure there is nothing to free.
bool generation_config_read(GenerationConfig *config, const Source *source, int vocabulary_size, Error *error);
void generation_config_free(GenerationConfig *config);

// Changes the settings that the object names.
bool sampling_update(Sampling *sampling, const json_object *object, Error *error);
bool sampling_has_key(const char *key);

// Puts those that differ from the usual ones under GGUF's keys.
struct Blueprint;
void sampling_save(const Sampling *sampling, struct Blueprint *out);

// Appends a JSON object.
void sampling_describe(const Sampling *sampling, Buffer *out);
