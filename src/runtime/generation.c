#include "runtime/generation.h"

#include <math.h>

// A step reads every weight, which costs more than computing fewer tokens than this again.
enum { SHORTEST_STEP = 16 };

static void prime_sampler(Generation *generation) {
    const Buffer *biases = &generation->request.biases, *suppressed = &generation->language.config->suppressed_tokens;
    for (size_t i = 0; i < BUFFER_COUNT(biases, TokenBias); i++)
        sampler_add_bias(generation->sampler, BUFFER_ITEMS(biases, TokenBias)[i]);
    for (size_t i = 0; i < BUFFER_COUNT(suppressed, int32_t); i++)
        sampler_add_bias(generation->sampler, (TokenBias){BUFFER_ITEMS(suppressed, int32_t)[i], -INFINITY});
    for (int i = 0; i < generation->prompt_count; i++)
        if (generation_tokens(generation)[i] >= 0) // Not an image's.
            sampler_observe(generation->sampler, generation_tokens(generation)[i], false);
}

bool generation_open(Generation *generation, json_object *json, const Language *language, Error *error) {
    *generation = (Generation){.language = *language};
    Request *request = &generation->request;
    if (!request_read(request, json, language, error))
        return false;
    generation->sampler = sampler_open(&request->sampling, request->seed, language->vocabulary_size, error);
    if (!generation->sampler || !buffer_append_text(&generation->tokens, buffer_text(&request->prompt))) {
        generation_close(generation);
        return fail_memory(error);
    }
    generation->prompt_count = generation_length(generation);
    generation->stream.stops = BUFFER_ITEMS(&request->stops, Text);
    generation->stream.stop_count = BUFFER_COUNT(&request->stops, Text);
    prime_sampler(generation);
    return true;
}

void generation_close(Generation *generation) {
    buffer_free(&generation->tokens);
    buffer_free(&generation->text);
    request_free(&generation->request);
    sampler_close(generation->sampler);
    text_stream_free(&generation->stream);
    *generation = (Generation){0};
}

void generation_plan_checkpoints(const Generation *generation, int cached, int lengths[BRANCH_POINTS]) {
    for (int i = 0, previous = cached; i < BRANCH_POINTS; i++) {
        lengths[i] = generation->request.branch_points[i];
        if (lengths[i] >= previous)
            previous = lengths[i] = lengths[i] - previous < SHORTEST_STEP ? previous : lengths[i];
    }
}

static bool is_end_token(const Language *language, int32_t token) {
    const Buffer *ends = &language->config->end_tokens;
    for (size_t i = 0; i < BUFFER_COUNT(ends, int32_t); i++)
        if (BUFFER_ITEMS(ends, int32_t)[i] == token)
            return true;
    return tokenizer_ends_generation(language->tokenizer, token);
}

// Control tokens are not part of the text, but a stop string may name one.
static bool is_named_by_stop(const Generation *generation, int32_t token) {
    const Tokenizer *tokenizer = generation->language.tokenizer;
    for (size_t i = 0; tokenizer_is_control(tokenizer, token) && i < generation->stream.stop_count; i++)
        if (text_equal(generation->stream.stops[i], tokenizer_bytes(tokenizer, token, false)))
            return true;
    return false;
}

static bool speak(Generation *generation, int32_t token) {
    const Tokenizer *tokenizer = generation->language.tokenizer;
    if (tokenizer_is_control(tokenizer, token))
        return true;
    Text bytes = tokenizer_bytes(tokenizer, token, generation->request.begins_text && !generation->has_spoken);
    generation->has_spoken = true;
    return text_stream_push(&generation->stream, bytes, &generation->text);
}

static bool is_full(const Generation *generation) {
    int length = generation_length(generation);
    return length - generation->prompt_count >= generation->request.max_tokens ||
           length >= generation->language.context;
}

bool generation_advance(Generation *generation, const float *logits, Error *error) {
    int32_t token = sampler_choose(generation->sampler, logits);
    if (token < 0)
        return fail(error, "no token has a finite score");
    sampler_observe(generation->sampler, token, true);
    bool ends = (!generation->request.ignore_eos && is_end_token(&generation->language, token)) ||
                is_named_by_stop(generation, token);
    if (!buffer_append(&generation->tokens, &token, sizeof token) || (!ends && !speak(generation, token)))
        return fail_memory(error);
    if (!ends && !generation->stream.stopped_by && !is_full(generation))
        return true;
    if (!text_stream_finish(&generation->stream, &generation->text))
        return fail_memory(error);
    generation->finish = ends || generation->stream.stopped_by ? FINISH_STOP : FINISH_LENGTH;
    return true;
}
