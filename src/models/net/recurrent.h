// What models with recurrent layers share.
#pragma once

#include "models/net/blocks.h"

// A causal convolution of each column over `length` tokens, with a bias as `b.bias` says.
Value convolve(Block b, const char *name, Value x, int length, Activation activation);

// In a hybrid: GGUF gives such a layer no KV heads, and config.json names it in "layer_types".
bool layer_recurs(Block b);
