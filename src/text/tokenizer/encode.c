// text → added tokens → normalizer → added tokens that match normalized text → splitter → subword model → frame
#include <stdatomic.h>
#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/sizes.h"
#include "text/tokenizer/parts.h"
#include "text/unicode.h"

enum { CACHE_ENTRIES = 1 << 15, CACHED_BYTES = 30, CACHED_IDS = 8 };

typedef struct {
    uint8_t length, count;
    char word[CACHED_BYTES];
    int32_t ids[CACHED_IDS];
} CachedWord;

// What is worth keeping from one call to the next.
struct Workspace {
    CachedWord cache[CACHE_ENTRIES];
    Matcher matcher;
};

void workspace_free(Workspace *workspace) {
    if (workspace)
        matcher_close(&workspace->matcher);
    free(workspace);
}

static Workspace *borrow_workspace(const Tokenizer *tokenizer, Error *error) {
    Workspace *workspace = atomic_exchange(tokenizer->spare, NULL);
    if (workspace)
        return workspace;
    workspace = calloc(1, sizeof *workspace);
    if (workspace && matcher_open(&workspace->matcher))
        return workspace;
    workspace_free(workspace);
    fail_memory(error);
    return NULL;
}

static void return_workspace(const Tokenizer *tokenizer, Workspace *workspace) {
    workspace_free(atomic_exchange(tokenizer->spare, workspace));
}

static bool list_added(AddedTokens *added, Text key, int32_t id, Error *error) {
    if (key.length)
        added->is_first_byte[(uint8_t)key.data[0]] = true;
    return trie_insert(&added->trie, key, id) || fail_memory(error);
}

bool tokenizer_prepare_added(Tokenizer *tokenizer, Error *error) {
    Workspace *workspace = borrow_workspace(tokenizer, error);
    if (!workspace)
        return false;
    matcher_allow(&workspace->matcher, tokenizer->vocabulary.arena.reserved);
    NormalizerScratch scratch = {0};
    for (int32_t id = 0; id < tokenizer_size(tokenizer) && !failed(error); id++) {
        const Token *token = vocabulary_token(&tokenizer->vocabulary, id);
        if (!token || !token->is_added)
            continue;
        Text key = token->spelling;
        if (!token->is_normalized || token->is_control)
            list_added(&tokenizer->raw_added, key, id, error);
        if (token->is_normalized &&
            normalizer_apply(&tokenizer->normalizer, &key, &scratch, &workspace->matcher, error))
            list_added(&tokenizer->normalized_added, key, id, error);
    }
    normalizer_scratch_free(&scratch);
    return_workspace(tokenizer, workspace);
    return !failed(error);
}

typedef struct {
    const Tokenizer *tokenizer;
    Workspace *workspace;
    const Range *plain, *plain_end; // Those not yet passed.
    bool has_plain;
    NormalizerScratch normalizing;
    Splitting splitting;
    SubwordScratch subwords;
    Buffer *ids;
    Error *error;
} Encoder;

static void encode_word(void *context, Text word) {
    Encoder *encoder = context;
    Buffer *ids = encoder->ids;
    CachedWord *entry = NULL;
    if (word.length <= CACHED_BYTES) {
        entry = &encoder->workspace->cache[XXH3_64bits(word.data, word.length) % CACHE_ENTRIES];
        if (entry->length == word.length && memcmp(entry->word, word.data, word.length) == 0) {
            buffer_append(ids, entry->ids, entry->count * sizeof(int32_t));
            return;
        }
    }
    size_t before = ids->length;
    if (!subwords_encode(&encoder->tokenizer->subwords, word, &encoder->subwords, ids, encoder->error))
        return;
    size_t bytes = ids->length - before;
    if (entry && bytes && bytes <= sizeof entry->ids && !ids->failed) {
        entry->length = (uint8_t)word.length;
        entry->count = (uint8_t)(bytes / sizeof(int32_t));
        memcpy(entry->word, word.data, word.length);
        memcpy(entry->ids, ids->data + before, bytes);
    }
}

