// A tokenizer from GGUF's tokenizer.ggml.* fields, which keep less than tokenizer.json: the rest follows from the
// tokenizer model's name.
#include <inttypes.h>
#include <math.h>

#include "base/sizes.h"
#include "text/tokenizer/charsmap.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/spelling.h"
#include "text/unicode.h"

#define KEY(name) "tokenizer.ggml." name

typedef struct {
    Tokenizer *tokenizer;
    const Metadata *metadata;
    const Field *spellings, *types, *scores;
    bool adds_bos, adds_eos, adds_separator; // Unless the file says otherwise.
    Buffer scratch;
    Error *error;
} Loader;

static bool get_per_token(Loader *loader, const char *key, FieldKind kind, const Field **field) {
    if (!metadata_get_array(loader->metadata, key, kind, field, loader->error))
        return false;
    return !*field || (*field)->count == loader->spellings->count ||
           fail(loader->error, "\"%s\" has %zu entries for %zu tokens", key, (*field)->count, loader->spellings->count);
}

// The converter marks the pieces that start a word, in place of those that continue one.
static Text restore_wordpiece(Text spelling, Buffer *scratch) {
    Text mark = text_of(SPACE_MARK);
    if (text_starts_with(spelling, mark))
        return text_slice(spelling, mark.length, spelling.length);
    if (text_starts_with(spelling, text_of("[")) && text_ends_with(spelling, text_of("]")))
        return spelling;
    buffer_truncate(scratch, 0);
    buffer_append(scratch, "##", 2);
    buffer_append_text(scratch, spelling);
    return buffer_text(scratch);
}

static bool read_spelling(Loader *loader, size_t id, int64_t type, Text *spelling) {
    SubwordKind kind = loader->tokenizer->subwords.kind;
    *spelling = field_text(loader->spellings, id);
    if (!is_valid_text(*spelling))
        return fail(loader->error, "token %zu is not valid UTF-8", id);
    if (kind == SUBWORDS_WORDPIECE && type != TOKEN_TYPE_CONTROL)
        *spelling = restore_wordpiece(*spelling, &loader->scratch);
    if (kind == SUBWORDS_LONGEST_MATCH && type == TOKEN_TYPE_NORMAL) {
        if (!world_unescape(*spelling, true, &loader->scratch, loader->error))
            return false;
        *spelling = buffer_text(&loader->scratch);
    }
    return !loader->scratch.failed || fail_memory(loader->error);
}

static bool load_token(Loader *loader, size_t id) {
    Tokenizer *tokenizer = loader->tokenizer;
    int64_t type = loader->types ? field_integer(loader->types, id) : TOKEN_TYPE_NORMAL;
    if (type < TOKEN_TYPE_NORMAL || type > TOKEN_TYPE_BYTE)
        return fail(loader->error, "token %zu has the unknown type %" PRId64, id, type);
    Text spelling;
    if (!read_spelling(loader, id, type, &spelling))
        return false;
    Token *token = vocabulary_add(&tokenizer->vocabulary, (int64_t)id, spelling, loader->error);
    if (!token)
        return false;
    token->is_control = type == TOKEN_TYPE_CONTROL || type == TOKEN_TYPE_UNKNOWN;
    token->is_added = token->is_control || type == TOKEN_TYPE_USER_DEFINED;
    token->is_piece =
        type == TOKEN_TYPE_NORMAL || (type == TOKEN_TYPE_USER_DEFINED && !tokenizer->decoder.is_byte_level);
    if (type == TOKEN_TYPE_UNUSED)
        token->bytes = text_of("");
    if (type == TOKEN_TYPE_UNKNOWN)
        tokenizer->roles[TOKEN_UNK] = (int32_t)id;
    token->score = loader->scores ? field_real(loader->scores, id) : 0;
    return !isnan(token->score) || fail(loader->error, "the score of token %zu is not a number", id);
}

// Leaves `*id` as it was where the key is absent, or holds the -1 by which some converters mean none.
static bool get_id(Loader *loader, const char *key, int32_t *id) {
    int64_t value = -1;
    if (!metadata_get_integer(loader->metadata, key, &value, loader->error))
        return false;
    if (value == -1 || value == UINT32_MAX)
        return true;
    if (!vocabulary_token(&loader->tokenizer->vocabulary, value))
        return fail(loader->error, "\"%s\" is %" PRId64 ", outside the vocabulary of %d tokens", key, value,
                    tokenizer_size(loader->tokenizer));
    *id = (int32_t)value;
    return true;
}

