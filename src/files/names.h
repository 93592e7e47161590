// The table between GGUF's names, which models use, and Hugging Face's. It is data, so it reads in both directions.
#pragma once

#include "files/source.h"

enum { MAX_NAME = 192, NO_LAYER = -1 };

// What turns Hugging Face's values into GGUF's.
typedef enum {
    UNCHANGED,
    TRANSPOSED,  // The matrix is stored as [inputs][outputs].
    INTERLEAVED, // The halves of each head are interleaved, so that RoPE turns neighbours.
    PLUS_ONE,    // A norm's gain is stored as its distance from 1.
    NEGATED_EXP, // A_log is stored, and the value is −exp(A_log).
    FIRST_HALF,  // Two matrices are stored as one, and this is its first half of the rows.
    SECOND_HALF,
    EVEN_OUTPUTS, // Two stacks of matrices are stored as one, as [inputs][outputs], and take turns.
    ODD_OUTPUTS,
} Change;

// Both names lack ".weight" and ".bias", and '#' stands for the layer. Hugging Face's also lacks its root, such as
// "model.", which depends on the class that saved it. A parameter of its own, with no ".weight", is found too.
typedef struct {
    const char *gguf, *hugging_face;
    Change change;
} TensorName;

// GGUF's key lacks the architecture; Hugging Face's is a path into config.json. Where it ends in '.', both are
// prefixes.
typedef struct {
    const char *gguf, *hugging_face;
} KeyName;

// What Ollama's converter calls a tensor, where that is not GGUF's usual name.
typedef struct {
    const char *gguf, *ollama;
} Alias;

// An architecture's exceptions, which are tried before the common rows. A name may have several rows, of which the
// first that the files have is taken. Each list ends in a zeroed row, or is NULL.
typedef struct Naming {
    const TensorName *tensors;
    const KeyName *keys;
    const char *const *roots; // In place of the usual ones, or NULL. The list ends in NULL.
    const Alias *aliases;
} Naming;

typedef struct {
    const Tensor *tensor; // NULL where the files lack it.
    Change change;        // Still to be made.
    bool is_member;       // It is one matrix of a stack, not the whole.
    char name[MAX_NAME];  // As these files spell it, or would.
} NamedTensor;

// The rows of Llama and its kin.
// clang-format off
#define INTERLEAVED_QUERIES_AND_KEYS \
    {"blk.#.attn_q", "layers.#.self_attn.q_proj", INTERLEAVED}, \
    {"blk.#.attn_k", "layers.#.self_attn.k_proj", INTERLEAVED}
// clang-format on

// Joins the three, with the layer's number for '#'.
void names_spell(char name[MAX_NAME], const char *root, const char *pattern, int layer, const char *suffix);

// `name` is GGUF's, such as "blk.#.attn_q", and `suffix` is ".weight", ".bias" or empty.
// A '*' in Hugging Face's name stands for a place in a stack, such as an expert's number.
NamedTensor names_find_member(const Source *source, const Naming *naming, const char *name, int layer, int member,
                              const char *suffix);

// Writes spelling number `index` of a GGUF key in config.json, or returns false past the last. The last is the key
// itself, which serves settings that GGUF lacks.
bool names_config_key(const Naming *naming, const char *key, int index, char spelling[MAX_NAME]);
