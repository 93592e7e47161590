// A tokenizer as GGUF's tokenizer.ggml.* fields. They name a pipeline rather than describe it, so the fields are read
// back, and must give the same ids.
#include <stdlib.h>

#include "base/mishap.h"
#include "base/sizes.h"
#include "files/blueprint.h"
#include "text/tokenizer/parts.h"
#include "text/tokenizer/spelling.h"
#include "text/unicode.h"

#define KEY(name) "tokenizer.ggml." name

enum { SAMPLED_TOKENS = 3000 };

// Tells the known pre-tokenizers apart.
static const char probe[] =
    "It's 12345678 o'clock, I'M told; they'LL say camelCase HTTPServer x2y 3.14159 ½ ٣٤٥٦ -7 (a+b)=c/d;/\n\n"
    "\tif (p->q[0] != $x) {\r\n    return \"//path/to\";\n  }\n \n'quoted' .dot e\xCC\x81t\xC3\xA9 नमस्ते   Привет, мир!"
    " 你好，世界。 日本語のテキスト 한국어 \xF0\x9F\x99\x82\xF0\x9F\x99\x82 a\xC2\xA0z ﬁn… «end»";

typedef struct {
    const Tokenizer *tokenizer;
    Blueprint *out;
    int32_t count; // Of tokens in the file.
    Error *error;
} Saver;

static void take_word(void *words, Text word) {
    buffer_append_text(words, word);
    buffer_append(words, "", 1);
}

static void cut_probe(const Splitter *splitter, size_t step_count, Buffer *words, Error *error) {
    Splitter steps = *splitter;
    steps.count = step_count;
    Matcher matcher = {0};
    Splitting splitting = {&steps, take_word, words, &matcher, .error = error};
    bool is_open = matcher_open(&matcher);
    if (is_open)
        splitting_run(&splitting, text_of(probe), true);
    if (!is_open || words->failed)
        fail_memory(error);
    splitting_free(&splitting);
    matcher_close(&matcher);
}

static bool normalises_by(const Tokenizer *tokenizer, NormalizerKind kind, Text *text) {
    for (size_t i = 0; i < tokenizer->normalizer.count; i++)
        if (tokenizer->normalizer.steps[i].kind == kind) {
            *text = tokenizer->normalizer.steps[i].text;
            return true;
        }
    return false;
}

static bool normalises(const Tokenizer *tokenizer, NormalizerKind kind) {
    return normalises_by(tokenizer, kind, &(Text){0});
}

// 0 unless the preset cuts the same words, and then more for each habit that it shares with the tokenizer.
static int preset_fitness(const Saver *saver, Text name, Text expected) {
    const Tokenizer *own = saver->tokenizer;
    Tokenizer *other = calloc(1, sizeof *other);
    if (!other)
        return fail_memory(saver->error);
    PresetDefaults defaults;
    Buffer words = {0};
    int fitness = 0;
    if (tokenizer_load_preset(other, name, &defaults, saver->error)) {
        const Splitter *splitter = &other->splitter;
        bool ends_in_bytes = splitter->steps[splitter->count - 1].kind == SPLIT_SPELL_BYTES;
        cut_probe(splitter, splitter->count - ends_in_bytes, &words, saver->error);
        if (text_equal(buffer_text(&words), expected))
            fitness = 1 + 4 * (other->subwords.prefers_whole_words == own->subwords.prefers_whole_words) +
                      2 * (defaults.is_nfc == normalises(own, NORMALIZE_NFC)) +
                      (defaults.adds_bos + 2 * defaults.adds_separator == (int)own->single.count - 1);
    }
    buffer_free(&words);
    splitter_free(&other->splitter);
    free(other);
    return fitness;
}