static void encode_parts(void *context, Text word) {
    const Encoder *encoder = context;
    while (word.length) {
        size_t length = bpe_part_length(&encoder->tokenizer->subwords, word);
        encode_word(context, text_slice(word, 0, length));
        word = text_slice(word, length, word.length);
    }
}

// The plain ranges are offsets into the text as it was given. So where there are any, every control token is matched
// there, even one that is otherwise matched after normalizing.
static bool may_match(Encoder *encoder, const Token *token, Range match, bool is_normalized) {
    if (!token->is_control || !encoder->has_plain)
        return token->is_normalized == is_normalized;
    if (is_normalized)
        return false;
    while (encoder->plain < encoder->plain_end &&
           (encoder->plain->end <= match.start || encoder->plain->start == encoder->plain->end))
        encoder->plain++;
    return encoder->plain == encoder->plain_end || encoder->plain->start >= match.end;
}

// The longest added token that starts at `match->start`, or -1.
static int32_t match_added(Encoder *encoder, const Trie *trie, Text text, Range *match, bool is_normalized) {
    int32_t id = -1;
    uint32_t node = TRIE_ROOT;
    const LookupSlot *edge;
    for (size_t end = match->start; end < text.length && (edge = trie_step(trie, node, text.data[end++]));) {
        node = edge->number;
        const Token *token = vocabulary_token(&encoder->tokenizer->vocabulary, edge->id);
        if (token && may_match(encoder, token, (Range){match->start, end}, is_normalized)) {
            id = edge->id;
            match->end = end;
        }
    }
    return id;
}

static bool is_whole_word(Text text, Range match) {
    return !(match.start > 0 && point_is_word(previous_point(text, &match.start))) &&
           !(match.end < text.length && point_is_word(next_point(text, &match.end)));
}

static void encode_around_added(Encoder *encoder, Text text, bool is_first, bool is_normalized);

static void encode_section(Encoder *encoder, Text text, bool is_first, bool is_normalized) {
    if (failed(encoder->error))
        return;
    if (is_normalized)
        splitting_run(&encoder->splitting, text, is_first);
    else if (normalizer_apply(&encoder->tokenizer->normalizer, &text, &encoder->normalizing,
                              &encoder->workspace->matcher, encoder->error))
        encode_around_added(encoder, text, is_first, true);
}

static void encode_around_added(Encoder *encoder, Text text, bool is_first, bool is_normalized) {
    const Tokenizer *tokenizer = encoder->tokenizer;
    const AddedTokens *added = is_normalized ? &tokenizer->normalized_added : &tokenizer->raw_added;
    size_t done = 0;
    for (size_t at = 0; added->trie.count && at < text.length;) {
        Range match = {at, at + 1};
        bool may_start = added->is_first_byte[(uint8_t)text.data[at]];
        int32_t id = may_start ? match_added(encoder, &added->trie, text, &match, is_normalized) : -1;
        at = match.end;
        const Token *token = id < 0 ? NULL : vocabulary_token(&tokenizer->vocabulary, id);
        if (!token || (token->is_whole_word && !is_whole_word(text, match)))
            continue;
        if (match.start > done) {
            Text before = text_slice(text, done, match.start);
            before.length = token->strips_left ? skip_spaces_back(before, before.length) : before.length;
            encode_section(encoder, before, is_first && done == 0, is_normalized);
        }
        append_id(encoder->ids, id);
        done = token->strips_right ? skip_spaces(text, larger(match.end, done)) : match.end;
    }
    encode_section(encoder, text_slice(text, done, text.length), is_first && done == 0, is_normalized);
}

