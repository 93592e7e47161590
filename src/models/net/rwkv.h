// What RWKV 6 and 7 share.
#pragma once

#include "models/net/blocks.h"

// The normalised embeddings.
Value rwkv_embed(Net *net);
Value rwkv_logits(Net *net, Value x);

// A layer norm, with the bias that the settings give it.
Value rwkv_norm(Block b, const char *name, Value x);

// Each token's predecessor; zeros for the first.
Value previous_token(Block b, Value x);

// A vector as wide as the model, stored in any shape.
const Weight *channel_vector(Block b, const char *name, const char *suffix);

// The share of the previous token in one of the time mix's inputs. `letters` lists them all, in their stored order.
Value time_mix_share(Block b, const char *letters, char letter);

// second(activation(first(x))) + bias, through as many columns as `first` has rows. The bias may be NULL.
Value low_rank(Block b, const char *first, Activation activation, const char *second, const char *bias, Value x);

// Heads of "wkv.head_size" and their group norm, for a model to add its rule to.
LinearAttend rwkv_heads(Block b);

// The FFN of squared ReLUs, on a mix of each token and the one before.
Value channel_mix(Block b, Value x, Value previous);
