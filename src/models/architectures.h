// Every architecture. A line here names the `Architecture NAME_architecture` that its file defines.
#pragma once

#include "models/net/blocks.h"
#include "models/net/experts.h"

// clang-format off
#define EACH_ARCHITECTURE(X) \
    X(bert) \
    X(deci) \
    X(deepseek2) \
    X(deepseek3) \
    X(falcon_mamba) \
    X(gemma2) \
    X(gemma3) \
    X(gemma4) \
    X(gpt2) \
    X(gpt_oss) \
    X(gpt_oss_ollama) \
    X(granite) \
    X(granite_hybrid) \
    X(granite_moe) \
    X(jamba) \
    X(lfm2) \
    X(llama) \
    X(mamba) \
    X(mamba2) \
    X(mistral) \
    X(mistral3) \
    X(mixtral) \
    X(mllama) \
    X(nomic_bert) \
    X(nemotron_h) \
    X(nemotron_h_moe) \
    X(openelm) \
    X(phi3) \
    X(qwen2) \
    X(qwen2_moe) \
    X(qwen3) \
    X(qwen35) \
    X(qwen35moe) \
    X(qwen3_moe) \
    X(rwkv6) \
    X(rwkv7) \
    X(smollm3) \
    X(solar) \
    // In alphabetical order.
// clang-format on

#define DECLARE_ARCHITECTURE(name) extern const Architecture name##_architecture;
EACH_ARCHITECTURE(DECLARE_ARCHITECTURE)
