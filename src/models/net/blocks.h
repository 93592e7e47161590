// The parts that models are made of. They emit plain nodes, which passes merge and fuse later.
#pragma once

#include "models/net/transcript.h"

static inline Value add(Block b, Value x, Value y) {
    return emit(b, (Node){.op = OP_ADD, .inputs = {x, y}});
}

static inline Value multiply(Block b, Value x, Value y) {
    return emit(b, (Node){.op = OP_MULTIPLY, .inputs = {x, y}});
}

// x + (y − x) × share
static inline Value blend(Block b, Value x, Value y, Value share) {
    return emit(b, (Node){.op = OP_BLEND, .inputs = {x, y, share}});
}

static inline Value scale(Block b, Value x, double factor) {
    return factor == 1 ? x : emit(b, (Node){.op = OP_SCALE, .inputs = {x}, .factor = (float)factor});
}

// NO_VALUE for no vector.
static inline Value constant(Block b, const Weight *vector) {
    return vector ? emit(b, (Node){.op = OP_CONSTANT, .weight = vector}) : NO_VALUE;
}

static inline Value activate(Block b, Activation activation, Value x) {
    return emit(b, (Node){.op = OP_ACTIVATE, .inputs = {x}, .activation = activation});
}

static inline Value slice(Block b, Value x, int first, int count) {
    return emit(b, (Node){.op = OP_SLICE, .inputs = {x}, .slice = {first, count}});
}

// The rows whose output was asked for. It goes before the final norm.
static inline Value wanted(Net *net, Value x) {
    return emit(net->top, (Node){.op = OP_WANTED, .inputs = {x}});
}

Value embed(Net *net, const char *name);
Value embed_positions(Net *net, const char *name);

// The output matrix, or the embeddings where the two are tied.
const Weight *output_matrix(Net *net, int columns);
Value logits(Net *net, Value x);

Value matmul(Block b, const Weight *weight, const Weight *bias, Value x); // The bias may be NULL.
Value project(Block b, const char *name, Value x, int64_t width);
Value linear(Block b, const char *name, Value x);           // To the model's width.
Value heads(Block b, const char *name, Value x, int count); // To `count` heads.

// With a NULL name, a norm has no gain.
Value rms_norm(Block b, const char *name, Value x);
Value head_norm(Block b, const char *name, Value x); // An RMS norm of each head, with one gain for all.
Value layer_norm(Block b, const char *name, Value x);

// Rotary positions, scaled as the settings say.
Value rope(Block b, Value x);

// For Block's `rope_axes`: pairs take turns among the three axes, until those down and across have had their share.
const uint8_t *interleaved_rope_axes(Block b);

// The longest sequence that the model serves, given the length that its settings state.
int rope_context(Block b, int stated);

// Causal attention, through the cache.
Value attend(Block b, Value queries, Value keys, Value values);

// Its two halves, for layers that attend to another layer's keys and values.
Value remember(Block b, Value keys, Value values);
Value remember_latent(Block b, Value keys, Value latent); // Each key starts with its value, which is kept once.
Value attend_to(Block b, Value queries, Value cache);

// Whether the layer has a window: by "layer_types" or the pattern, and otherwise all but every `period`th do. With a
// period of 0, all do.
bool layer_slides(Block b, int period);

// An encoder's attention: each token sees its whole span, and nothing is kept.
Value attend_span(Block b, Value queries, Value keys, Value values);

// The window of a layer under "use_sliding_window", which applies from "max_window_layers" on, or by "layer_types".
int optional_window(Block b);

// config.json's "hidden_act", or else `usual`.
Activation configured_activation(Block b, Activation usual);

// down(activation(gate(x)) × up(x)), and down(activation(up(x))). The activation is the configured one.
Value gated_ffn(Block b, Activation usual, Value x);
Value plain_ffn(Block b, Activation usual, Value x);

typedef struct {
    Value queries, keys, values;
} Projections;

// By three matrices, or by one "attn_qkv".
Projections queries_keys_values(Block b, Value x);

// The projections, head norms, RoPE and attention, up to but without "attn_output".
Value self_attention(Block b, Value x);

// Llama's two sub-layers, each with its RMS norm before and its residual after. A layer with a router has experts.
Value attention_sublayer(Block b, Value x);
Value ffn_sublayer(Block b, Value x);

// Both, as Llama has them: RoPE turns neighbours, and biases are optional.
Value llama_layer(Block b, Value x);

// The wanted rows, "output_norm" and the logits.
Value normed_logits(Net *net, Value x);
Value capped_logits(Net *net, Value x, double cap); // Each becomes cap × tanh(logit / cap), unless the cap is 0.
