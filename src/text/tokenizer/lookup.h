// A hash table from 64-bit keys to two numbers, and a byte trie kept in one. Zeroed, both are ready to use.
#pragma once

#include <stdint.h>

#include "base/text.h"

typedef struct {
    uint64_t key; // 0 in a free slot.
    int32_t id;
    uint32_t number;
} LookupSlot;

typedef struct {
    LookupSlot *slots;
    size_t count, capacity;
} Lookup;

// Makes room for `count` keys in all.
bool lookup_reserve(Lookup *lookup, size_t count);
// The key's slot, or NULL when memory runs out. A new one has the id -1 and the next number, counting from 1.
LookupSlot *lookup_insert(Lookup *lookup, uint64_t key);
void lookup_free(Lookup *lookup);

static inline uint64_t pair_key(uint32_t first, uint32_t second) {
    return ((uint64_t)first + 1) << 32 | second;
}

// The key's slot, or the free one where it would go.
static inline LookupSlot *lookup_probe(const Lookup *lookup, uint64_t key) {
    size_t index = ((key ^ key >> 29) * 0x9E3779B97F4A7C15 >> 32) * lookup->capacity >> 32;
    while (lookup->slots[index].key != key && lookup->slots[index].key != 0)
        index = index + 1 < lookup->capacity ? index + 1 : 0;
    return &lookup->slots[index];
}

static inline const LookupSlot *lookup_find(const Lookup *lookup, uint64_t key) {
    const LookupSlot *slot = lookup->count ? lookup_probe(lookup, key) : NULL;
    return slot && slot->key ? slot : NULL;
}

// Each slot is an edge: (node, byte) leads to the node `number`, where the key of `id` ends unless that is -1.
typedef Lookup Trie;
enum { TRIE_ROOT };

bool trie_insert(Trie *trie, Text key, int32_t id);

static inline const LookupSlot *trie_step(const Trie *trie, uint32_t node, char byte) {
    return lookup_find(trie, pair_key(node, (uint8_t)byte));
}

// The length of the longest key below `node` that begins `text`, with its id; 0 if there is none.
size_t trie_longest(const Trie *trie, uint32_t node, Text text, int32_t *id);
