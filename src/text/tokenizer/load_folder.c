// A tokenizer from a Hugging Face folder: tokenizer.json, and the configs that name its special tokens.
#include <inttypes.h>
#include <stdlib.h>

#include "base/mishap.h"
#include "private/saved_text.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/tables.h"
#include "text/unicode.h"

#define WORLD_FILE "rwkv_vocab_v20230424.txt"

// Some models leave the markers of their chat format, such as <｜User｜>, unflagged. GGUF converters flag them too.
static bool looks_like_control(Text spelling) {
    return (text_starts_with(spelling, text_of("<|")) && text_ends_with(spelling, text_of("|>"))) ||
           (text_starts_with(spelling, text_of("<｜")) && text_ends_with(spelling, text_of("｜>")));
}

static bool load_added_token(Vocabulary *vocabulary, const json_object *entry, int64_t id, Error *error) {
    Text content = text_of("");
    bool is_special = false, is_whole_word = false, strips_left = false, strips_right = false;
    json_get_text(entry, "content", &content, error);
    json_get_boolean(entry, "special", &is_special, error);
    json_get_boolean(entry, "single_word", &is_whole_word, error);
    json_get_boolean(entry, "lstrip", &strips_left, error);
    json_get_boolean(entry, "rstrip", &strips_right, error);
    bool is_normalized = !is_special;
    json_get_boolean(entry, "normalized", &is_normalized, error);
    if (failed(error) || content.length == 0)
        return !failed(error);
    if (!is_valid_text(content))
        return fail(error, "added token %" PRId64 " is not valid UTF-8", id);
    Token *token = vocabulary_token(vocabulary, vocabulary_find(vocabulary, content));
    if (!token && !(token = vocabulary_add(vocabulary, id, content, error)))
        return false;
    token->is_control |= is_special || looks_like_control(content);
    if (token->is_added)
        return true;
    token->is_added = true;
    token->is_normalized = is_normalized;
    token->is_whole_word = is_whole_word;
    token->strips_left = strips_left;
    token->strips_right = strips_right;
    return true;
}

static bool load_added_tokens(Vocabulary *vocabulary, const json_object *root, Error *error) {
    json_object *list = NULL;
    json_get_array(root, "added_tokens", &list, error);
    for (size_t i = 0; list && i < json_object_array_length(list) && !failed(error); i++) {
        const json_object *entry = json_object_array_get_idx(list, i);
        int64_t id = -1;
        if (json_get_integer(entry, "id", &id, error) && (id < 0 || id > vocabulary_size(vocabulary)))
            return fail(error, "the added token \"%.*s\" has the id %" PRId64 ", outside the vocabulary of %d tokens",
                        TEXT_ARGUMENTS(json_text(json_member(entry, "content"))), id, vocabulary_size(vocabulary));
        load_added_token(vocabulary, entry, id, error);
    }
    return !failed(error);
}

// Fine-tuned models sometimes list their new tokens only here.
static bool load_configured_tokens(Vocabulary *vocabulary, const json_object *config, Error *error) {
    json_object *tokens = NULL;
    if (json_get_object(config, "added_tokens_decoder", &tokens, error) && tokens) {
        json_object_object_foreach(tokens, key, entry) {
            char *end;
            int64_t id = strtoll(key, &end, 10);
            if (!load_added_token(vocabulary, entry, *key && !*end ? id : -1, error))
                break;
        }
    }
    return !failed(error) || fail_in(error, "the added tokens of tokenizer_config.json");
}

static bool find_named(const Tokenizer *tokenizer, const char *key, Text spelling, int32_t *id, Error *error) {
    *id = tokenizer_find(tokenizer, spelling);
    return *id >= 0 || fail(error, "the %s \"%.*s\" is outside the vocabulary", key, TEXT_ARGUMENTS(spelling));
}

static bool load_unknown(Tokenizer *tokenizer, const json_object *model, Error *error) {
    Text spelling = {0};
    return json_get_text(model, "unk_token", &spelling, error) &&
           (!spelling.length || find_named(tokenizer, "unk_token", spelling, &tokenizer->subwords.unknown, error));
}