static bool save_preset(Saver *saver) {
    const Splitter *splitter = &saver->tokenizer->splitter;
    Buffer expected = {0};
    cut_probe(splitter, splitter->count, &expected, saver->error);
    int best = 0;
    for (size_t i = 0; tokenizer_preset_name(i).length && !failed(saver->error); i++) {
        int fitness = preset_fitness(saver, tokenizer_preset_name(i), buffer_text(&expected));
        if (fitness > best)
            blueprint_put_text(saver->out, KEY("pre"), tokenizer_preset_name(i));
        best = (int)larger(best, fitness);
    }
    buffer_free(&expected);
    return (best || fail(saver->error, "GGUF has no name for its pre-tokenizer")) && !failed(saver->error);
}

// As the inside of a Python literal of bytes.
static void append_escaped(Buffer *out, Text bytes) {
    for (size_t i = 0; i < bytes.length; i++) {
        uint8_t byte = (uint8_t)bytes.data[i];
        buffer_print(out, byte < ' ' || byte > '~' || byte == '\\' ? "\\x%02x" : "%c", byte);
    }
}

static void append_spelling(const Subwords *subwords, const Token *token, Buffer *out) {
    Text spelling = token->spelling, prefix = subwords->continuation_prefix;
    if (subwords->kind == SUBWORDS_WORDPIECE && !token->is_control) {
        if (text_starts_with(spelling, prefix) && spelling.length > prefix.length)
            spelling = text_slice(spelling, prefix.length, spelling.length);
        else
            buffer_append_text(out, text_of(SPACE_MARK));
    }
    if (subwords->kind == SUBWORDS_LONGEST_MATCH && !token->is_added)
        append_escaped(out, spelling);
    else
        buffer_append_text(out, spelling);
}

static int32_t type_of(const Tokenizer *tokenizer, int32_t id, const Token *token) {
    bool is_byte = token->bytes.length == 1 && tokenizer->subwords.falls_back_to_bytes &&
                   tokenizer->subwords.fallback_ids[(uint8_t)token->bytes.data[0]] == id;
    if (id == tokenizer->subwords.unknown && tokenizer->decoder.space_mark.length)
        return TOKEN_TYPE_UNKNOWN;
    return token->is_control ? TOKEN_TYPE_CONTROL
           : is_byte         ? TOKEN_TYPE_BYTE
           : token->is_added ? TOKEN_TYPE_USER_DEFINED
                             : TOKEN_TYPE_NORMAL;
}

static void save_tokens(Saver *saver) {
    Text *spellings = blueprint_put_array(saver->out, KEY("tokens"), FIELD_STRING, saver->count);
    int32_t *types = blueprint_put_array(saver->out, KEY("token_type"), FIELD_I32, saver->count);
    Buffer spelling = {0};
    for (int32_t id = 0; spellings && types && id < saver->count; id++) {
        const Token *token = vocabulary_token(&saver->tokenizer->vocabulary, id);
        buffer_truncate(&spelling, 0);
        if (token)
            append_spelling(&saver->tokenizer->subwords, token, &spelling);
        else
            buffer_print(&spelling, "[PAD%d]", id);
        spellings[id] = blueprint_keep(saver->out, buffer_text(&spelling));
        types[id] = token ? type_of(saver->tokenizer, id, token) : TOKEN_TYPE_UNUSED;
    }
    saver->out->failed |= spelling.failed;
    buffer_free(&spelling);
}

