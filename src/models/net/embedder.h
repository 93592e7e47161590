// What follows the last layer of an embedder or a reranker.
#pragma once

#include "models/net/blocks.h"

// Whether the files say that a decoder is one: by sentence-transformers' modules, a classifier or GGUF's pooling type.
bool is_embedder(Net *net);

// Pools the tokens' rows and applies the modules or the classifier. It fills the model's Embedder.
Value embedder_output(Net *net, Value x, bool is_causal);