static bool load_bpe(Tokenizer *tokenizer, const json_object *model, Text merges, Error *error) {
    Subwords *subwords = &tokenizer->subwords;
    const char *affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (int i = 0; i < 2; i++)
        if (json_text(json_member(model, affixes[i])).length)
            return fail(error, "BPE with \"%s\" is not supported", affixes[i]);
    double dropout = 0;
    if (json_get_real(model, "dropout", &dropout, error) && dropout != 0)
        return fail(error, "BPE with \"dropout\" is not supported");
    if (!merges.data)
        return fail(error, "the model has no \"merges\"");
    subwords->kind = SUBWORDS_BPE;
    return json_get_boolean(model, "fuse_unk", &subwords->fuses_unknown, error) &&
           json_get_boolean(model, "ignore_merges", &subwords->prefers_whole_words, error) &&
           load_unknown(tokenizer, model, error) && tables_read_merges(merges, subwords, error);
}

static bool load_wordpiece(Tokenizer *tokenizer, const json_object *model, Error *error) {
    Subwords *subwords = &tokenizer->subwords;
    subwords->kind = SUBWORDS_WORDPIECE;
    subwords->continuation_prefix = text_of("##");
    subwords->max_word_characters = 100;
    return json_get_text(model, "continuing_subword_prefix", &subwords->continuation_prefix, error) &&
           tokenizer_keep(tokenizer, &subwords->continuation_prefix, error) &&
           json_get_integer(model, "max_input_chars_per_word", &subwords->max_word_characters, error) &&
           load_unknown(tokenizer, model, error);
}

static bool load_unigram(Tokenizer *tokenizer, const json_object *model, Error *error) {
    int64_t unknown = -1;
    if (json_get_integer(model, "unk_id", &unknown, error) && unknown != -1 &&
        !vocabulary_token(&tokenizer->vocabulary, unknown))
        return fail(error, "\"unk_id\" is %" PRId64 ", outside the vocabulary", unknown);
    tokenizer->subwords.kind = SUBWORDS_UNIGRAM;
    tokenizer->subwords.unknown = (int32_t)unknown;
    return !failed(error);
}

static bool load_model(Tokenizer *tokenizer, const json_object *model, ModelTables tables, Error *error) {
    // Early files do not name the type.
    Text type = text_of(tables.merges.data                               ? "BPE"
                        : tables.vocabulary.data[0] == '['               ? "Unigram"
                        : json_member(model, "max_input_chars_per_word") ? "WordPiece"
                                                                         : "WordLevel");
    if (!json_get_text(model, "type", &type, error) ||
        !json_get_boolean(model, "byte_fallback", &tokenizer->subwords.falls_back_to_bytes, error))
        return false;
    if (text_is(type, "BPE"))
        return load_bpe(tokenizer, model, tables.merges, error);
    if (text_is(type, "WordPiece"))
        return load_wordpiece(tokenizer, model, error);
    if (text_is(type, "Unigram"))
        return load_unigram(tokenizer, model, error);
    return fail(error, "unknown tokenizer model \"%.*s\"", TEXT_ARGUMENTS(type));
}

static bool load_parsed(Tokenizer *tokenizer, const json_object *root, ModelTables tables, const json_object *config,
                        Error *error) {
    Vocabulary *vocabulary = &tokenizer->vocabulary;
    if (tables.vocabulary.data && !tables_read_vocabulary(tables.vocabulary, vocabulary, error))
        return false;
    if (!tables.vocabulary.data || vocabulary_size(vocabulary) == 0)
        return fail(error, "the model's \"vocab\" is missing or empty");
    return load_added_tokens(vocabulary, root, error) && load_configured_tokens(vocabulary, config, error) &&
           load_model(tokenizer, json_member(root, "model"), tables, error) &&
           tokenizer_load_pipeline(tokenizer, root, error);
}

