// Most tokens are short runs of plain characters, and most of a reply is inside strings that take any of them. So
// tokens are sorted into shelves by alphabet: a matcher takes a whole shelf at once where it can, by a stored mask,
// and otherwise walks the shelf's trie.
#pragma once

#include "text/grammar/rules.h"

enum { SHELF_COUNT = 8, SHELVED_LENGTH = 24, MAX_TOKEN_BYTES = 1024 };

// A trie in depth-first order. Tokens with the same bytes get a node each.
typedef struct {
    uint8_t byte;
    uint16_t depth; // The bytes before this one.
    int32_t token;  // That ends here, or -1.
    int32_t after;  // The first node that is not below this one.
} TrieNode;

typedef struct {
    Points ranges[8];
    int count;
} Alphabet;

typedef struct {
    const Alphabet *alphabet;
    Buffer trie;     // The tokens that fit the alphabet, and that of no later shelf.
    uint64_t *masks; // For each length from 0 to SHELVED_LENGTH, all tokens that fit and have no more characters.
} Shelf;

struct TokenIndex {
    const Tokenizer *tokenizer;
    int32_t size;
    size_t mask_words;
    Shelf shelves[SHELF_COUNT]; // The first one's alphabet holds those of all others.
    Buffer rest;                // The trie of tokens on no shelf.
};

// Empty for a token that spells no text.
Text token_index_bytes(const TokenIndex *index, int32_t id);
