// The builder that a model function records its graph with. Naming a weight finds it, checks it and binds it.
//
// After a failure every builder does nothing and returns a harmless value, and the first error wins, so model files
// hold no error handling. All names and keys are GGUF's; files/names.h finds them in a safetensors folder.
#pragma once

#include "files/settings.h"
#include "models/model.h"

typedef struct Net Net;

typedef struct Architecture {
    const char *name;               // GGUF's general.architecture
    const char *const *model_types; // config.json's model_type
    Value (*record)(Net *net);
    Naming naming;
    const char *defaults;        // JSON: what transformers assumes where config.json is silent, and whole GGUF keys.
    const char *const *unused;   // Patterns, as in a shell, of tensors that are rightly left over.
    bool any_context;            // It has no positions, so a folder's stated context is only that of its training.
    const struct Vision *vision; // NULL for a model of text alone.
} Architecture;

// For the fields of an Architecture.
#define STRINGS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define JSON(...) #__VA_ARGS__

typedef enum { BIAS_NEVER, BIAS_IF_STORED, BIAS_ALWAYS } Bias;

// Whether full and sliding layers have RoPE settings of their own, and if so, which this layer takes.
typedef enum { ROPE_SHARED, ROPE_FULL, ROPE_SLIDING, ROPE_NONE } RopeKind;

// A scope for names, with its sizes. It is a value: a model changes its copy to make an exception.
typedef struct {
    Net *net;
    int layer;               // NO_LAYER outside the layers.
    const char *layer_scope; // What a layer's names start with; NULL for "blk.#.".
    int head_count, kv_head_count, head_size, ffn_width;
    int window;          // How many positions attention sees; 0 for all.
    float score_scale;   // Of attention.
    float score_cap;     // 0 for none.
    bool sinks;          // Attention has "attn_sinks".
    bool head_norms;     // Attention has "attn_q_norm" and "attn_k_norm".
    Value query_factors; // If there are any, they multiply the queries.
    RopeKind rope;
    float yarn_weight; // YaRN's "mscale_all_dim", which GGUF files hold in different ways; 0 for none.
    bool rope_neighbours;
    const uint8_t *rope_axes; // As in Rope.
    bool gate_in_up;          // "ffn_up" holds the gate's rows and then its own.
    float residual_scale;     // Of a sub-layer's result.
    Bias bias;                // Of linear layers and norms.
    // For files that leave these settings out. With 0, the epsilon is required and RoPE is the usual one.
    struct {
        float epsilon, rope_base, rope_factor;
    } assumed;
} Block;

struct Net {
    int layer_count, width;
    Block top; // The scope of what lies outside the layers.

    // The rest is for the builders.
    Model *model;
    Settings settings;
    bool *used;               // For each of the source's tensors.
    const Weight *embeddings; // For an output matrix that is tied to them.
    Buffer ropes;             // Each distinct Rope.
    Error *error;
    struct Transcript *transcript; // NULL unless the model is being converted.
};

// Whether a tensor's name fits one of these patterns, which may be NULL.
bool matches_any(const char *const *patterns, const char *name);

// Layer `layer`, with its own sizes.
Block block(Net *net, int layer);

// The number of layers to record. Those after them predict further tokens, and their tensors are left alone.
int without_prediction_layers(Net *net);

Block biased(Block b);
Block biased_if(Block b, const char *key); // GGUF has no such keys: there, a bias counts if it is stored.

static inline bool is_gguf(Block b) {
    return source_is_gguf(b.net->settings.source);
}

void refuse(Block b, const char *format, ...) PRINTF_LIKE(2);

static inline bool net_failed(const Net *net) {
    return failed(net->error);
}

// Settings. Within a layer, each may also be an array with a value for every layer, and '#' in a key stands for the
// layer.

enum { REQUIRED = -1 }; // As a fallback.

bool has_setting(Block b, const char *key);
bool has_array_setting(Block b, const char *key);
int size_setting(Block b, const char *key, int fallback);           // From 0 to 2^30.
int count_setting(Block b, const char *key, int fallback);          // From 1 to 2^30.
double positive_setting(Block b, const char *key, double fallback); // Finite.
double optional_setting(Block b, const char *key);                  // Positive, or 0 for none.
bool flag_setting(Block b, const char *key, bool fallback);
Text text_setting(Block b, const char *key, const char *fallback);

// An array of exactly `count` positive numbers.
void list_setting(Block b, const char *key, int count, float *out);

// Refuses an array that does not have an element for each layer.
void expect_every_layer(Block b, const char *key);

// Whether this layer is in an array of layers' numbers, which may be absent.
bool lists_layer(Block b, const char *key);

// Weights. They are NULL after a failure.

void scope_name(Block b, const char *name, char scoped[MAX_NAME]); // Puts the layer's scope, with its '#', in front.
bool has_weight(Block b, const char *name);
int64_t stored_rows(Block b, const char *name); // 0 where it is missing.
void ignore_weight(Block b, const char *name);  // It may be stored, and is rightly left over.
void mark_used(Block b, const Tensor *tensor);
const Weight *bind_matrix(Block b, const char *name, int64_t rows, int64_t columns);
const Weight *weight_rows(Block b, const Weight *matrix, int64_t first, int64_t count); // As a matrix of their own.
const Weight *bind_vector(Block b, const char *name, const char *suffix, int64_t length);
const Weight *bind_flattened(Block b, const char *name, const char *suffix, int64_t length); // Stored in any shape.
const Weight *bind_bias(Block b, const char *name, int64_t length); // Also NULL where `b.bias` allows none.

// A stored vector of one value. It is 1 after a failure.
float stored_scalar(Block b, const char *name, const char *suffix);

// For stacks of matrices: the tensor that holds one, and the first of the `count` in a tensor, with no change made.
NamedTensor find_member(Block b, const char *name, int member, const char *suffix);
Weight *bind_matrices(Block b, const NamedTensor *found, int count, int64_t rows, int64_t columns);

// A weight of the model's own making, whose values lie in net_allocate's memory. A vector is one row.
const Weight *float_matrix(Block b, const char *name, const float *values, int rows, int columns);

// Nodes

Value emit(Block b, Node node);
int width_of(Block b, Value x);
void *net_allocate(Net *net, size_t count, size_t size); // Zeroed; it lives as long as the model.