const char *token_role_key(TokenRole role) {
    // "seperator" is the format's spelling.
    static const char *const role_keys[TOKEN_ROLE_COUNT] = {
        KEY("bos_token_id"),       KEY("eos_token_id"), KEY("unknown_token_id"), KEY("padding_token_id"),
        KEY("seperator_token_id"), KEY("cls_token_id"), KEY("mask_token_id")};
    return role_keys[role];
}

static bool load_vocabulary(Loader *loader, SubwordKind kind) {
    Tokenizer *tokenizer = loader->tokenizer;
    tokenizer->subwords.kind = kind;
    if (!metadata_get_array(loader->metadata, KEY("tokens"), KIND_TEXT, &loader->spellings, loader->error))
        return false;
    if (!loader->spellings || loader->spellings->count == 0)
        return fail(loader->error, "\"%s\" is missing or empty", KEY("tokens"));
    if (!get_per_token(loader, KEY("token_type"), KIND_INTEGER, &loader->types) ||
        !get_per_token(loader, KEY("scores"), KIND_REAL, &loader->scores))
        return false;
    if (!lookup_reserve(&tokenizer->vocabulary.by_spelling, loader->spellings->count))
        return fail_memory(loader->error);
    for (size_t id = 0; id < loader->spellings->count; id++)
        if (!load_token(loader, id))
            return false;
    for (TokenRole role = 0; role < TOKEN_ROLE_COUNT; role++)
        if (!get_id(loader, token_role_key(role), &tokenizer->roles[role]))
            return false;
    return true;
}

static void default_role(Tokenizer *tokenizer, TokenRole role, const char *spelling) {
    if (tokenizer->roles[role] < 0)
        tokenizer->roles[role] = tokenizer_find(tokenizer, text_of(spelling));
}

static bool load_merges(Loader *loader) {
    Subwords *subwords = &loader->tokenizer->subwords;
    const Field *merges = NULL;
    if (!metadata_get_array(loader->metadata, KEY("merges"), KIND_TEXT, &merges, loader->error))
        return false;
    if (!merges)
        return fail(loader->error, "\"%s\" is missing", KEY("merges"));
    if (!lookup_reserve(&subwords->merges, merges->count))
        return fail_memory(loader->error);
    for (size_t i = 0; i < merges->count; i++)
        if (!bpe_add_merge_line(subwords, field_text(merges, i), (uint32_t)i, &loader->scratch, loader->error))
            return false;
    return true;
}

// Ollama's converter says "default" for a pre-tokenizer that it does not know, and early files say nothing. Some
// vocabularies are known by a token.
static Text implied_preset(const Metadata *metadata, Text stated) {
    static const struct {
        size_t id;
        const char *spelling, *preset;
    } marks[] = {{128009, "<|eot_id|>", "llama-bpe"},
                 {200002, "<|return|>", "gpt-4o"},
                 {9, "[TOOL_CALLS]", "tekken"},
                 {10, "<|tool_call_start|>", "lfm2"}};
    const Field *spellings = NULL;
    if (!stated.length || text_is(stated, "default"))
        metadata_get_array(metadata, KEY("tokens"), KIND_TEXT, &spellings, &(Error){0});
    for (size_t i = 0; spellings && i < COUNT_OF(marks); i++)
        if (marks[i].id < spellings->count && text_is(field_text(spellings, marks[i].id), marks[i].spelling))
            return text_of(marks[i].preset);
    return stated;
}

static bool load_byte_level(Loader *loader) {
    Tokenizer *tokenizer = loader->tokenizer;
    Text name = text_of("");
    PresetDefaults defaults;
    if (!metadata_get_text(loader->metadata, KEY("pre"), &name, loader->error) ||
        !tokenizer_load_preset(tokenizer, implied_preset(loader->metadata, name), &defaults, loader->error) ||
        !metadata_get_boolean(loader->metadata, KEY("normalizer.nfc"), &defaults.is_nfc, loader->error))
        return false;
    loader->adds_bos = defaults.adds_bos || defaults.adds_separator;
    loader->adds_eos = loader->adds_separator = defaults.adds_separator;
    tokenizer->decoder.is_byte_level = true;
    return (!defaults.is_nfc || normalizer_add(&tokenizer->normalizer, NORMALIZE_NFC, loader->error)) &&
           load_vocabulary(loader, SUBWORDS_BPE) && load_merges(loader);
}

