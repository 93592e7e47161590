#include "text/grammar/token_index.h"

#include <stdlib.h>

#include "base/sizes.h"
#include "files/sorted.h"
#include "text/unicode.h"

// None holds a character that JSON escapes.
static const Alphabet alphabets[SHELF_COUNT] = {
    {{{' ', '!'}, {'#', '['}, {']', FIRST_SURROGATE - 1}, {LAST_SURROGATE + 1, LAST_POINT}}, 4},
    {{{' ', '!'}, {'#', '['}, {']', '~'}}, 3},
    {{{' ', ' '}, {'A', 'Z'}, {'a', 'z'}, {0xC0, 0x167F}, {0x1E00, 0x1FFF}, {0x3040, FIRST_SURROGATE - 1}}, 6},
    {{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}, 4},
    {{{' ', ' '}, {'A', 'Z'}, {'a', 'z'}}, 3},
    {{{' ', ' '}, {'a', 'z'}}, 2},
    {{{'A', 'Z'}, {'a', 'z'}}, 2},
    {{{'a', 'z'}}, 1},
};

typedef struct {
    Text bytes;
    int32_t id;
    int shelf; // SHELF_COUNT for none.
} Entry;

Text token_index_bytes(const TokenIndex *index, int32_t id) {
    Text bytes = tokenizer_bytes(index->tokenizer, id, false);
    return bytes.length && bytes.length <= MAX_TOKEN_BYTES && spells_text(index->tokenizer, id) ? bytes : text_of("");
}

static bool alphabet_has(const Alphabet *alphabet, int32_t point) {
    int i = 0;
    while (i < alphabet->count && alphabet->ranges[i].last < point)
        i++;
    return i < alphabet->count && alphabet->ranges[i].first <= point;
}

// The count of characters, or -1 if there are too many or one is outside the alphabet.
static int length_in(const Alphabet *alphabet, Text text) {
    int length = 0;
    for (size_t at = 0; at < text.length; length++)
        if (length == SHELVED_LENGTH || !alphabet_has(alphabet, next_point(text, &at)))
            return -1;
    return length;
}

// Marks the token in each shelf that it fits, and gives the last of them.
static int shelve(TokenIndex *index, int32_t id, Text bytes) {
    int last = SHELF_COUNT;
    for (int i = is_valid_text(bytes) ? 0 : SHELF_COUNT; i < SHELF_COUNT; i++) {
        int length = length_in(&alphabets[i], bytes);
        if (length >= 0) {
            index->shelves[i].masks[length * index->mask_words + id / 64] |= 1ULL << id % 64;
            last = i;
        }
    }
    return last;
}

static bool build_trie(Buffer *trie, int shelf, const Entry *entries, size_t count) {
    int32_t path[MAX_TOKEN_BYTES];
    size_t depth = 0;
    Text bytes = {0};
    for (size_t i = 0; i <= count; i++) {
        if (i < count && entries[i].shelf != shelf)
            continue;
        Text previous = bytes;
        bytes = i < count ? entries[i].bytes : text_of("");
        size_t shared = 0;
        while (shared < depth && shared + 1 < bytes.length && bytes.data[shared] == previous.data[shared])
            shared++;
        while (depth > shared)
            BUFFER_ITEMS(trie, TrieNode)[path[--depth]].after = (int32_t)BUFFER_COUNT(trie, TrieNode);
        for (; depth < bytes.length; depth++) {
            TrieNode node = {bytes.data[depth], depth, .token = depth + 1 == bytes.length ? entries[i].id : -1};
            path[depth] = (int32_t)BUFFER_COUNT(trie, TrieNode);
            if (!buffer_append(trie, &node, sizeof node))
                return false;
        }
    }
    return true;
}

static bool fill(TokenIndex *index, Entry *entries) {
    size_t words = (SHELVED_LENGTH + 1) * index->mask_words, count = 0;
    for (int i = 0; i < SHELF_COUNT; i++) {
        index->shelves[i] = (Shelf){&alphabets[i], .masks = calloc(words, sizeof(uint64_t))};
        if (!index->shelves[i].masks)
            return false;
    }
    for (int32_t id = 0; id < index->size; id++) {
        Text bytes = token_index_bytes(index, id);
        if (bytes.length)
            entries[count++] = (Entry){bytes, id, shelve(index, id, bytes)};
    }
    for (Shelf *shelf = index->shelves; shelf < index->shelves + SHELF_COUNT; shelf++)
        for (size_t i = index->mask_words; i < words; i++)
            shelf->masks[i] |= shelf->masks[i - index->mask_words];
    sort_by_name(entries, count, sizeof *entries);
    for (int i = 0; i < SHELF_COUNT; i++)
        if (!build_trie(&index->shelves[i].trie, i, entries, count))
            return false;
    return build_trie(&index->rest, SHELF_COUNT, entries, count);
}

TokenIndex *token_index_open(const Tokenizer *tokenizer, int32_t size, Error *error) {
    TokenIndex *index = calloc(1, sizeof *index);
    Entry *entries = calloc(size, sizeof *entries);
    if (index)
        *index = (TokenIndex){tokenizer, size, .mask_words = divide_up(size, 64)};
    bool is_filled = index && entries && fill(index, entries);
    free(entries);
    if (is_filled)
        return index;
    token_index_close(index);
    fail_memory(error);
    return NULL;
}

void token_index_close(TokenIndex *index) {
    if (!index)
        return;
    for (int i = 0; i < SHELF_COUNT; i++) {
        buffer_free(&index->shelves[i].trie);
        free(index->shelves[i].masks);
    }
    buffer_free(&index->rest);
    free(index);
}
