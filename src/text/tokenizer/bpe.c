// Byte-pair encoding: merge the neighbours with the lowest rank, the leftmost first, until no pair merges.
#include "base/sizes.h"
#include "text/tokenizer/spelling.h"
#include "text/tokenizer/subwords.h"
#include "text/unicode.h"

// A long word is merged this many symbols at a time.
enum { WINDOW = 512 };

static bool insert_merge(Subwords *subwords, int32_t left, int32_t right, int32_t id, uint32_t rank, Error *error) {
    LookupSlot *slot = lookup_insert(&subwords->merges, pair_key(left, right));
    if (!slot)
        return fail_memory(error);
    slot->id = id;
    slot->number = rank;
    return true;
}

bool bpe_add_merge(Subwords *subwords, Text left, Text right, uint32_t rank, Buffer *scratch, Error *error) {
    const Vocabulary *vocabulary = subwords->vocabulary;
    buffer_truncate(scratch, 0);
    if (!buffer_append_text(scratch, left) || !buffer_append_text(scratch, right))
        return fail_memory(error);
    int32_t left_id = vocabulary_find_quickly(vocabulary, left), right_id = vocabulary_find_quickly(vocabulary, right);
    int32_t id = vocabulary_find_quickly(vocabulary, buffer_text(scratch));
    if (left_id < 0 || right_id < 0 || id < 0)
        return fail(error, "the merge of \"%.*s\" and \"%.*s\" needs a token that is not in the vocabulary",
                    TEXT_ARGUMENTS(left), TEXT_ARGUMENTS(right));
    return vocabulary_token(vocabulary, id)->is_control || insert_merge(subwords, left_id, right_id, id, rank, error);
}

bool bpe_add_merge_line(Subwords *subwords, Text line, uint32_t rank, Buffer *scratch, Error *error) {
    const char *space = line.length ? memchr(line.data + 1, ' ', line.length - 1) : NULL;
    if (!space)
        return fail(error, "the merge \"%.*s\" is not two tokens with a space between", TEXT_ARGUMENTS(line));
    size_t cut = space - line.data;
    return bpe_add_merge(subwords, text_slice(line, 0, cut), text_slice(line, cut + 1, line.length), rank, scratch,
                         error);
}

// Falls as the score rises.
static uint32_t rank_of_score(double score) {
    float narrow = (float)score + 0.0f;
    uint32_t bits;
    memcpy(&bits, &narrow, sizeof bits);
    return bits >> 31 ? bits : 0x7FFFFFFF - bits;
}

bool bpe_merge_by_scores(Subwords *subwords, Error *error) {
    const Vocabulary *vocabulary = subwords->vocabulary;
    if (!lookup_reserve(&subwords->merges, 2 * (size_t)vocabulary_size(vocabulary)))
        return fail_memory(error);
    for (int32_t id = 0; id < vocabulary_size(vocabulary); id++) {
        if (!vocabulary_is_piece(vocabulary, id))
            continue;
        const Token *token = vocabulary_token(vocabulary, id);
        Text whole = token->spelling;
        for (size_t cut = 1; cut < whole.length; cut++) {
            if (is_continuation(whole.data[cut]))
                continue;
            int32_t left = vocabulary_find_quickly(vocabulary, text_slice(whole, 0, cut));
            int32_t right = left < 0 ? -1 : vocabulary_find_quickly(vocabulary, text_slice(whole, cut, whole.length));
            if (right >= 0 && !insert_merge(subwords, left, right, id, rank_of_score(token->score), error))
                return false;
        }
    }
    return true;
}

static inline uint32_t neighbour_bit(int32_t first, int32_t second) {
    return ((uint32_t)first * 40503 + (uint32_t)second) % NEIGHBOUR_BITS;
}