// Ollama's files of Gemma say neither that these are control tokens nor that a text gets no space before it.
static bool restore_markers(Vocabulary *vocabulary) {
    static const char *const markers[] = {"<start_of_turn>", "<end_of_turn>", "<start_of_image>", "<end_of_image>"};
    if (vocabulary_find(vocabulary, text_of(markers[0])) < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(markers); i++) {
        Token *token = vocabulary_token(vocabulary, vocabulary_find(vocabulary, text_of(markers[i])));
        if (token) {
            token->is_control = token->is_added = true;
            token->is_piece = false;
        }
    }
    return true;
}

// What the models that write SPACE_MARK for a space have in common.
static bool load_marked_vocabulary(Loader *loader, SubwordKind kind, bool adds_space) {
    Tokenizer *tokenizer = loader->tokenizer;
    if (!load_vocabulary(loader, kind))
        return false;
    adds_space &= !restore_markers(&tokenizer->vocabulary);
    if (!metadata_get_boolean(loader->metadata, KEY("add_space_prefix"), &adds_space, loader->error))
        return false;
    default_role(tokenizer, TOKEN_EOS, "</s>");
    tokenizer->subwords.unknown = tokenizer->roles[TOKEN_UNK];
    tokenizer->subwords.falls_back_to_bytes = tokenizer->subwords.fuses_unknown = true;
    tokenizer->decoder =
        (Decoder){.reads_byte_tokens = true, .space_mark = text_of(SPACE_MARK), .drops_first_space = adds_space};
    return true;
}

// As in Llama 2's tokenizer.json, the space goes before each stretch between added tokens, unless a scheme is named.
static bool mark_spaces(Loader *loader) {
    Tokenizer *tokenizer = loader->tokenizer;
    Text scheme = {0};
    Prepend prepend = PREPEND_NEVER;
    if (!metadata_get_text(loader->metadata, KEY("metaspace.prepend_scheme"), &scheme, loader->error) ||
        (scheme.data && !prepend_from_name(scheme, &prepend, loader->error)))
        return false;
    if (scheme.data) {
        tokenizer->decoder.drops_first_space = prepend != PREPEND_NEVER;
    } else if (tokenizer->decoder.drops_first_space) {
        NormalizerStep *step = normalizer_add(&tokenizer->normalizer, NORMALIZE_PREPEND, loader->error);
        if (!step)
            return false;
        step->text = text_of(SPACE_MARK);
    }
    return splitter_add_metaspace(&tokenizer->splitter, text_of(SPACE_MARK), prepend, false, loader->error);
}

// A file converted from tokenizer.json gives every piece the same score. Its ids are still in the order of merging.
static void replace_flat_scores(Vocabulary *vocabulary) {
    const Token *last = NULL;
    for (int32_t id = 0; id < vocabulary_size(vocabulary); id++) {
        const Token *token = vocabulary_token(vocabulary, id);
        if (!token->is_piece || token->is_added)
            continue;
        if (last && token->score != last->score)
            return;
        last = token;
    }
    for (int32_t id = 0; id < vocabulary_size(vocabulary); id++)
        vocabulary_token(vocabulary, id)->score = -id;
}

// GGUF has no place for an added token's flags. In Phi-3's vocabulary, known by its placeholders, they matter to every
// chat: the role tokens swallow the newline after them.
static void restore_stripping(Tokenizer *tokenizer) {
    if (tokenizer_find(tokenizer, text_of("<|placeholder1|>")) < 0)
        return;
    for (int32_t id = 0; id < tokenizer_size(tokenizer); id++) {
        Token *token = vocabulary_token(&tokenizer->vocabulary, id);
        token->strips_right = !text_is(token->spelling, "<unk>") && !text_is(token->spelling, "<s>") &&
                              !text_is(token->spelling, "<|endoftext|>");
    }
}

static bool load_scored_bpe(Loader *loader) {
    Tokenizer *tokenizer = loader->tokenizer;
    loader->adds_bos = true;
    if (!load_marked_vocabulary(loader, SUBWORDS_BPE, true) || !mark_spaces(loader))
        return false;
    default_role(tokenizer, TOKEN_BOS, "<s>");
    replace_flat_scores(&tokenizer->vocabulary);
    restore_stripping(tokenizer);
    return bpe_merge_by_scores(&tokenizer->subwords, loader->error);
}

static bool load_listed_bpe(Loader *loader) {
    loader->adds_bos = true;
    if (!load_marked_vocabulary(loader, SUBWORDS_BPE, false) || !mark_spaces(loader))
        return false;
    // The converter demotes the control tokens of tool calls and channels, which a message must not be able to spell.
    for (int32_t id = 0; id < tokenizer_size(loader->tokenizer); id++) {
        Token *token = vocabulary_token(&loader->tokenizer->vocabulary, id);
        token->is_control |= token->is_added && (text_starts_with(token->spelling, text_of("<|")) ||
                                                 text_ends_with(token->spelling, text_of("|>")));
    }
    return load_merges(loader);
}

