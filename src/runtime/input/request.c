#include "runtime/input/request.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/random.h>

#include "base/sizes.h"
#include "runtime/input/image_prompt.h"
#include "runtime/input/keys.h"
#include "runtime/input/prompt.h"

static const char *const chat_keys[] = {"messages",
                                        "tools",
                                        "chat_template_kwargs",
                                        "add_generation_prompt",
                                        "continue_final_message",
                                        "tool_choice",
                                        "parallel_tool_calls",
                                        "reasoning_effort",
                                        "think",
                                        "max_reasoning_tokens",
                                        NULL};
static const char *const reply_keys[] = {"prompt",
                                         "max_tokens",
                                         "max_completion_tokens",
                                         "stop",
                                         "seed",
                                         "logit_bias",
                                         "ignore_eos",
                                         "n",
                                         "logprobs",
                                         "top_logprobs",
                                         "speculate",
                                         "response_format",
                                         "max_context",
                                         "prompt_logprobs",
                                         NULL};
// These cannot change a result.
static const char *const idle_keys[] = {"model", "user", "metadata", "store", "stream", "stream_options", NULL};

bool language_ends_turn(const Language *language, int32_t token) {
    const Buffer *ends = &language->config->end_tokens;
    for (size_t i = 0; i < BUFFER_COUNT(ends, int32_t); i++)
        if (BUFFER_ITEMS(ends, int32_t)[i] == token)
            return true;
    return tokenizer_ends_generation(language->tokenizer, token);
}

static bool check_keys(json_object *json, Error *error) {
    json_object_object_foreach(json, key, value) {
        bool known = key_among(key, chat_keys) || key_among(key, reply_keys) || key_among(key, idle_keys) ||
                     sampling_has_key(key);
        if (value && !known)
            return fail(error, "the request's \"%.100s\" is not supported", key);
    }
    return true;
}

static bool check_raw_keys(json_object *json, Error *error) {
    for (const char *const *key = chat_keys; json_member(json, "prompt") && *key; key++)
        if (json_member(json, *key))
            return fail(error, "a raw \"prompt\" cannot go with \"%s\"", *key);
    return true;
}

static bool read_stop(Request *request, json_object *string, Error *error) {
    Text stop = json_text(string);
    if (!json_object_is_type(string, json_type_string) || stop.length > MAX_STOP_BYTES)
        return fail(error, "\"stop\" must hold strings of at most %d bytes", MAX_STOP_BYTES);
    if (stop.length == 0) // What a form sends for a field that was left empty.
        return true;
    stop.data = arena_copy(&request->arena, stop);
    return (stop.data && buffer_append(&request->stops, &stop, sizeof stop)) || fail_memory(error);
}

static bool read_stops(Request *request, json_object *json, Error *error) {
    json_object *stops = json_member(json, "stop");
    if (!json_object_is_type(stops, json_type_array))
        return !stops || read_stop(request, stops, error);
    if (json_object_array_length(stops) > MAX_STOPS)
        return fail(error, "\"stop\" holds more than %d strings", MAX_STOPS);
    for (size_t i = 0; i < json_object_array_length(stops); i++)
        if (!read_stop(request, json_object_array_get_idx(stops, i), error))
            return false;
    return true;
}

static bool read_bias(Request *request, json_object *biases, const char *key, int vocabulary_size, Error *error) {
    size_t digits = strspn(key, "0123456789");
    if (digits == 0 || digits > 9 || key[digits])
        return fail(error, "\"%.100s\" is not a token id", key);
    int32_t token = (int32_t)strtol(key, NULL, 10);
    double bias = 0;
    if (!check_token(token, vocabulary_size, error) || !json_get_real(biases, key, &bias, error))
        return false;
    if (!(bias >= -100 && bias <= 100))
        return fail(error, "the bias of token %d must be from -100 to 100", token);
    return buffer_append(&request->biases, &(TokenBias){token, (float)bias}, sizeof(TokenBias)) || fail_memory(error);
}

static bool read_biases(Request *request, json_object *json, int vocabulary_size, Error *error) {
    json_object *biases = NULL;
    if (!json_get_object(json, "logit_bias", &biases, error) || !biases)
        return !failed(error);
    json_object_object_foreach(biases, key, value) {
        if (value && !read_bias(request, biases, key, vocabulary_size, error))
            return fail_in(error, "\"logit_bias\"");
    }
    return true;
}

static bool read_seed(Request *request, json_object *json, Error *error) {
    request->seed = -1;
    if (!json_get_integer(json, "seed", &request->seed, error) || request->seed != -1)
        return !failed(error);
    uint32_t drawn; // Short enough to type again.
    if (getentropy(&drawn, sizeof drawn) != 0)
        return fail(error, "cannot draw a seed: %s", strerror(errno));
    request->seed = drawn;
    return true;
}