// SentencePiece's models see a whole text as one word. Cut where no token could span, it has parts worth caching. That
// needs each character to be tokens of its own: not dropped, not a fused unknown, and not byte tokens that merge.
static void find_safe_cuts(Subwords *subwords) {
    const Vocabulary *vocabulary = subwords->vocabulary;
    subwords->cuts_words = subwords->falls_back_to_bytes && !subwords->reads_bytes && !subwords->prefers_whole_words;
    for (int byte = 0; byte < 0xF5; byte++)
        if (subwords->fallback_ids[byte] < 0 && subwords->byte_ids[byte] < 0)
            subwords->cuts_words = false;
    for (int32_t id = 0; subwords->cuts_words && id < vocabulary_size(vocabulary); id++) {
        Text spelling = BUFFER_ITEMS(&vocabulary->tokens, Token)[id].spelling;
        if (spelling.length > strlen("<0x00>") && memchr(spelling.data, '<', spelling.length) &&
            memmem(spelling.data, spelling.length, "<0x", 3))
            subwords->cuts_words = false;
        int32_t point = 0;
        for (size_t at = 0; at < spelling.length;) {
            int32_t previous = point;
            point = next_point(spelling, &at);
            uint32_t bit = neighbour_bit(previous, point);
            subwords->neighbours[bit / 8] |= 1 << bit % 8;
        }
    }
}

size_t bpe_part_length(const Subwords *subwords, Text word) {
    size_t at = 0;
    int32_t point = next_point(word, &at);
    for (size_t next = at; next < word.length; at = next) {
        int32_t previous = point;
        point = next_point(word, &next);
        uint32_t bit = neighbour_bit(previous, point);
        if (!(subwords->neighbours[bit / 8] >> bit % 8 & 1))
            break;
    }
    return at;
}

// How the vocabulary would spell part of a word.
static Text spell(const Subwords *subwords, Text part, Buffer *scratch) {
    if (!subwords->reads_bytes)
        return part;
    buffer_truncate(scratch, 0);
    append_byte_spelling(scratch, part);
    return buffer_text(scratch);
}

bool bpe_prepare(Subwords *subwords, Error *error) {
    Buffer scratch = {0};
    for (int byte = 0; byte < 256; byte++) {
        Text spelling = spell(subwords, (Text){&(char){(char)byte}, 1}, &scratch);
        subwords->byte_ids[byte] = vocabulary_find_piece(subwords->vocabulary, spelling);
    }
    find_safe_cuts(subwords);
    bool has_memory = !scratch.failed;
    buffer_free(&scratch);
    return has_memory || fail_memory(error);
}

// A character with no token, no byte tokens and no unknown token is dropped, as in Hugging Face.
static void list_symbols(const Subwords *subwords, Text word, SubwordScratch *scratch) {
    Buffer *symbols = &scratch->symbols;
    buffer_truncate(symbols, 0);
    bool follows_unknown = false;
    for (size_t at = 0; at < word.length;) {
        Text unit = {word.data + at, subwords->reads_bytes ? 1 : point_length(word.data[at])};
        at += unit.length;
        int32_t id = unit.length == 1 ? subwords->byte_ids[(uint8_t)unit.data[0]]
                                      : vocabulary_find_piece(subwords->vocabulary, unit);
        bool is_unknown = id < 0 && !subwords_fall_back(subwords, spell(subwords, unit, &scratch->spelling), symbols);
        if (is_unknown && !(follows_unknown && subwords->fuses_unknown))
            id = subwords->unknown;
        if (id >= 0)
            append_id(symbols, id);
        follows_unknown = is_unknown;
    }
}

typedef struct {
    int32_t id, merged_id; // The second is what it would become with the next.
    uint32_t previous, next;
} Node;

// A linked list of symbols, and a tournament tree over them whose keys are | rank: 32 | position: 32 |.
typedef struct {
    const Lookup *merges;
    Node *nodes;
    uint64_t *tree; // The root is at 1, and the leaves start at `count`.
    uint32_t count;
} Merging;

#define NO_MERGE UINT64_MAX

static inline uint64_t rate_pair(Merging *merging, uint32_t at) {
    Node *node = &merging->nodes[at];
    if (node->next == merging->count)
        return NO_MERGE;
    const LookupSlot *merge = lookup_find(merging->merges, pair_key(node->id, merging->nodes[node->next].id));
    if (!merge)
        return NO_MERGE;
    node->merged_id = merge->id;
    return (uint64_t)merge->number << 32 | at;
}

