#include "runtime/generation.h"

#include <math.h>

#include "runtime/logprobs.h"

static void prime_sampler(Generation *generation) {
    const Request *request = generation->request;
    const Buffer *biases = &request->biases, *suppressed = &request->language.config->suppressed_tokens;
    for (size_t i = 0; i < BUFFER_COUNT(biases, TokenBias); i++)
        sampler_add_bias(generation->sampler, BUFFER_ITEMS(biases, TokenBias)[i]);
    for (size_t i = 0; i < BUFFER_COUNT(suppressed, int32_t); i++)
        sampler_add_bias(generation->sampler, (TokenBias){BUFFER_ITEMS(suppressed, int32_t)[i], -INFINITY});
    for (int i = 0; i < generation_length(generation); i++)
        if (generation_tokens(generation)[i] >= 0) // Not an image's.
            sampler_observe(generation->sampler, generation_tokens(generation)[i], false);
}

bool generation_start(Generation *generation, Error *error) {
    const Request *request = generation->request;
    if (generation->sampler)
        return true;
    int64_t seed = (int64_t)((uint64_t)request->seed + generation->index);
    generation->sampler = sampler_open(&request->sampling, seed, request->language.vocabulary_size, error);
    if (!generation->sampler || !buffer_append_text(&generation->tokens, buffer_text(&request->prompt)))
        return fail_memory(error);
    generation->stream.stops = BUFFER_ITEMS(&request->stops, Text);
    generation->stream.stop_count = BUFFER_COUNT(&request->stops, Text);
    prime_sampler(generation);
    return !request->grammar ||
           (generation->matcher = grammar_matcher_open(request->grammar, request->language.token_index, error));
}

void generation_close(Generation *generation) {
    buffer_free(&generation->tokens);
    buffer_free(&generation->events);
    buffer_free(&generation->shown);
    buffer_free(&generation->held_logprobs);
    sampler_close(generation->sampler);
    generation->sampler = NULL;
    grammar_matcher_close(generation->matcher);
    generation->matcher = NULL;
    text_stream_free(&generation->stream);
}

// Events

static void emit(Generation *generation, int kind, int call, const Buffer *text) {
    generation->events.failed |= text->failed;
    if (text->length)
        events_add(&generation->events, kind, generation->index, call, buffer_text(text));
}

static void hold_logprobs(Generation *generation, const float *logits, int32_t token, bool first) {
    Buffer json = {0};
    logprobs_describe(generation->sampler, generation->request, logits, token, first, &json);
    int start = (int)(generation->stream.shown_length + generation->stream.held.length);
    events_add(&generation->held_logprobs, INLAY_EVENT_LOGPROBS, 0, start, buffer_text(&json));
    generation->events.failed |= json.failed || generation->held_logprobs.failed;
    buffer_free(&json);
}

// Those of tokens that may lie inside a stop string wait, as their text does.
static void release_logprobs(Generation *generation) {
    Buffer *held = &generation->held_logprobs;
    const TextStream *stream = &generation->stream;
    size_t released = 0;
    inlay_event event;
    for (size_t offset = 0; events_next(held, &offset, &event); released = offset) {
        if (stream->held.length && (size_t)event.call >= stream->shown_length)
            break;
        events_add(&generation->events, event.kind, generation->index, 0, (Text){event.text, event.length});
    }
    buffer_drop_front(held, released);
}

// All that the reply says passes through here, once stop strings have been looked for.
static void show(Generation *generation) {
    release_logprobs(generation);
    emit(generation, INLAY_EVENT_CONTENT, 0, &generation->shown);
    buffer_truncate(&generation->shown, 0);
}

static bool speak(Generation *generation, const float *logits, int32_t token) {
    const Tokenizer *tokenizer = generation->request->language.tokenizer;
    bool first = generation->request->begins_text && !generation->has_spoken;
    if (generation->request->logprobs)
        hold_logprobs(generation, logits, token, first);
    if (tokenizer_is_control(tokenizer, token))
        return true;
    generation->has_spoken = true;
    return text_stream_push(&generation->stream, tokenizer_bytes(tokenizer, token, first), &generation->shown);
}

