#include "text/tokenizer/lookup.h"

#include <stdlib.h>

bool lookup_reserve(Lookup *lookup, size_t count) {
    if (2 * count < lookup->capacity)
        return true;
    Lookup grown = {.count = lookup->count, .capacity = 2 * count + 64};
    grown.slots = grown.capacity <= UINT32_MAX ? calloc(grown.capacity, sizeof *grown.slots) : NULL;
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < lookup->capacity; i++)
        if (lookup->slots[i].key)
            *lookup_probe(&grown, lookup->slots[i].key) = lookup->slots[i];
    free(lookup->slots);
    *lookup = grown;
    return true;
}

LookupSlot *lookup_insert(Lookup *lookup, uint64_t key) {
    if (3 * lookup->count >= 2 * lookup->capacity && !lookup_reserve(lookup, lookup->capacity))
        return NULL;
    LookupSlot *slot = lookup_probe(lookup, key);
    if (!slot->key)
        *slot = (LookupSlot){.key = key, .id = -1, .number = (uint32_t)++lookup->count};
    return slot;
}

void lookup_free(Lookup *lookup) {
    free(lookup->slots);
    *lookup = (Lookup){0};
}

bool trie_insert(Trie *trie, Text key, int32_t id) {
    uint32_t node = TRIE_ROOT;
    for (size_t i = 0; i < key.length; i++) {
        LookupSlot *edge = lookup_insert(trie, pair_key(node, (uint8_t)key.data[i]));
        if (!edge)
            return false;
        node = edge->number;
        if (i + 1 == key.length)
            edge->id = id;
    }
    return true;
}

size_t trie_longest(const Trie *trie, uint32_t node, Text text, int32_t *id) {
    size_t longest = 0;
    const LookupSlot *edge;
    for (size_t i = 0; i < text.length && (edge = trie_step(trie, node, text.data[i])); i++) {
        node = edge->number;
        if (edge->id >= 0) {
            longest = i + 1;
            *id = edge->id;
        }
    }
    return longest;
}