static bool load_charsmap(Loader *loader) {
    const Field *table = NULL;
    if (!metadata_get_array(loader->metadata, KEY("precompiled_charsmap"), KIND_INTEGER, &table, loader->error))
        return false;
    if (!table || table->count == 0)
        return true;
    NormalizerStep *step = normalizer_add(&loader->tokenizer->normalizer, NORMALIZE_CHARSMAP, loader->error);
    if (!step)
        return false;
    step->text = (Text){(const char *)table->bytes, table->count * field_type_bytes(table->type)};
    return charsmap_check(step->text, loader->error) && tokenizer_keep(loader->tokenizer, &step->text, loader->error);
}

static bool load_unigram(Loader *loader) {
    Tokenizer *tokenizer = loader->tokenizer;
    bool joins_spaces = false;
    if (!load_marked_vocabulary(loader, SUBWORDS_UNIGRAM, false) || !load_charsmap(loader) ||
        !metadata_get_boolean(loader->metadata, KEY("remove_extra_whitespaces"), &joins_spaces, loader->error))
        return false;
    if (!loader->scores)
        return fail(loader->error, "\"%s\" is missing", KEY("scores"));
    loader->adds_eos = true;
    loader->adds_separator = tokenizer->roles[TOKEN_SEP] >= 0;
    Prepend prepend = tokenizer->decoder.drops_first_space ? PREPEND_ALWAYS : PREPEND_NEVER;
    if (joins_spaces && prepend == PREPEND_NEVER)
        return fail(loader->error, "remove_extra_whitespaces without add_space_prefix is not supported");
    return (!joins_spaces || splitter_add_class(&tokenizer->splitter, SPLIT_REMOVED, point_is_space, loader->error)) &&
           splitter_add_metaspace(&tokenizer->splitter, text_of(SPACE_MARK), prepend, true, loader->error);
}

static bool load_wordpiece(Loader *loader) {
    Tokenizer *tokenizer = loader->tokenizer;
    bool lowercases = true;
    if (!load_vocabulary(loader, SUBWORDS_WORDPIECE) ||
        !metadata_get_boolean(loader->metadata, KEY("normalizer.lowercase"), &lowercases, loader->error))
        return false;
    default_role(tokenizer, TOKEN_UNK, "[UNK]");
    default_role(tokenizer, TOKEN_CLS, "[CLS]");
    default_role(tokenizer, TOKEN_SEP, "[SEP]");
    // Older files do not say. Only a cased vocabulary has capitals.
    if (!metadata_find(loader->metadata, KEY("normalizer.lowercase")))
        lowercases = tokenizer_find(tokenizer, text_of("A")) < 0;
    bool strips_accents = lowercases;
    tokenizer->subwords.unknown = tokenizer->roles[TOKEN_UNK];
    tokenizer->subwords.continuation_prefix = text_of("##");
    tokenizer->subwords.max_word_characters = 100;
    tokenizer->decoder = (Decoder){.separates_words = true,
                                   .continuation_prefix = text_of("##"),
                                   .attaches_punctuation = true,
                                   .drops_first_space = true};
    return metadata_get_boolean(loader->metadata, KEY("normalizer.strip_accents"), &strips_accents, loader->error) &&
           normalizer_add_bert(&tokenizer->normalizer, true, true, strips_accents, lowercases, loader->error) &&
           splitter_add_bert(&tokenizer->splitter, loader->error);
}

static bool load_world(Loader *loader) {
    return load_vocabulary(loader, SUBWORDS_LONGEST_MATCH);
}

static bool frame_wordpiece(Tokenizer *tokenizer, Error *error) {
    const int32_t *roles = tokenizer->roles;
    int32_t start = roles[roles[TOKEN_CLS] >= 0 ? TOKEN_CLS : TOKEN_BOS];
    int32_t separator = roles[roles[TOKEN_SEP] >= 0 ? TOKEN_SEP : TOKEN_EOS];
    if (start < 0 || separator < 0)
        return fail(error, "the vocabulary has no [CLS] or no [SEP] token");
    tokenizer_frame_with(tokenizer, start, separator, false);
    return true;
}

