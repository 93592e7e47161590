// Every architecture. A line here names the `Architecture NAME_architecture` that its file defines.
#pragma once

#include "models/net/blocks.h"
#include "models/net/experts.h"

// clang-format off
#define EACH_ARCHITECTURE(X) \
    X(gpt2) \
    X(llama) \
    X(qwen2) \
    X(qwen3) \
    // In alphabetical order.
// clang-format on

#define DECLARE_ARCHITECTURE(name) extern const Architecture name##_architecture;
EACH_ARCHITECTURE(DECLARE_ARCHITECTURE)
