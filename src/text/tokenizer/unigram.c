// Unigram: of all the ways to cut a word into pieces, the one whose scores have the highest sum.
#include "text/tokenizer/subwords.h"
#include "text/unicode.h"

// The best way to reach one offset in the word.
typedef struct {
    double score;
    int32_t id;
    uint32_t length; // Of its last piece; 0 until it is reached.
} Path;

static void offer(Path *paths, size_t start, size_t length, int32_t id, double score) {
    Path *path = &paths[start + length];
    score += paths[start].score;
    if (path->length == 0 || score > path->score)
        *path = (Path){score, id, (uint32_t)length};
}

static void extend(const Subwords *subwords, Text word, size_t start, Path *paths) {
    const Token *tokens = BUFFER_ITEMS(&subwords->vocabulary->tokens, Token);
    size_t character = point_length(word.data[start]);
    bool is_known = false;
    uint32_t node = TRIE_ROOT;
    const LookupSlot *edge;
    for (size_t at = start; at < word.length && (edge = trie_step(&subwords->pieces, node, word.data[at]));) {
        node = edge->number;
        at++;
        if (edge->id >= 0) {
            offer(paths, start, at - start, edge->id, tokens[edge->id].score);
            is_known |= at - start == character;
        }
    }
    if (!is_known)
        offer(paths, start, character, subwords->unknown, subwords->unknown_score);
}

// Moves each piece of the best path from the offset where it ends to the one where it starts.
static void turn_around(Path *paths, size_t end) {
    for (Path piece = paths[end]; end > 0;) {
        end -= piece.length;
        Path before = paths[end];
        paths[end] = piece;
        piece = before;
    }
}

bool unigram_encode(const Subwords *subwords, Text word, SubwordScratch *scratch, Buffer *ids, Error *error) {
    buffer_truncate(&scratch->nodes, 0);
    Path *paths = buffer_extend(&scratch->nodes, (word.length + 1) * sizeof *paths);
    if (!paths)
        return fail_memory(error);
    memset(paths, 0, scratch->nodes.length);
    for (size_t at = 0; at < word.length; at += point_length(word.data[at]))
        extend(subwords, word, at, paths);
    turn_around(paths, word.length);

    for (size_t at = 0, end; at < word.length; at = end) {
        int32_t id = paths[at].id;
        end = at + paths[at].length;
        while (id == subwords->unknown && end < word.length && paths[end].id == id)
            end += paths[end].length;
        Text piece = text_slice(word, at, end);
        if (id == subwords->unknown && subwords_fall_back(subwords, piece, ids))
            continue;
        if (id < 0)
            return fail(error, "the vocabulary has no token for \"%.*s\", and no unknown token", TEXT_ARGUMENTS(piece));
        append_id(ids, id);
    }
    return true;
}