static inline uint64_t lower(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline void set_key(Merging *merging, uint32_t at, uint64_t key) {
    for (size_t index = (size_t)merging->count + at; index > 0; index /= 2) {
        merging->tree[index] = key;
        key = lower(key, merging->tree[index ^ 1]);
    }
}

// Returns the merged list, which starts at node 0 and ends where `next` is `count`; NULL when memory runs out.
static const Node *merge_all(const Subwords *subwords, const int32_t *symbols, uint32_t count, Buffer *scratch) {
    buffer_truncate(scratch, 0);
    uint64_t *tree = buffer_extend(scratch, count * (2 * sizeof *tree + sizeof(Node)));
    if (!tree)
        return NULL;
    Node *nodes = (Node *)(tree + 2 * (size_t)count);
    Merging merging = {&subwords->merges, nodes, tree, count};
    for (uint32_t at = 0; at < count; at++)
        nodes[at] = (Node){.id = symbols[at], .previous = at - 1, .next = at + 1};
    for (uint32_t at = 0; at < count; at++)
        tree[(size_t)count + at] = rate_pair(&merging, at);
    for (size_t index = count - 1; index > 0; index--)
        tree[index] = lower(tree[2 * index], tree[2 * index + 1]);
    tree[0] = NO_MERGE;

    while (tree[1] != NO_MERGE) {
        uint32_t at = (uint32_t)tree[1], gone = nodes[at].next, previous = nodes[at].previous;
        nodes[at].id = nodes[at].merged_id;
        nodes[at].next = nodes[gone].next;
        if (nodes[at].next < count)
            nodes[nodes[at].next].previous = at;
        // Both look-ups come first, so that their cache misses overlap.
        uint64_t key = rate_pair(&merging, at), previous_key = at > 0 ? rate_pair(&merging, previous) : NO_MERGE;
        set_key(&merging, gone, NO_MERGE);
        set_key(&merging, at, key);
        if (at > 0)
            set_key(&merging, previous, previous_key);
    }
    return nodes;
}

typedef struct {
    int32_t id;
    uint32_t start; // Its first symbol.
} Merged;

// Extends `scratch->merged` to the symbols before `end`. A list of tokens is the encoding of its text exactly if every
// two neighbours are the encoding of theirs. So the last few tokens are merged again along with the new symbols, and
// if the first of them comes out unchanged then all before it stand. That keeps a long word linear, and in the cache.
static bool merge_up_to(const Subwords *subwords, uint32_t end, SubwordScratch *scratch) {
    const Merged *merged = BUFFER_ITEMS(&scratch->merged, Merged);
    size_t count = BUFFER_COUNT(&scratch->merged, Merged);
    for (size_t redone = 2;; redone *= 4) {
        size_t kept = count > redone ? count - redone : 0;
        uint32_t start = kept ? merged[kept].start : 0;
        const Node *nodes =
            merge_all(subwords, BUFFER_ITEMS(&scratch->symbols, int32_t) + start, end - start, &scratch->nodes);
        if (!nodes)
            return false;
        if (kept && nodes[0].id != merged[kept].id)
            continue;
        buffer_truncate(&scratch->merged, kept * sizeof *merged);
        for (uint32_t at = 0; at < end - start; at = nodes[at].next)
            buffer_append(&scratch->merged, &(Merged){nodes[at].id, start + at}, sizeof *merged);
        return !scratch->merged.failed;
    }
}

bool bpe_encode(const Subwords *subwords, Text word, SubwordScratch *scratch, Buffer *ids, Error *error) {
    if (subwords->prefers_whole_words && word.length <= MAX_TOKEN_BYTES) {
        int32_t id = vocabulary_find_piece(subwords->vocabulary, spell(subwords, word, &scratch->spelling));
        if (id >= 0) {
            append_id(ids, id);
            return true;
        }
    }
    if (word.length > INT32_MAX)
        return fail(error, "the text has a word of more than 2 GiB");
    list_symbols(subwords, word, scratch);
    if (scratch->symbols.failed || scratch->spelling.failed)
        return fail_memory(error);
    buffer_truncate(&scratch->merged, 0);
    for (uint32_t end = 0, count = BUFFER_COUNT(&scratch->symbols, int32_t); end < count;) {
        end = smaller(count, end + WINDOW);
        if (!merge_up_to(subwords, end, scratch))
            return fail_memory(error);
    }
    for (size_t i = 0; i < BUFFER_COUNT(&scratch->merged, Merged); i++)
        append_id(ids, BUFFER_ITEMS(&scratch->merged, Merged)[i].id);
    return true;
}
