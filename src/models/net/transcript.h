// What a model function asks of a folder, written down under GGUF's names: that is the model's GGUF file. Weights are
// noted as they are bound, and settings as they are read. A model states only what GGUF holds in another way.
//
// Without a transcript, as when a model is only run, and after a failure, all of these do nothing.
#pragma once

#include "files/blueprint.h"
#include "models/net/net.h"

typedef struct Transcript {
    Blueprint *blueprint;
    const char *architecture; // In place of the usual name, or NULL.
    Buffer notes;             // Of settings.
} Transcript;

// Puts the settings into the blueprint, each key after "PREFIX.", and frees them.
void transcript_finish(Transcript *transcript, const char *prefix);

static inline bool transcribes(Block b) {
    return b.net->transcript && !net_failed(b.net);
}

// Settings. What is stated outside the layers holds for all of them, and what is stated overrides what is read.

void note_setting(Block b, const char *key, FieldType type, Scalar value);
void state_size(Block b, const char *key, int64_t size);
void state_real(Block b, const char *key, double value);
void state_flag(Block b, const char *key, bool flag);
void state_text(Block b, const char *key, Text text);
void state_list(Block b, const char *key, FieldType type, const float *values, size_t count);
void forget_setting(Block b, const char *key); // Whenever it is read.

// Weights. Names are whole, but for the layer's scope: "attn_q.weight". A result may be NULL.

PlannedTensor *noted(Block b, const char *name);
const Weight *note_weight(Block b, const char *name, const char *suffix, const Weight *weight); // Returns the weight.
void note_member(Block b, const char *name, const char *suffix, int index, int count, const Weight *weight);
void note_floats(Block b, const char *name, const float *values, int count); // It copies them.
void rename_noted(Block b, const char *name, const char *other);
void forget_weight(Block b, const char *name);

// Outermost first. The number of elements stays.
#define reshape_noted(b, name, ...) \
    reshape_noted_as(b, name, (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))
void reshape_noted_as(Block b, const char *name, const int64_t *shape, size_t rank);