static bool load_frames(Loader *loader) {
    Tokenizer *tokenizer = loader->tokenizer;
    Error *error = loader->error;
    if (tokenizer->subwords.kind == SUBWORDS_WORDPIECE)
        return frame_wordpiece(tokenizer, error);
    if (!metadata_get_boolean(loader->metadata, KEY("add_bos_token"), &loader->adds_bos, error) ||
        !metadata_get_boolean(loader->metadata, KEY("add_eos_token"), &loader->adds_eos, error) ||
        !metadata_get_boolean(loader->metadata, KEY("add_sep_token"), &loader->adds_separator, error))
        return false;
    int32_t bos = tokenizer->roles[TOKEN_BOS], eos = tokenizer->roles[TOKEN_EOS];
    if ((loader->adds_bos && bos < 0) || (loader->adds_eos && eos < 0))
        return fail(error, "each text needs a token that \"%s\" should name, but it is missing",
                    loader->adds_bos && bos < 0 ? KEY("bos_token_id") : KEY("eos_token_id"));
    if (loader->adds_bos && loader->adds_eos && loader->adds_separator) {
        tokenizer_frame_with(tokenizer, bos, eos, true);
        return true;
    }
    tokenizer->pair.count = 0;
    for (int32_t type = 0; type < 2; type++) {
        if (loader->adds_bos)
            frame_add(&tokenizer->pair, bos, type, error);
        frame_add(&tokenizer->pair, type ? SECOND_TEXT : FIRST_TEXT, type, error);
        if (loader->adds_eos)
            frame_add(&tokenizer->pair, eos, type, error);
        if (type == 0)
            tokenizer->single = tokenizer->pair;
    }
    return true;
}

// Only Ollama's converter keeps a generation config's whole list.
static bool mark_listed_ends(Loader *loader) {
    const Field *ids = NULL;
    if (!metadata_get_array(loader->metadata, KEY("eos_token_ids"), KIND_INTEGER, &ids, loader->error))
        return false;
    for (size_t i = 0; ids && i < ids->count; i++) {
        Token *token = vocabulary_token(&loader->tokenizer->vocabulary, field_integer(ids, i));
        if (!token)
            return fail(loader->error, "\"%s\" names a token outside the vocabulary", KEY("eos_token_ids"));
        token->ends_generation = true;
    }
    return true;
}

// GGUF keeps one end token of the several that a generation config may list, so the usual others go by spelling.
static bool mark_ends(Loader *loader) {
    static const char *const keys[] = {KEY("eot_token_id"), KEY("eom_token_id")};
    static const char *const spellings[] = {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>",
                                            "<|eom_id|>",    "<end_of_turn>",   "<turn|>",    "<|tool_response>",
                                            "<eos>",         "<|return|>",      "<|call|>",   "<|end|>"};
    Vocabulary *vocabulary = &loader->tokenizer->vocabulary;
    // Where there is a <|return|>, <|end|> closes one of a reply's several messages.
    size_t count = COUNT_OF(spellings) - (vocabulary_find(vocabulary, text_of("<|return|>")) >= 0);
    for (size_t i = 0; i < count; i++) {
        Token *token = vocabulary_token(vocabulary, vocabulary_find(vocabulary, text_of(spellings[i])));
        if (token && token->is_added)
            token->ends_generation = token->is_control = true;
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        int32_t id = -1;
        if (!get_id(loader, keys[i], &id))
            return false;
        if (id >= 0)
            vocabulary_token(vocabulary, id)->ends_generation = true;
    }
    return true;
}

bool tokenizer_load_gguf(Tokenizer *tokenizer, const Metadata *metadata, Error *error) {
    static const struct {
        const char *name;
        bool (*load)(Loader *loader);
    } models[] = {{"gpt2", load_byte_level}, {"llama", load_scored_bpe}, {"gemma4", load_listed_bpe},
                  {"bert", load_wordpiece},  {"t5", load_unigram},       {"rwkv", load_world}};
    Text name = text_of("none"), preset = text_of("");
    if (!metadata_get_text(metadata, KEY("model"), &name, error) ||
        !metadata_get_text(metadata, KEY("pre"), &preset, error))
        return false;
    if (text_is(name, "llama") && text_is(preset, "gemma4")) // As Ollama writes it.
        name = preset;
    if (text_is(name, "none") || text_is(name, "no_vocab"))
        return fail(error, "the file has no tokenizer");
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        if (!text_is(name, models[i].name))
            continue;
        Loader loader = {.tokenizer = tokenizer, .metadata = metadata, .error = error};
        bool loaded =
            models[i].load(&loader) && load_frames(&loader) && mark_ends(&loader) && mark_listed_ends(&loader);
        buffer_free(&loader.scratch);
        return loaded;
    }
    return fail(error, "unknown tokenizer model \"%.*s\"", TEXT_ARGUMENTS(name));
}
