#include "text/tokenizer/vocabulary.h"

#include <inttypes.h>
#include <xxhash.h>

static uint64_t hash_of(Text spelling) {
    return XXH3_64bits(spelling.data, spelling.length) | 1;
}

// A spelling's key is its hash, or the next odd number that no other spelling has taken.
static int32_t find_with_key(const Vocabulary *vocabulary, Text spelling, uint64_t *key) {
    for (*key = hash_of(spelling);; *key += 2) {
        const LookupSlot *slot = lookup_find(&vocabulary->by_spelling, *key);
        if (!slot)
            return -1;
        if (text_equal(BUFFER_ITEMS(&vocabulary->tokens, Token)[slot->id].spelling, spelling))
            return slot->id;
    }
}

int32_t vocabulary_find(const Vocabulary *vocabulary, Text spelling) {
    uint64_t key;
    return find_with_key(vocabulary, spelling, &key);
}

int32_t vocabulary_find_quickly(const Vocabulary *vocabulary, Text spelling) {
    if (vocabulary->has_collision)
        return vocabulary_find(vocabulary, spelling);
    const LookupSlot *slot = lookup_find(&vocabulary->by_spelling, hash_of(spelling));
    return slot && slot->number == spelling.length ? slot->id : -1;
}

static bool check_new_token(const Vocabulary *vocabulary, int64_t id, Text spelling, Error *error) {
    if (id < 0 || id >= MAX_TOKEN_COUNT)
        return fail(error, "the token \"%.*s\" has the id %" PRId64 "; ids go from 0 to %d", TEXT_ARGUMENTS(spelling),
                    id, MAX_TOKEN_COUNT - 1);
    if (spelling.length > MAX_TOKEN_BYTES)
        return fail(error, "token %" PRId64 " is longer than %d bytes", id, MAX_TOKEN_BYTES);
    const Token *other = vocabulary_token(vocabulary, id);
    return !other || fail(error, "the tokens \"%.*s\" and \"%.*s\" both have the id %" PRId64,
                          TEXT_ARGUMENTS(other->spelling), TEXT_ARGUMENTS(spelling), id);
}

static bool reach(Vocabulary *vocabulary, int64_t id) {
    if (id < vocabulary_size(vocabulary))
        return true;
    size_t bytes = (id + 1 - vocabulary_size(vocabulary)) * sizeof(Token);
    void *room = buffer_extend(&vocabulary->tokens, bytes);
    return room && memset(room, 0, bytes);
}

Token *vocabulary_add(Vocabulary *vocabulary, int64_t id, Text spelling, Error *error) {
    if (!check_new_token(vocabulary, id, spelling, error))
        return NULL;
    uint64_t key;
    find_with_key(vocabulary, spelling, &key);
    const char *copy = arena_copy(&vocabulary->arena, spelling);
    LookupSlot *slot = copy && reach(vocabulary, id) ? lookup_insert(&vocabulary->by_spelling, key) : NULL;
    if (!slot) {
        fail_memory(error);
        return NULL;
    }
    slot->id = (int32_t)id;
    slot->number = (uint32_t)spelling.length;
    vocabulary->has_collision |= key != hash_of(spelling);
    Token *token = BUFFER_ITEMS(&vocabulary->tokens, Token) + id;
    token->spelling = (Text){copy, spelling.length};
    return token;
}

void vocabulary_free(Vocabulary *vocabulary) {
    buffer_free(&vocabulary->tokens);
    lookup_free(&vocabulary->by_spelling);
    arena_free(&vocabulary->arena);
}
