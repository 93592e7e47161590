// The subword model, which turns one word into ids.
#pragma once

#include "text/tokenizer/vocabulary.h"

enum { NEIGHBOUR_BITS = 1 << 20 };

typedef enum { SUBWORDS_BPE, SUBWORDS_WORDPIECE, SUBWORDS_UNIGRAM, SUBWORDS_LONGEST_MATCH } SubwordKind;

typedef struct {
    SubwordKind kind;
    const Vocabulary *vocabulary;
    int32_t unknown; // -1 for none.
    bool falls_back_to_bytes;
    int32_t fallback_ids[256]; // Of "<0x00>" to "<0xFF>", or -1.
    Trie pieces;               // For all but BPE.

    // BPE
    Lookup merges; // From two ids to the merged id and the rank.
    bool fuses_unknown;
    bool prefers_whole_words; // A word that is a token is not merged from its parts.
    bool reads_bytes;         // Words arrive as bytes, though the vocabulary spells them in the byte-level alphabet.
    int32_t byte_ids[256];    // The token of each byte, or without `reads_bytes` of each ASCII character.
    bool cuts_words;          // Between two characters that are not `neighbours`.
    uint8_t neighbours[NEIGHBOUR_BITS / 8]; // A bit for each hashed pair of characters that occurs in a token.

    // WordPiece
    Text continuation_prefix;
    int64_t max_word_characters;

    // Unigram
    double unknown_score;
} Subwords;

typedef struct {
    Buffer symbols, nodes, merged, spelling;
} SubwordScratch;

// Builds the tables once the vocabulary and the settings are complete.
bool subwords_prepare(Subwords *subwords, Error *error);
void subwords_free(Subwords *subwords);

// Appends the ids of a word that is not empty.
bool subwords_encode(const Subwords *subwords, Text word, SubwordScratch *scratch, Buffer *ids, Error *error);
void subword_scratch_free(SubwordScratch *scratch);

// Appends a byte token for each byte, or nothing if one is missing.
bool subwords_fall_back(const Subwords *subwords, Text text, Buffer *ids);

// Lower ranks merge first. The vocabulary must be complete.
bool bpe_add_merge(Subwords *subwords, Text left, Text right, uint32_t rank, Buffer *scratch, Error *error);
bool bpe_add_merge_line(Subwords *subwords, Text line, uint32_t rank, Buffer *scratch, Error *error); // "left right"
// SentencePiece lists no merges: any two tokens that spell a third merge, the highest score first.
bool bpe_merge_by_scores(Subwords *subwords, Error *error);
bool bpe_prepare(Subwords *subwords, Error *error);
// The length of the first part of a word that no merge can cross.
size_t bpe_part_length(const Subwords *subwords, Text word);
bool bpe_encode(const Subwords *subwords, Text word, SubwordScratch *scratch, Buffer *ids, Error *error);

bool unigram_encode(const Subwords *subwords, Text word, SubwordScratch *scratch, Buffer *ids, Error *error);
