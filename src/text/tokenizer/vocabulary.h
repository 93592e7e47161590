// The tokens, by id and by spelling. A zeroed Vocabulary is ready to use.
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "text/tokenizer/lookup.h"

enum { MAX_TOKEN_COUNT = 1 << 22, MAX_TOKEN_BYTES = 1 << 14 };

typedef struct {
    Text spelling; // NULL where an id has no token.
    Text bytes;
    double score;
    bool is_piece : 1; // The subword model may produce it.
    bool is_added : 1; // It is looked for in the text before the subword model runs.
    bool is_control : 1;
    bool ends_generation : 1;
    // How an added token is matched.
    bool is_normalized : 1, is_whole_word : 1, strips_left : 1, strips_right : 1;
} Token;

typedef struct {
    Buffer tokens;
    Lookup by_spelling;
    bool has_collision; // Two spellings have one hash.
    Arena arena;
} Vocabulary;

// Copies the spelling. The result holds until the next call. Of two equal spellings the later is found.
Token *vocabulary_add(Vocabulary *vocabulary, int64_t id, Text spelling, Error *error);
int32_t vocabulary_find(const Vocabulary *vocabulary, Text spelling);
// For the hundreds of thousands of merges in a file: trusts the length and a 63-bit hash, which saves two cache misses.
int32_t vocabulary_find_quickly(const Vocabulary *vocabulary, Text spelling);
void vocabulary_free(Vocabulary *vocabulary);

static inline int32_t vocabulary_size(const Vocabulary *vocabulary) {
    return (int32_t)BUFFER_COUNT(&vocabulary->tokens, Token);
}

// NULL where the id has no token.
static inline Token *vocabulary_token(const Vocabulary *vocabulary, int64_t id) {
    Token *tokens = BUFFER_ITEMS(&vocabulary->tokens, Token);
    return id >= 0 && id < vocabulary_size(vocabulary) && tokens[id].spelling.data ? &tokens[id] : NULL;
}

// Control tokens are never pieces, so that no text that is meant to stay text can become one.
static inline bool vocabulary_is_piece(const Vocabulary *vocabulary, int32_t id) {
    const Token *token = vocabulary_token(vocabulary, id);
    return token && token->is_piece && !token->is_control;
}

static inline int32_t vocabulary_find_piece(const Vocabulary *vocabulary, Text spelling) {
    int32_t id = vocabulary_find(vocabulary, spelling);
    return vocabulary_is_piece(vocabulary, id) ? id : -1;
}

static inline void append_id(Buffer *ids, int32_t id) {
    buffer_append(ids, &id, sizeof id);
}