static bool load_json(Tokenizer *tokenizer, Text file, const json_object *config, Error *error) {
    ModelTables tables = {0};
    Buffer rest = {0};
    Error fault = {0};
    json_object *root = tables_cut_out(file, &tables, &rest) ? json_parse_object(buffer_text(&rest), &fault) : NULL;
    bool lacks_memory = rest.failed || is_mishap(&fault);
    buffer_free(&rest);
    if (lacks_memory)
        return fail_memory(error);
    if (!root) {
        // Only the whole file can tell on which line the fault is.
        json_object_put(json_parse_object(file, error));
        return fail(error, "invalid JSON");
    }
    bool loaded = load_parsed(tokenizer, root, tables, config, error);
    json_object_put(root);
    return loaded;
}

static bool load_file(Tokenizer *tokenizer, const Source *source, const json_object *config, Error *error) {
    Arena *arena = &tokenizer->vocabulary.arena;
    const char *json_path = NULL, *world_path = NULL;
    if (!source_side_path(source, "tokenizer.json", arena, &json_path, error) ||
        !source_side_path(source, WORLD_FILE, arena, &world_path, error))
        return false;
    const char *path = json_path ? json_path : world_path;
    if (!path)
        return fail(error, "the folder has no tokenizer.json");
    Mapping file;
    if (!mapping_open(&file, path, error))
        return false;
    Text text = mapping_text(&file);
    text = text_slice(text, byte_order_mark_length(text.data, text.length), text.length);
    bool loaded = json_path ? load_json(tokenizer, text, config, error)
                            : world_load_file(tokenizer, text, error) &&
                                  load_configured_tokens(&tokenizer->vocabulary, config, error);
    mapping_close(&file);
    return loaded || fail_in(error, "%s", path);
}

static bool load_role(Tokenizer *tokenizer, TokenRole role, const json_object *config, Error *error) {
    const char *key = token_role_name(role);
    const json_object *value = json_member(config, key);
    Text spelling = json_text(json_object_is_type(value, json_type_object) ? json_member(value, "content") : value);
    if (tokenizer->roles[role] >= 0 || spelling.length == 0)
        return true;
    return find_named(tokenizer, key, spelling, &tokenizer->roles[role], error);
}

// The oldest tokenizers leave BOS and EOS to the defaults of their Python class. config.json repeats them.
static void take_roles_from_model(Tokenizer *tokenizer, const json_object *model_config) {
    const char *keys[] = {[TOKEN_BOS] = "bos_token_id", [TOKEN_EOS] = "eos_token_id"};
    for (TokenRole role = TOKEN_BOS; role <= TOKEN_EOS; role++) {
        const json_object *id = json_member(model_config, keys[role]);
        if (tokenizer->roles[role] < 0 && json_object_is_type(id, json_type_int) &&
            tokenizer_is_control(tokenizer, json_object_get_int(id)))
            tokenizer->roles[role] = json_object_get_int(id);
    }
}

bool folder_lacks_tokenizer(const Source *folder) {
    static const char *const names[] = {"tokenizer.json", "tokenizer_config.json", "tokenizer.model", WORLD_FILE};
    Arena arena = {0};
    const char *path = NULL;
    bool lacks = true;
    for (size_t i = 0; lacks && i < COUNT_OF(names); i++)
        lacks = source_side_path(folder, names[i], &arena, &path, &(Error){0}) && !path;
    arena_free(&arena);
    return lacks;
}

bool tokenizer_load_folder(Tokenizer *tokenizer, const Source *source, Error *error) {
    json_object *config = NULL, *token_map = NULL;
    bool loaded = source_side_json(source, "tokenizer_config.json", &config, error) &&
                  source_side_json(source, "special_tokens_map.json", &token_map, error) &&
                  load_file(tokenizer, source, config, error);
    for (TokenRole role = 0; loaded && role < TOKEN_ROLE_COUNT; role++)
        loaded = load_role(tokenizer, role, config, error) && load_role(tokenizer, role, token_map, error);
    if (loaded && tokenizer->roles[TOKEN_EOS] < 0)
        take_roles_from_model(tokenizer, source->config);
    json_object_put(config);
    json_object_put(token_map);
    return loaded;
}
