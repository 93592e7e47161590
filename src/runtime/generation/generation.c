#include "runtime/generation/generation.h"

#include <math.h>
#include <xxhash.h>

#include "runtime/generation/logprobs.h"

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

static void add_event(void *context, int kind, int call, Text text) {
    Generation *generation = context;
    events_add(&generation->events, kind, generation->index, call, text);
}

static bool describe_prompt_token(Generation *generation, int position, const float *logits, Error *error) {
    Buffer json = {0};
    logprobs_describe(generation->sampler, generation->request, logits, generation_tokens(generation)[position],
                      position == 0, &json);
    generation->events.failed |= json.failed;
    add_event(generation, INLAY_EVENT_LOGPROBS, 0, buffer_text(&json));
    buffer_free(&json);
    return !generation->events.failed || fail_memory(error);
}

bool generation_score(Generation *generation, const float *logits, Error *error) {
    return describe_prompt_token(generation, ++generation->scored_count, logits, error);
}

bool generation_start(Generation *generation, Error *error) {
    const Request *request = generation->request;
    if (generation->sampler)
        return true;
    int64_t seed = (int64_t)((uint64_t)request->seed + generation->index);
    // The sampler comes last, since having one means having started.
    if (!buffer_append_text(&generation->tokens, buffer_text(&request->prompt)) ||
        !(generation->sampler = sampler_open(&request->sampling, seed, request->language.vocabulary_size, error)))
        return fail_memory(error);
    generation->stream.stops = BUFFER_ITEMS(&request->stops, Text);
    generation->stream.stop_count = BUFFER_COUNT(&request->stops, Text);
    uint64_t identity = XXH3_64bits_withSeed(request->prompt.data, request->prompt.length, (uint64_t)seed);
    generation->parser = reply_parser(&request->plan, identity, add_event, generation);
    prime_sampler(generation);
    return !request->prompt_logprobs || describe_prompt_token(generation, 0, NULL, error);
}

void generation_close(Generation *generation) {
    buffer_free(&generation->tokens);
    buffer_free(&generation->events);
    buffer_free(&generation->shown);
    buffer_free(&generation->held_logprobs);
    sampler_close(generation->sampler);
    generation->sampler = NULL;
    constraint_free(&generation->constraint);
    text_stream_free(&generation->stream);
    reply_parser_free(&generation->parser);
}

// Events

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
    generation->events.failed |= !reply_parser_push(&generation->parser, buffer_text(&generation->shown));
    buffer_truncate(&generation->shown, 0);
}

// The parser sees the control tokens that mark thinking and calls. No stop string reaches across one.
static bool pass_marker(Generation *generation, Text marker) {
    return !marker.length || (text_stream_finish(&generation->stream, &generation->shown) &&
                              (generation->stream.stopped_by || buffer_append_text(&generation->shown, marker)));
}

static bool speak(Generation *generation, const float *logits, int32_t token) {
    const Tokenizer *tokenizer = generation->request->language.tokenizer;
    bool first = generation->request->begins_text && !generation->has_spoken;
    if (generation->request->logprobs)
        hold_logprobs(generation, logits, token, first);
    if (tokenizer_is_control(tokenizer, token))
        return pass_marker(generation, reply_plan_control(&generation->request->plan, token));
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
    generation->events.failed |= json.failed;
    add_event(generation, INLAY_EVENT_FINISH, 0, buffer_text(&json));
    buffer_free(&json);
}

void generation_end(Generation *generation, Finish finish) {
    if (generation->finish)
        return;
    if (generation->sampler) // What the parser holds back has been said too.
        generation->events.failed |= !reply_parser_finish(&generation->parser, false);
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

// `ends_turn` says that the model or its grammar has ended the reply, and `stop` is the string that did, or NULL.
static void conclude(Generation *generation, bool ends_turn, const Text *stop) {
    generation->events.failed |= !text_stream_finish(&generation->stream, &generation->shown);
    show(generation);
    generation->events.failed |= !reply_parser_finish(&generation->parser, ends_turn);
    stop = generation->stream.stopped_by ? generation->stream.stopped_by : stop;
    Finish finish = generation->parser.call_count ? FINISH_TOOL_CALLS : FINISH_STOP;
    end(generation, ends_turn || stop ? finish : FINISH_LENGTH, stop);
}

// Thinking that has had its share of tokens is closed for the model, between two characters.
static bool choose(Generation *generation, const float *logits, int32_t *token, Error *error) {
    const Request *request = generation->request;
    int closing_count = (int)BUFFER_COUNT(&request->closing, int32_t);
    if (!generation->closing_left && generation->parser.state == PARSE_THINKING &&
        generation->reasoning_count >= request->max_reasoning_tokens && !generation->stream.character_length)
        generation->closing_left = closing_count;
    if (!generation->closing_left)
        return constraint_choose(&generation->constraint, request, &generation->parser, generation->sampler, logits,
                                 token, error);
    *token = BUFFER_ITEMS(&request->closing, int32_t)[closing_count - generation->closing_left--];
    return constraint_impose(&generation->constraint, *token, error);
}

bool generation_advance(Generation *generation, const float *logits, Error *error) {
    const Request *request = generation->request;
    if (!generation_room(generation)) { // The prompt alone was wanted, for its scores or for the cache.
        conclude(generation, false, NULL);
        return !generation->events.failed || fail_memory(error);
    }
    int32_t token;
    if (!choose(generation, logits, &token, error))
        return false;
    sampler_observe(generation->sampler, token, true);
    const Text *stop = stop_that_names(generation, token);
    bool ends = stop || (!request->ignore_eos && language_ends_turn(&request->language, token));
    if (!buffer_append(&generation->tokens, &token, sizeof token) || (!ends && !speak(generation, logits, token)))
        return fail_memory(error);
    // Those who score a prompt drop the last entry as the reply's, so an end token must have one too.
    if (ends && request->prompt_logprobs)
        hold_logprobs(generation, logits, token, false);
    generation->chosen_count++;
    bool was_thinking = generation->parser.state == PARSE_THINKING;
    show(generation);
    generation->reasoning_count += was_thinking || generation->parser.state == PARSE_THINKING;
    ends |= constraint_is_complete(&generation->constraint) || generation->parser.state == PARSE_DONE;
    if (ends || generation->stream.stopped_by || !generation_room(generation))
        conclude(generation, ends && !generation->stream.stopped_by, stop);
    return !generation->events.failed || fail_memory(error);
}
