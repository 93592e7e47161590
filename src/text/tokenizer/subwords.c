#include "text/tokenizer/subwords.h"

#include <math.h>
#include <stdio.h>

#include "text/unicode.h"

// How far below the rarest piece SentencePiece scores an unknown character.
enum { UNKNOWN_PENALTY = 10 };

bool subwords_prepare(Subwords *subwords, Error *error) {
    const Vocabulary *vocabulary = subwords->vocabulary;
    for (int byte = 0; byte < 256; byte++) {
        char spelling[8];
        snprintf(spelling, sizeof spelling, "<0x%02X>", byte);
        subwords->fallback_ids[byte] = vocabulary_find(vocabulary, text_of(spelling));
    }
    if (subwords->kind == SUBWORDS_BPE)
        return bpe_prepare(subwords, error);
    if (subwords->kind == SUBWORDS_WORDPIECE && subwords->unknown < 0)
        return fail(error, "WordPiece needs an unknown token");
    if (!lookup_reserve(&subwords->pieces, 2 * (size_t)vocabulary_size(vocabulary)))
        return fail_memory(error);
    subwords->unknown_score = INFINITY;
    for (int32_t id = 0; id < vocabulary_size(vocabulary); id++) {
        if (!vocabulary_is_piece(vocabulary, id))
            continue;
        const Token *token = vocabulary_token(vocabulary, id);
        subwords->unknown_score = fmin(subwords->unknown_score, token->score - UNKNOWN_PENALTY);
        if (!trie_insert(&subwords->pieces, token->spelling, id))
            return fail_memory(error);
    }
    return true;
}

void subwords_free(Subwords *subwords) {
    lookup_free(&subwords->merges);
    lookup_free(&subwords->pieces);
}

void subword_scratch_free(SubwordScratch *scratch) {
    buffer_free(&scratch->symbols);
    buffer_free(&scratch->nodes);
    buffer_free(&scratch->merged);
    buffer_free(&scratch->spelling);
}

bool subwords_fall_back(const Subwords *subwords, Text text, Buffer *ids) {
    if (!subwords->falls_back_to_bytes)
        return false;
    for (size_t i = 0; i < text.length; i++)
        if (subwords->fallback_ids[(uint8_t)text.data[i]] < 0)
            return false;
    for (size_t i = 0; i < text.length; i++)
        append_id(ids, subwords->fallback_ids[(uint8_t)text.data[i]]);
    return true;
}

// Takes the longest piece again and again, all but the first with the continuation prefix. False if none fits.
static bool match_greedily(const Subwords *subwords, Text word, Buffer *ids) {
    uint32_t node = TRIE_ROOT;
    for (size_t at = 0; at < word.length;) {
        int32_t id;
        size_t length = trie_longest(&subwords->pieces, node, text_slice(word, at, word.length), &id);
        if (length == 0)
            return false;
        append_id(ids, id);
        for (size_t i = 0; at == 0 && i < subwords->continuation_prefix.length; i++) {
            const LookupSlot *edge = trie_step(&subwords->pieces, node, subwords->continuation_prefix.data[i]);
            if (!edge)
                return length == word.length;
            node = edge->number;
        }
        at += length;
    }
    return true;
}

static void encode_wordpiece(const Subwords *subwords, Text word, Buffer *ids) {
    int64_t characters = (int64_t)count_points(word);
    size_t before = ids->length;
    if (characters > subwords->max_word_characters || !match_greedily(subwords, word, ids)) {
        buffer_truncate(ids, before);
        append_id(ids, subwords->unknown);
    }
}

bool subwords_encode(const Subwords *subwords, Text word, SubwordScratch *scratch, Buffer *ids, Error *error) {
    switch (subwords->kind) {
    case SUBWORDS_BPE:
        return bpe_encode(subwords, word, scratch, ids, error);
    case SUBWORDS_UNIGRAM:
        return unigram_encode(subwords, word, scratch, ids, error);
    case SUBWORDS_WORDPIECE:
        encode_wordpiece(subwords, word, ids);
        return true;
    default:
        return match_greedily(subwords, word, ids) || fail(error, "the vocabulary lacks a byte of this text");
    }
}