const char *finish_as_json(Finish finish) {
    static const char *const names[] = {[FINISH_NOT_YET] = "null",
                                        [FINISH_STOP] = "\"stop\"",
                                        [FINISH_LENGTH] = "\"length\"",
                                        [FINISH_TOOL_CALLS] = "\"tool_calls\"",
                                        [FINISH_CANCELLED] = "\"cancelled\"",
                                        [FINISH_ERROR] = "\"error\""};
    return names[finish];
}

// `stop` is the string that ended it, or NULL. A failure has no event: the reader gets its error instead.
static void end(Generation *generation, Finish finish, const Text *stop) {
    generation->finish = finish;
    if (finish == FINISH_ERROR)
        return;
    Buffer json = {0};
    buffer_print(&json, "{\"finish_reason\":%s,\"stop_sequence\":%s", finish_as_json(finish), stop ? "" : "null");
    if (stop)
        append_json_string(&json, *stop);
    buffer_print(&json, ",\"completion_tokens\":%d}", generation->chosen_count);
    emit(generation, INLAY_EVENT_FINISH, 0, &json);
    buffer_free(&json);
}

void generation_end(Generation *generation, Finish finish) {
    if (!generation->finish)
        end(generation, finish, NULL);
}

// Tokens

// Control tokens are not part of the text, but a stop string may name one.
static const Text *stop_that_names(const Generation *generation, int32_t token) {
    const Tokenizer *tokenizer = generation->request->language.tokenizer;
    for (size_t i = 0; tokenizer_is_control(tokenizer, token) && i < generation->stream.stop_count; i++)
        if (text_equal(generation->stream.stops[i], tokenizer_bytes(tokenizer, token, false)))
            return &generation->stream.stops[i];
    return NULL;
}

static const uint64_t *restrict_to_grammar(Generation *generation, Error *error) {
    const Buffer *ends = &generation->request->end_tokens;
    size_t end_count = grammar_may_end(generation->matcher) ? BUFFER_COUNT(ends, int32_t) : 0;
    const uint64_t *mask = grammar_mask(generation->matcher, error);
    if (!mask)
        return NULL;
    sampler_restrict(generation->sampler, mask);
    for (size_t i = 0; i < end_count; i++)
        sampler_permit(generation->sampler, BUFFER_ITEMS(ends, int32_t)[i]);
    return mask;
}

static bool choose(Generation *generation, const float *logits, int32_t *token, Error *error) {
    const uint64_t *mask = NULL;
    if (generation->matcher && !(mask = restrict_to_grammar(generation, error)))
        return false;
    *token = sampler_choose(generation->sampler, logits);
    if (*token < 0)
        return fail(error, "no token %shas a finite score", mask ? "that the format allows " : "");
    return !mask || !mask_has(mask, *token) || grammar_accept(generation->matcher, *token, error);
}

static bool ends_turn(const Generation *generation, int32_t token) {
    return !generation->request->ignore_eos && language_ends_turn(&generation->request->language, token) &&
           (!generation->matcher || grammar_may_end(generation->matcher));
}

bool generation_advance(Generation *generation, const float *logits, Error *error) {
    int32_t token;
    if (!choose(generation, logits, &token, error))
        return false;
    sampler_observe(generation->sampler, token, true);
    const Text *stop = stop_that_names(generation, token);
    bool ends = stop || ends_turn(generation, token);
    if (!buffer_append(&generation->tokens, &token, sizeof token) || (!ends && !speak(generation, logits, token)))
        return fail_memory(error);
    generation->chosen_count++;
    ends |= generation->matcher && grammar_must_end(generation->matcher);
    bool is_last = ends || generation->stream.stopped_by || !generation_room(generation);
    if (is_last && !text_stream_finish(&generation->stream, &generation->shown))
        return fail_memory(error);
    show(generation);
    stop = generation->stream.stopped_by ? generation->stream.stopped_by : stop;
    if (is_last)
        end(generation, ends || stop ? FINISH_STOP : FINISH_LENGTH, stop);
    return !generation->events.failed || fail_memory(error);
}
