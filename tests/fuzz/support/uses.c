#include <inlay/inlay.h>
#include <stdlib.h>

#include "files/blueprint.h"
#include "support.h"
#include "text/unicode.h"

Tokenizer *open_tokenizer(const char *path) {
    Error error = {0};
    Source *source = source_open(path, &error);
    Tokenizer *tokenizer = source ? tokenizer_open(source, &error) : NULL;
    source_close(source);
    return succeeded(tokenizer, &error) ? tokenizer : NULL;
}

static void decode(const Tokenizer *tokenizer, Buffer *ids) {
    Buffer text = {0};
    for (size_t i = 0; i < BUFFER_COUNT(ids, int32_t); i++) {
        int32_t id = BUFFER_ITEMS(ids, int32_t)[i];
        REQUIRE(id >= 0 && id < tokenizer_size(tokenizer));
        buffer_append_text(&text, tokenizer_bytes(tokenizer, id, i == 0));
    }
    buffer_free(&text);
    buffer_free(ids);
}

static void encode(const Tokenizer *tokenizer, Text text) {
    enum { LIMIT = 9 };
    Error error = {0};
    Buffer ids = {0}, types = {0};
    const Range plain = {text.length / 3, text.length / 2};
    const EncodeOptions options = {true, &plain, plain.start < plain.end};
    if (succeeded(tokenizer_encode(tokenizer, text, options, &ids, &error), &error))
        REQUIRE(is_valid_text(text));
    decode(tokenizer, &ids);
    if (succeeded(tokenizer_encode_input(tokenizer, text_of("a b"), &text, LIMIT, &ids, &types, &error), &error))
        REQUIRE(BUFFER_COUNT(&ids, int32_t) <= LIMIT && types.length == ids.length);
    decode(tokenizer, &ids);
    buffer_free(&types);
}

void use_tokenizer(const char *path, Text text) {
    Tokenizer *tokenizer = open_tokenizer(path);
    if (!tokenizer)
        return;
    encode(tokenizer, text);
    Blueprint saved = {0};
    tokenizer_save(tokenizer, tokenizer_size(tokenizer), &saved, &(Error){0});
    blueprint_free(&saved);
    token_index_close(token_index_open(tokenizer, tokenizer_size(tokenizer), &(Error){0}));
    tokenizer_close(tokenizer);
}

static void step(inlay_model *model, size_t vocabulary) {
    static const int32_t tokens[] = {0, 1, 0};
    float *logits = calloc(vocabulary, sizeof *logits);
    inlay_session *session = inlay_session_open(model);
    // The filler's weights may well overflow, so a refusal here says nothing about the input.
    if (call_succeeded(session))
        inlay_step_and_commit(&(inlay_span){session, tokens, logits, 3, 1}, 1);
    inlay_session_close(session);
    free(logits);
}

static void embed(inlay_model *model) {
    inlay_batch *batch = inlay_embed_open(model, &(inlay_input){.tokens = (int32_t[]){0, 1, 0}, .length = 3}, 1, NULL);
    const float *rows;
    if (batch)
        inlay_batch_next(batch, &rows);
    inlay_batch_close(batch);
}

void use_model(const char *path) {
    inlay_model *model = inlay_model_open(path, "{\"threads\": 1, \"memory\": 200000000}");
    char *description = model ? inlay_model_describe(model) : NULL;
    if (call_succeeded(description) && description) {
        json_object *facts = json_parse_object(text_of(description), &(Error){0});
        REQUIRE(facts);
        if (text_is(json_text(json_member(facts, "task")), "generate"))
            step(model, json_object_get_int(json_member(facts, "vocabulary")));
        else
            embed(model);
        json_object_put(facts);
    }
    inlay_free(description);
    inlay_model_close(model);
}

// Often one that closes something, so that replies end. -1 if there is none.
static int32_t pick(uint64_t *state, const uint64_t *mask, int32_t size, int step) {
    static const char closers[] = "\"]}<,";
    for (int tries = (int)draw(state, 1 + step / 4); tries > 0; tries--) {
        char closer = closers[draw(state, sizeof closers - 1)];
        if (mask_has(mask, closer))
            return closer;
    }
    for (int32_t start = (int32_t)draw(state, size), i = 0; i < size; i++)
        if (mask_has(mask, (start + i) % size))
            return (start + i) % size;
    return -1;
}

bool walk_grammar(const Grammar *grammar, const Tokenizer *tokenizer, const TokenIndex *index, Text start,
                  Buffer *ids) {
    enum { STEPS = 60, SAMPLES = 8 };
    Error error = {0};
    GrammarMatcher *matcher = grammar_matcher_open(grammar, index, &error);
    REQUIRE(matcher);
    uint64_t state = start.length;
    for (size_t i = 0; i < start.length; i++) {
        int32_t token = (uint8_t)start.data[i];
        state = state * 31 + token;
        if (grammar_accept(matcher, token, &(Error){0}))
            buffer_append(ids, &token, sizeof token);
    }
    const int32_t size = tokenizer_size(tokenizer);
    for (int step = 0; step < STEPS && !(grammar_may_end(matcher) && draw(&state, 4) == 0); step++) {
        const uint64_t *mask = grammar_mask(matcher, &error);
        if (!succeeded(mask, &error)) {
            REQUIRE(!strstr(last_refusal.message, "cannot spell"));
            break;
        }
        int32_t token = pick(&state, mask, size, step), samples[SAMPLES];
        REQUIRE(grammar_must_end(matcher) == (token < 0));
        unsigned allowed = 0; // The mask lasts only until the next call.
        for (int i = 0; i < SAMPLES; i++)
            allowed |= (unsigned)mask_has(mask, samples[i] = (int32_t)draw(&state, size)) << i;
        for (int i = 0; i < SAMPLES; i++)
            REQUIRE(grammar_allows(matcher, samples[i]) == (allowed >> i & 1));
        if (token < 0)
            break;
        REQUIRE(grammar_accept(matcher, token, &error));
        buffer_append(ids, &token, sizeof token);
    }
    bool is_whole = grammar_may_end(matcher);
    grammar_matcher_close(matcher);
    return is_whole;
}
