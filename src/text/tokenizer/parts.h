// What a tokenizer is made of. The loaders fill it in, and encode.c runs it.
#pragma once

#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/splitter.h"
#include "text/tokenizer/subwords.h"
#include "text/tokenizer/tokenizer.h"

enum { FIRST_TEXT = -1, SECOND_TEXT = -2, MAX_FRAME_ITEMS = 64 };

typedef struct {
    int32_t id; // Or the place of a text.
    int32_t type;
} FrameItem;

// The post-processor: the special tokens around one text, or around two.
typedef struct {
    FrameItem items[MAX_FRAME_ITEMS];
    size_t count;
} Frame;

// How a spelling becomes bytes.
typedef struct {
    bool is_byte_level;
    bool reads_byte_tokens; // "<0x0A>"
    Text space_mark;
    bool separates_words; // A space goes before each token that lacks `continuation_prefix`.
    Text continuation_prefix;
    bool attaches_punctuation;
    bool drops_first_space;
} Decoder;

typedef struct {
    Trie trie;
    bool is_first_byte[256];
} AddedTokens;

typedef struct Workspace Workspace;

struct Tokenizer {
    Vocabulary vocabulary; // Its arena holds the other parts' texts too.
    AddedTokens raw_added, normalized_added;
    Normalizer normalizer;
    Splitter splitter;
    Subwords subwords;
    Frame single, pair;
    Decoder decoder;
    int32_t roles[TOKEN_ROLE_COUNT];
    _Atomic(Workspace *) *spare; // Lent to one call at a time; a call that finds none makes its own.
};

// GGUF's kinds of token, and its key for each role.
enum {
    TOKEN_TYPE_NORMAL = 1,
    TOKEN_TYPE_UNKNOWN,
    TOKEN_TYPE_CONTROL,
    TOKEN_TYPE_USER_DEFINED,
    TOKEN_TYPE_UNUSED,
    TOKEN_TYPE_BYTE
};
const char *token_role_key(TokenRole role);

bool tokenizer_load_gguf(Tokenizer *tokenizer, const Metadata *metadata, Error *error);
bool tokenizer_load_folder(Tokenizer *tokenizer, const Source *source, Error *error);

// Sets up the pre-tokenizer that GGUF knows by this name.
typedef struct {
    bool is_nfc, adds_bos, adds_separator;
} PresetDefaults;
bool tokenizer_load_preset(Tokenizer *tokenizer, Text name, PresetDefaults *defaults, Error *error);
Text tokenizer_preset_name(size_t index); // One name of each. Empty past the last.

// Reads tokenizer.json's normalizer, pre-tokenizer, post-processor and decoder.
bool tokenizer_load_pipeline(Tokenizer *tokenizer, const json_object *root, Error *error);

// RWKV World's vocabulary, whose tokens are written as Python literals.
bool world_unescape(Text literal, bool is_bytes, Buffer *out, Error *error);
bool world_load_file(Tokenizer *tokenizer, Text file, Error *error);

// Makes `*text` live as long as the tokenizer.
bool tokenizer_keep(Tokenizer *tokenizer, Text *text, Error *error);
// [CLS] A [SEP] B [SEP] with two token types, or with `doubles_separator` <s> A </s></s> B </s> with one.
void tokenizer_frame_with(Tokenizer *tokenizer, int32_t start, int32_t separator, bool doubles_separator);
bool frame_add(Frame *frame, int32_t id, int32_t type, Error *error);

bool tokenizer_prepare_bytes(Tokenizer *tokenizer, Error *error);
bool tokenizer_prepare_added(Tokenizer *tokenizer, Error *error);
void workspace_free(Workspace *workspace);