static bool encode_bare(const Tokenizer *tokenizer, Text text, EncodeOptions options, Buffer *ids, Error *error) {
    size_t valid = valid_prefix_length(text);
    if (valid < text.length)
        return fail(error, "the text is not valid UTF-8 (at byte %zu)", valid);
    if (text.length == 0)
        return true;
    Workspace *workspace = borrow_workspace(tokenizer, error);
    if (!workspace)
        return false;
    matcher_allow(&workspace->matcher, text.length);
    Encoder encoder = {.tokenizer = tokenizer, .workspace = workspace, .ids = ids, .error = error};
    if (options.plain_count) {
        encoder.has_plain = true;
        encoder.plain = options.plain;
        encoder.plain_end = options.plain + options.plain_count;
    }
    encoder.splitting = (Splitting){.splitter = &tokenizer->splitter,
                                    .take_word = tokenizer->subwords.cuts_words ? encode_parts : encode_word,
                                    .context = &encoder,
                                    .matcher = &workspace->matcher,
                                    .error = error};
    encode_around_added(&encoder, text, true, false);
    normalizer_scratch_free(&encoder.normalizing);
    splitting_free(&encoder.splitting);
    subword_scratch_free(&encoder.subwords);
    return_workspace(tokenizer, workspace);
    return ids->failed ? fail_memory(error) : !failed(error);
}

bool tokenizer_encode(const Tokenizer *tokenizer, Text text, EncodeOptions options, Buffer *ids, Error *error) {
    size_t before = ids->length;
    for (size_t i = 0; i < tokenizer->single.count; i++) {
        int32_t id = tokenizer->single.items[i].id;
        if (id == FIRST_TEXT && !encode_bare(tokenizer, text, options, ids, error)) {
            buffer_truncate(ids, before);
            return false;
        }
        if (id >= 0 && options.add_special)
            append_id(ids, id);
    }
    return !ids->failed || fail_memory(error);
}

// Takes from the longer text until both fit.
static bool truncate_texts(const Frame *frame, Buffer texts[2], size_t limit, Error *error) {
    size_t special = 0;
    for (size_t i = 0; i < frame->count; i++)
        special += frame->items[i].id >= 0;
    if (limit <= special)
        return fail(error, "a limit of %zu tokens leaves no room beside the %zu special ones", limit, special);
    size_t room = limit - special;
    int shorter = texts[0].length > texts[1].length;
    if (BUFFER_COUNT(&texts[shorter], int32_t) > room / 2)
        buffer_truncate(&texts[shorter], room / 2 * sizeof(int32_t));
    room -= BUFFER_COUNT(&texts[shorter], int32_t);
    if (BUFFER_COUNT(&texts[!shorter], int32_t) > room)
        buffer_truncate(&texts[!shorter], room * sizeof(int32_t));
    return true;
}

static bool fill_frame(const Frame *frame, const Buffer texts[2], Buffer *ids, Buffer *types, Error *error) {
    for (size_t i = 0; i < frame->count; i++) {
        FrameItem item = frame->items[i];
        size_t before = ids->length;
        if (item.id >= 0)
            append_id(ids, item.id);
        else
            buffer_append_text(ids, buffer_text(&texts[item.id == SECOND_TEXT]));
        for (size_t at = before; types && at < ids->length; at += sizeof(int32_t))
            append_id(types, item.type);
    }
    return (!ids->failed && !(types && types->failed)) || fail_memory(error);
}

bool tokenizer_encode_input(const Tokenizer *tokenizer, Text first, const Text *second, size_t limit, Buffer *ids,
                            Buffer *types, Error *error) {
    const Frame *frame = second ? &tokenizer->pair : &tokenizer->single;
    Buffer texts[2] = {0};
    bool encoded = encode_bare(tokenizer, first, (EncodeOptions){0}, &texts[0], error) &&
                   (!second || encode_bare(tokenizer, *second, (EncodeOptions){0}, &texts[1], error)) &&
                   (limit == 0 || truncate_texts(frame, texts, limit, error)) &&
                   fill_frame(frame, texts, ids, types, error);
    buffer_free(&texts[0]);
    buffer_free(&texts[1]);
    return encoded;
}
