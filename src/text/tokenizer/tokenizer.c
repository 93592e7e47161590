#include <stdatomic.h>
#include <stdlib.h>

#include "text/tokenizer/parts.h"

bool tokenizer_keep(Tokenizer *tokenizer, Text *text, Error *error) {
    text->data = arena_copy(&tokenizer->vocabulary.arena, *text);
    return text->data || fail_memory(error);
}

bool frame_add(Frame *frame, int32_t id, int32_t type, Error *error) {
    if (frame->count == MAX_FRAME_ITEMS)
        return fail(error, "a template has more than %d items", MAX_FRAME_ITEMS);
    frame->items[frame->count++] = (FrameItem){id, type};
    return true;
}

void tokenizer_frame_with(Tokenizer *tokenizer, int32_t start, int32_t separator, bool doubles_separator) {
    Frame *pair = &tokenizer->pair;
    *pair = tokenizer->single = (Frame){{{start, 0}, {FIRST_TEXT, 0}, {separator, 0}}, 3};
    if (doubles_separator)
        pair->items[pair->count++] = (FrameItem){separator, 0};
    pair->items[pair->count++] = (FrameItem){SECOND_TEXT, !doubles_separator};
    pair->items[pair->count++] = (FrameItem){separator, !doubles_separator};
}

// Where spelling the bytes is the last step, BPE can start from the bytes themselves.
static void skip_byte_spelling(Tokenizer *tokenizer) {
    Splitter *splitter = &tokenizer->splitter;
    if (tokenizer->subwords.kind == SUBWORDS_BPE && splitter->count &&
        splitter->steps[splitter->count - 1].kind == SPLIT_SPELL_BYTES) {
        splitter->count--;
        tokenizer->subwords.reads_bytes = true;
    }
}

static bool load(Tokenizer *tokenizer, const Source *source, Error *error) {
    tokenizer->subwords.vocabulary = &tokenizer->vocabulary;
    tokenizer->subwords.unknown = -1;
    tokenizer->single = (Frame){{{FIRST_TEXT, 0}}, 1};
    tokenizer->pair = (Frame){{{FIRST_TEXT, 0}, {SECOND_TEXT, 1}}, 2};
    for (TokenRole role = 0; role < TOKEN_ROLE_COUNT; role++)
        tokenizer->roles[role] = -1;
    tokenizer->spare = arena_allocate(&tokenizer->vocabulary.arena, 1, sizeof *tokenizer->spare);
    if (!tokenizer->spare)
        return fail_memory(error);
    if (!(source_is_gguf(source) ? tokenizer_load_gguf(tokenizer, &source->metadata, error)
                                 : tokenizer_load_folder(tokenizer, source, error)))
        return false;
    if (tokenizer->roles[TOKEN_EOS] >= 0)
        vocabulary_token(&tokenizer->vocabulary, tokenizer->roles[TOKEN_EOS])->ends_generation = true;
    skip_byte_spelling(tokenizer);
    return subwords_prepare(&tokenizer->subwords, error) && tokenizer_prepare_added(tokenizer, error) &&
           tokenizer_prepare_bytes(tokenizer, error);
}

Tokenizer *tokenizer_open(const Source *source, Error *error) {
    Tokenizer *tokenizer = calloc(1, sizeof *tokenizer);
    if (tokenizer ? load(tokenizer, source, error) : fail_memory(error))
        return tokenizer;
    // Errors from a folder's files name them already.
    if (!strstr(error->message, source_is_gguf(source) ? source->path : source->folder))
        error_add_scope(error, "%s", source->path);
    tokenizer_close(tokenizer);
    return NULL;
}

void tokenizer_close(Tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    if (tokenizer->spare)
        workspace_free(atomic_load(tokenizer->spare));
    lookup_free(&tokenizer->raw_added.trie);
    lookup_free(&tokenizer->normalized_added.trie);
    normalizer_free(&tokenizer->normalizer);
    splitter_free(&tokenizer->splitter);
    subwords_free(&tokenizer->subwords);
    vocabulary_free(&tokenizer->vocabulary);
    free(tokenizer);
}

Text tokenizer_bytes(const Tokenizer *tokenizer, int32_t id, bool first) {
    const Token *token = vocabulary_token(&tokenizer->vocabulary, id);
    if (!token)
        return text_of("");
    bool drops_space = first && tokenizer->decoder.drops_first_space && text_starts_with(token->bytes, text_of(" "));
    return text_slice(token->bytes, drops_space, token->bytes.length);
}

int32_t tokenizer_size(const Tokenizer *tokenizer) {
    return vocabulary_size(&tokenizer->vocabulary);
}

bool tokenizer_is_control(const Tokenizer *tokenizer, int32_t id) {
    const Token *token = vocabulary_token(&tokenizer->vocabulary, id);
    return token && token->is_control;
}

int32_t tokenizer_find(const Tokenizer *tokenizer, Text spelling) {
    return vocabulary_find(&tokenizer->vocabulary, spelling);
}

Text tokenizer_spelling(const Tokenizer *tokenizer, int32_t id) {
    const Token *token = vocabulary_token(&tokenizer->vocabulary, id);
    return token ? token->spelling : text_of("");
}

const char *token_role_name(TokenRole role) {
    static const char *const names[TOKEN_ROLE_COUNT] = {"bos_token", "eos_token", "unk_token", "pad_token",
                                                        "sep_token", "cls_token", "mask_token"};
    return names[role];
}

int32_t tokenizer_special(const Tokenizer *tokenizer, TokenRole role) {
    return tokenizer->roles[role];
}

bool tokenizer_ends_generation(const Tokenizer *tokenizer, int32_t id) {
    const Token *token = vocabulary_token(&tokenizer->vocabulary, id);
    return token && token->ends_generation;
}