static int compare_ranks(const void *left, const void *right) {
    const LookupSlot *a = left, *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

static void save_merges(Saver *saver) {
    const Lookup *merges = &saver->tokenizer->subwords.merges;
    LookupSlot *sorted = blueprint_allocate(saver->out, merges->count, sizeof *sorted);
    Text *lines = blueprint_put_array(saver->out, KEY("merges"), FIELD_STRING, merges->count);
    if (!sorted || !lines)
        return;
    for (size_t i = 0, count = 0; i < merges->capacity; i++)
        if (merges->slots[i].key)
            sorted[count++] = merges->slots[i];
    qsort(sorted, merges->count, sizeof *sorted, compare_ranks);
    Buffer line = {0};
    for (size_t i = 0; i < merges->count; i++) {
        buffer_truncate(&line, 0);
        buffer_append_text(&line, tokenizer_spelling(saver->tokenizer, (int32_t)(sorted[i].key >> 32) - 1));
        buffer_append(&line, " ", 1);
        buffer_append_text(&line, tokenizer_spelling(saver->tokenizer, (int32_t)sorted[i].key));
        lines[i] = blueprint_keep(saver->out, buffer_text(&line));
    }
    saver->out->failed |= line.failed;
    buffer_free(&line);
}

// For BPE, a token scores by the first merge that makes it.
static void save_scores(Saver *saver) {
    const Lookup *merges = &saver->tokenizer->subwords.merges;
    float *scores = blueprint_put_array(saver->out, KEY("scores"), FIELD_F32, saver->count);
    for (int32_t id = 0; scores && id < saver->count; id++) {
        const Token *token = vocabulary_token(&saver->tokenizer->vocabulary, id);
        scores[id] = token && !merges->count ? (float)token->score : -1e9f;
    }
    for (const LookupSlot *merge = merges->slots; scores && merges->count && merge < merges->slots + merges->capacity;
         merge++)
        if (merge->key && merge->id < saver->count && -(float)merge->number > scores[merge->id])
            scores[merge->id] = -(float)merge->number;
}

static void put_flag(Saver *saver, const char *key, bool flag) {
    blueprint_put_number(saver->out, key, FIELD_BOOL, flag);
}

static void save_space_prefix(Saver *saver) {
    const Splitter *splitter = &saver->tokenizer->splitter;
    bool adds_space = normalises(saver->tokenizer, NORMALIZE_PREPEND);
    for (const SplitStep *step = splitter->steps; step < splitter->steps + splitter->count; step++)
        if (step->kind == SPLIT_MARK_SPACES && step->prepend != PREPEND_NEVER) {
            adds_space = true;
            blueprint_put_text(saver->out, KEY("metaspace.prepend_scheme"),
                               text_of(step->prepend == PREPEND_FIRST ? "first" : "always"));
        }
    put_flag(saver, KEY("add_space_prefix"), adds_space);
}

// GGUF can only put BOS before a text and EOS after it, so those become whatever the tokenizer puts there.
static void save_roles(Saver *saver) {
    const Tokenizer *tokenizer = saver->tokenizer;
    const Frame *frame = &tokenizer->single;
    int32_t roles[TOKEN_ROLE_COUNT], first = frame->items[0].id, last = frame->items[frame->count - 1].id;
    memcpy(roles, tokenizer->roles, sizeof roles);
    roles[TOKEN_BOS] = first >= 0 ? first : roles[TOKEN_BOS];
    roles[TOKEN_EOS] = last >= 0 ? last : roles[TOKEN_EOS];
    roles[TOKEN_UNK] = tokenizer->subwords.unknown >= 0 ? tokenizer->subwords.unknown : roles[TOKEN_UNK];
    for (TokenRole role = 0; role < TOKEN_ROLE_COUNT; role++)
        if (roles[role] >= 0 && roles[role] < saver->count)
            blueprint_put_number(saver->out, token_role_key(role), FIELD_U32, roles[role]);
    put_flag(saver, KEY("add_bos_token"), first >= 0);
    put_flag(saver, KEY("add_eos_token"), last >= 0);
    put_flag(saver, KEY("add_sep_token"), first >= 0 && last >= 0 && tokenizer->pair.count != 2 * frame->count - 1);
}

static void save_unigram(Saver *saver, bool joins_spaces) {
    Text table;
    save_scores(saver);
    save_space_prefix(saver);
    put_flag(saver, KEY("remove_extra_whitespaces"), joins_spaces);
    if (normalises_by(saver->tokenizer, NORMALIZE_CHARSMAP, &table))
        blueprint_put(saver->out, (Field){text_of(KEY("precompiled_charsmap")), FIELD_U8, true, table.length,
                                          .bytes = (const uint8_t *)blueprint_keep(saver->out, table).data});
}

// Returns the name of GGUF's tokenizer model. Two kinds have a second form, for when the usual one gives other ids.
static const char *save_subwords(Saver *saver, bool is_usual) {
    const Tokenizer *tokenizer = saver->tokenizer;
    switch (tokenizer->subwords.kind) {
    case SUBWORDS_WORDPIECE:
        put_flag(saver, KEY("normalizer.lowercase"), normalises(tokenizer, NORMALIZE_LOWERCASE));
        put_flag(saver, KEY("normalizer.strip_accents"), normalises(tokenizer, NORMALIZE_DROP_NONSPACING_MARKS));
        return "bert";
    case SUBWORDS_UNIGRAM:
        save_unigram(saver, is_usual);
        return "t5";
    case SUBWORDS_LONGEST_MATCH:
        return "rwkv";
    default:
        break;
    }
    if (tokenizer->decoder.is_byte_level) {
        save_merges(saver);
        put_flag(saver, KEY("normalizer.nfc"), normalises(tokenizer, NORMALIZE_NFC));
        return "gpt2";
    }
    save_space_prefix(saver);
    (is_usual ? save_scores : save_merges)(saver);
    return is_usual ? "llama" : "gemma4";
}

// The probe, and then tokens from all over the vocabulary, which a wrong order of merges would join otherwise.
static void write_sample(const Saver *saver, Buffer *sample) {
    buffer_append_text(sample, text_of(probe));
    for (int32_t id = 0; id < saver->count; id += saver->count / SAMPLED_TOKENS + 1) {
        const Token *token = vocabulary_token(&saver->tokenizer->vocabulary, id);
        if (token && !token->is_added && is_valid_text(token->bytes))
            buffer_append_text(sample, token->bytes);
    }
    buffer_append(sample, ".", 1);
}

static bool reads_back(const Saver *saver, Text sample, Error *error) {
    Blueprint fields = {.fields = saver->out->fields, .failed = saver->out->failed};
    Source view;
    Tokenizer *other = blueprint_view(&fields, "the result", NULL, &view, error) ? tokenizer_open(&view, error) : NULL;
    Buffer expected = {0}, found = {0};
    EncodeOptions options = {.add_special = true};
    bool same = other && tokenizer_encode(saver->tokenizer, sample, options, &expected, error) &&
                tokenizer_encode(other, sample, options, &found, error) &&
                (text_equal(buffer_text(&expected), buffer_text(&found)) || fail(error, "a text would get other ids"));
    buffer_free(&expected);
    buffer_free(&found);
    tokenizer_close(other);
    arena_free(&view.arena);
    return same;
}

static bool save_first_that_fits(Saver *saver, Text sample) {
    for (int form = 0; form < 2 && !failed(saver->error); form++) {
        Error misfit = {0};
        blueprint_put_text(saver->out, KEY("model"), text_of(save_subwords(saver, form == 0)));
        if (reads_back(saver, sample, form ? saver->error : &misfit))
            return !failed(saver->error);
        check_no_mishap(&misfit, saver->error);
    }
    return false;
}

bool tokenizer_save(const Tokenizer *tokenizer, int32_t count, Blueprint *out, Error *error) {
    Saver saver = {tokenizer, out, count, error};
    Buffer sample = {0};
    write_sample(&saver, &sample);
    save_tokens(&saver);
    save_roles(&saver);
    bool has_preset = tokenizer->subwords.kind == SUBWORDS_BPE && tokenizer->decoder.is_byte_level;
    bool saved = (!sample.failed || fail_memory(error)) && (!has_preset || save_preset(&saver)) &&
                 save_first_that_fits(&saver, buffer_text(&sample));
    buffer_free(&sample);
    return saved || (!is_mishap(error) && fail_in(error, "GGUF cannot hold this tokenizer"));
}