static bool read_outputs(Request *request, json_object *json, Error *error) {
    int64_t choices = 1, top = 0;
    if (!json_get_bounded(json, "n", 1, MAX_CHOICES, &choices, error) ||
        !json_get_boolean(json, "logprobs", &request->logprobs, error) ||
        !json_get_boolean(json, "prompt_logprobs", &request->prompt_logprobs, error) ||
        !json_get_bounded(json, "top_logprobs", 0, MAX_TOP_LOGPROBS, &top, error))
        return false;
    if (request->prompt_logprobs && (!request->logprobs || json_member(json, "messages")))
        return fail(error, "\"prompt_logprobs\" needs \"logprobs\": true, and a raw \"prompt\"");
    request->choice_count = (int)choices;
    request->top_logprobs = (int)top;
    return !top || request->logprobs || fail(error, "\"top_logprobs\" needs \"logprobs\": true");
}

static bool read_context(Request *request, json_object *json, Error *error) {
    int most = INT32_MAX;
    bool valid = json_get_count(json, "max_context", &most, error);
    request->language.context = (int)smaller(request->language.context, most);
    return valid;
}

// llama.cpp's clients write -1 for no limit.
static bool read_limit(Request *request, json_object *json, const char *key, Error *error) {
    int64_t most = request->max_tokens;
    bool valid = json_get_bounded(json, key, -1, INT32_MAX, &most, error);
    request->max_tokens = valid && most >= 0 ? (int)most : INT32_MAX;
    return valid;
}

static bool read_settings(Request *request, json_object *json, int vocabulary_size, Error *error) {
    request->max_tokens = request->max_reasoning_tokens = INT32_MAX;
    request->speculates = true;
    return check_keys(json, error) && read_context(request, json, error) &&
           sampling_update(&request->sampling, json, error) && read_limit(request, json, "max_tokens", error) &&
           read_limit(request, json, "max_completion_tokens", error) &&
           json_get_count(json, "max_reasoning_tokens", &request->max_reasoning_tokens, error) &&
           json_get_boolean(json, "ignore_eos", &request->ignore_eos, error) && read_seed(request, json, error) &&
           json_get_boolean(json, "speculate", &request->speculates, error) && read_outputs(request, json, error) &&
           read_stops(request, json, error) && read_biases(request, json, vocabulary_size, error) &&
           reply_plan_read(&request->plan, json, error);
}

static bool read_constraints(Request *request, json_object *json, Error *error) {
    const Language *language = &request->language;
    const ReplyPlan *plan = &request->plan;
    for (int i = 0; i < plan->forbidden_count; i++)
        if (plan->forbidden[i] < language->vocabulary_size)
            buffer_append(&request->biases, &(TokenBias){plan->forbidden[i], -INFINITY}, sizeof(TokenBias));
    if (!reply_grammar_build(&request->grammar, plan, json, language->tokenizer, error))
        return false;
    for (int32_t token = 0; request->grammar.grammar && token < language->vocabulary_size; token++)
        if (language_ends_turn(language, token))
            buffer_append(&request->end_tokens, &token, sizeof token);
    return (!request->biases.failed && !request->end_tokens.failed) || fail_memory(error);
}

bool request_read(Request *request, json_object *json, const Language *language, Error *error) {
    *request = (Request){*language, .sampling = language->config->sampling};
    bool read = read_settings(request, json, language->vocabulary_size, error) && check_raw_keys(json, error) &&
                prompt_read(request, json, language, error) && read_constraints(request, json, error);
    request->max_tokens = (int)smaller(request->max_tokens, request->language.context - request_length(request));
    return read;
}

void request_free(Request *request) {
    buffer_free(&request->biases);
    buffer_free(&request->stops);
    buffer_free(&request->prompt);
    pictures_free(&request->pictures);
    reply_plan_free(&request->plan);
    grammar_close(request->grammar.grammar);
    buffer_free(&request->end_tokens);
    buffer_free(&request->closing);
    arena_free(&request->arena);
    *request = (Request){0};
}

bool request_check(json_object *json, Error *error) {
    Request request = {0};
    bool valid = read_settings(&request, json, INT32_MAX, error);
    request_free(&request);
    return valid;
}

bool request_render(json_object *json, const ChatTemplate *chat, const ChatStyle *style, ChatPrompt *prompt,
                    Error *error) {
    ReplyPlan plan = {0};
    bool valid = check_keys(json, error) && reply_plan_read(&plan, json, error) && check_template(chat, error);
    json_object *shaped = valid ? reply_plan_render(&plan, chat, style, json, prompt, error) : NULL;
    reply_plan_free(&plan);
    json_object_put(shaped);
    return !failed(error);
}
