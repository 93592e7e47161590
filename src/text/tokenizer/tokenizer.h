// Text to token ids and back, as Hugging Face's `tokenizers` does it. Once open, any number of threads may use one.
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "files/source.h"

typedef struct Tokenizer Tokenizer;

// Reads GGUF metadata, or a folder's tokenizer.json with its configs. The source may be closed afterwards.
Tokenizer *tokenizer_open(const Source *source, Error *error);
void tokenizer_close(Tokenizer *tokenizer);
bool folder_lacks_tokenizer(const Source *folder); // It has no file of one at all, not even one that we cannot read.

// As GGUF's fields, cut or padded to `count` tokens. It refuses a tokenizer that they would change.
struct Blueprint;
bool tokenizer_save(const Tokenizer *tokenizer, int32_t count, struct Blueprint *out, Error *error);

typedef struct {
    bool add_special; // The tokens that the model wants around a text, such as BOS.
    // Sorted, disjoint stretches in or across which a control token's spelling stays text, such as chat messages.
    const Range *plain;
    size_t plain_count;
} EncodeOptions;

// Appends int32_t ids. Invalid UTF-8 is refused.
bool tokenizer_encode(const Tokenizer *tokenizer, Text text, EncodeOptions options, Buffer *ids, Error *error);

// An embedder's text, or with `second` a reranker's pair, with its special tokens. Appends int32_t ids, and a token
// type for each unless `types` is NULL. A `limit` other than 0 cuts the end off the longer text until that many ids
// remain.
bool tokenizer_encode_input(const Tokenizer *tokenizer, Text first, const Text *second, size_t limit, Buffer *ids,
                            Buffer *types, Error *error);

// The bytes that a token stands for, which may be part of a character: empty for an id outside the vocabulary, and its
// spelling for a control token. `first` means that it begins the text, where some tokenizers drop a space.
// WordPiece puts a space before each word, control tokens included.
Text tokenizer_bytes(const Tokenizer *tokenizer, int32_t id, bool first);

// One more than the highest id. A model's embedding table may be larger.
int32_t tokenizer_size(const Tokenizer *tokenizer);
bool tokenizer_is_control(const Tokenizer *tokenizer, int32_t id);
bool tokenizer_is_world(const Tokenizer *tokenizer); // RWKV World's, which implies a chat format.

// A token as the vocabulary spells it ("<s>", "Ġthe"). Both take or give -1 and an empty text for none.
int32_t tokenizer_find(const Tokenizer *tokenizer, Text spelling);
Text tokenizer_spelling(const Tokenizer *tokenizer, int32_t id);

typedef enum {
    TOKEN_BOS,
    TOKEN_EOS,
    TOKEN_UNK,
    TOKEN_PAD,
    TOKEN_SEP,
    TOKEN_CLS,
    TOKEN_MASK,
    TOKEN_ROLE_COUNT
} TokenRole;

// What chat templates call it, such as "bos_token".
const char *token_role_name(TokenRole role);
// The id, or -1.
int32_t tokenizer_special(const Tokenizer *tokenizer, TokenRole role);

// Whether the tokenizer's own files say that this token ends a reply. A generation config may name more.
bool tokenizer_ends_generation(const Tokenizer *tokenizer, int32_t id);
