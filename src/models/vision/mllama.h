// What Llama 3.2 Vision's decoder shares with its image encoder, which computes the cross-attention's keys and values.
#pragma once

#include "models/net/net.h"

// `count` heads of queries or keys, each with its RMS norm.
Value mllama_cross_heads(Block b, const char *name, const char *norm, Value x, int count);
