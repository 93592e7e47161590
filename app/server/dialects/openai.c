// OpenAI's chat completions, which are the library's own request, and its older completions.
#include <stdlib.h>

#include "private/json_checked.h"
#include "server/answer.h"
#include "server/models.h"
#include "server/routes.h"

#define IDLE_KEYS                                                                                                      \
    "user metadata store service_tier safety_identifier prompt_cache_key prompt_cache_retention prompt_cache_options " \
    "prediction cache_prompt timings_per_token"

// What both share

static bool is_chat(const Answer *answer) {
    return any_at(answer->exchange->body, "messages") != NULL;
}

static void open_object(Answer *answer) {
    bool streams = answer->exchange->streams;
    const char *object = !is_chat(answer) ? "text_completion" : streams ? "chat.completion.chunk" : "chat.completion";
    emit(answer->out, "%r{'id':'%r-%r','object':%s,'created':%l,'model':%s,'choices':[", streams ? "data: " : "",
         is_chat(answer) ? "chatcmpl" : "cmpl", answer->id, object, answer->created, answer->exchange->model_name);
}

static void close_with_usage(Answer *answer) {
    const Usage *usage = &answer->usage;
    emit(answer->out,
         "],'usage':{'prompt_tokens':%l,'completion_tokens':%l,'total_tokens':%l,"
         "'prompt_tokens_details':{'cached_tokens':%l},'completion_tokens_details':{'reasoning_tokens':%l}},"
         "'timings':{'prompt_ms':%f,'predicted_ms':%f}}",
         usage->prompt, usage->completion, usage->prompt + usage->completion, usage->cached, usage->reasoning,
         1e-6 * (double)usage->prompt_nanoseconds, 1e-6 * (double)usage->generate_nanoseconds);
}

static bool includes_usage(Exchange *exchange) {
    return flag_at(exchange, optional_at(exchange, exchange->body, "stream_options", json_type_object), "include_usage",
                   false);
}

static void close_chunk(Answer *answer) {
    emit(answer->out, includes_usage(answer->exchange) ? "],'usage':null}\n\n" : "]}\n\n");
}

static void end_stream(Answer *answer) {
    if (includes_usage(answer->exchange)) {
        open_object(answer);
        close_with_usage(answer);
        emit(answer->out, "\n\n");
    }
    emit(answer->out, "data: [DONE]\n\n");
}

static void fail_stream(Answer *answer) {
    emit(answer->out, "data: ");
    emit_failure(answer->exchange);
    emit(answer->out, "\n\n");
}

// Chat

static void close_chat_choice(Answer *answer, Choice *choice) {
    bool was_asked = !answer->exchange->streams && json_object_get_boolean(any_at(answer->exchange->body, "logprobs"));
    if (choice->logprobs.length || was_asked)
        emit(answer->out, ",'logprobs':{'content':[%r],'refusal':null}", writer_text(&choice->logprobs));
    else
        emit(answer->out, ",'logprobs':null");
    writer_clear(&choice->logprobs);
    emit(answer->out, ",'finish_reason':%s}", finish_reason(choice));
}

static void emit_delta(Answer *answer, Choice *choice, const char *pattern, ...) {
    open_object(answer);
    emit(answer->out, "{'index':%d,'delta':", choice->index);
    va_list arguments;
    va_start(arguments, pattern);
    emit_list(answer->out, pattern, arguments);
    va_end(arguments);
    close_chat_choice(answer, choice);
    close_chunk(answer);
}

static void begin_chat(Answer *answer) {
    for (int i = 0; i < answer->choice_count; i++)
        emit_delta(answer, &answer->choices[i], "{'role':'assistant','content':''}");
}

static void open_chat_block(Answer *answer, Choice *choice, const Block *block) {
    if (block->call)
        emit_delta(answer, choice,
                   "{'tool_calls':[{'index':%d,'id':%j,'type':'function','function':{'name':%j,'arguments':''}}]}",
                   block->call_index, any_at(block->call, "id"), any_at(block->call, "name"));
}

static void stream_chat_piece(Answer *answer, Choice *choice, const Block *block, const char *text, size_t length) {
    if (block->call)
        emit_delta(answer, choice, "{'tool_calls':[{'index':%d,'function':{'arguments':%S}}]}", block->call_index, text,
                   length);
    else
        emit_delta(answer, choice, "{%s:%S}", block->kind == INLAY_EVENT_CONTENT ? "content" : "reasoning_content",
                   text, length);
}

static void finish_chat(Answer *answer, Choice *choice) {
    emit_delta(answer, choice, "{}");
}

static void emit_message(Writer *out, const Choice *choice) {
    bool calls = has_block(choice, INLAY_EVENT_TOOL_CALL);
    emit(out, "{'role':'assistant','content':");
    if (calls && !has_block(choice, INLAY_EVENT_CONTENT))
        emit(out, "null");
    else
        emit_joined(out, choice, INLAY_EVENT_CONTENT);
    if (has_block(choice, INLAY_EVENT_REASONING)) {
        emit(out, ",'reasoning_content':");
        emit_joined(out, choice, INLAY_EVENT_REASONING);
    }
    emit(out, calls ? ",'tool_calls':[" : "");
    each_block (block, choice) {
        if (block->call)
            emit(out, ",{'id':%j,'type':'function','function':{'name':%j,'arguments':%S}}", any_at(block->call, "id"),
                 any_at(block->call, "name"), block->text.data, block->text.length);
    }
    emit(out, calls ? "]}" : "}");
}

static void write_chat(Answer *answer) {
    open_object(answer);
    for (int i = 0; i < answer->choice_count; i++) {
        emit(answer->out, ",{'index':%d,'message':", i);
        emit_message(answer->out, &answer->choices[i]);
        close_chat_choice(answer, &answer->choices[i]);
    }
    close_with_usage(answer);
}

void openai_chat(Exchange *exchange) {
    static const Format format = {.stream_type = "text/event-stream",
                                  .whole = write_chat,
                                  .begin = begin_chat,
                                  .open_block = open_chat_block,
                                  .piece = stream_chat_piece,
                                  .finish = finish_chat,
                                  .end = end_stream,
                                  .keep_alive = emit_comment,
                                  .fail = fail_stream};
    static const Keys keys = {.passed = "repeat_penalty:repetition_penalty",
                              .read = "model stream stream_options keep_alive",
                              .idle = IDLE_KEYS,
                              .neutral = "modalities=[\"text\"] verbosity=\"medium\"",
                              .passes_others = true};
    Writer request = {0};
    required_at(exchange, exchange->body, "messages", json_type_array);
    includes_usage(exchange);
    emit(&request, "{");
    pass_keys(exchange, exchange->body, &keys, &request);
    emit(&request, "}");
    answer_start(exchange, &format, &request, 1);
}

// Completions

// A prompt is a text or a list of token ids, and there may be a list of them.
static bool has_many_prompts(json_object *prompt) {
    json_object *first;
    return next_item(prompt, 0, &first) && (is_string(first) || json_object_is_type(first, json_type_array));
}

static json_object *prompt_at(const Exchange *exchange, int index) {
    json_object *prompt = any_at(exchange->body, "prompt");
    return has_many_prompts(prompt) ? json_object_array_get_idx(prompt, index) : prompt;
}

static size_t character_count(json_object *string) {
    size_t count = 0;
    for (size_t i = 0; i < length_of(string); i++)
        count += (json_object_get_string(string)[i] & 0xC0) != 0x80;
    return count;
}

typedef struct {
    Writer tokens, logprobs, offsets, tops;
} Columns;

static void add_row(Columns *columns, Choice *choice, json_object *token) {
    emit(&columns->tokens, ",%j", any_at(token, "token"));
    emit(&columns->logprobs, ",%j", any_at(token, "logprob"));
    emit(&columns->offsets, ",%l", (int64_t)choice->text_offset);
    choice->text_offset += character_count(any_at(token, "token"));
    if (!any_at(token, "top_logprobs")) { // An echoed prompt's first.
        emit(&columns->tops, ",null");
        return;
    }
    emit(&columns->tops, ",{");
    bool has_own = false; // The token itself is always among them.
    each_item (other, any_at(token, "top_logprobs")) {
        emit(&columns->tops, ",%j:%j", any_at(other, "token"), any_at(other, "logprob"));
        has_own |= json_object_equal(any_at(other, "token"), any_at(token, "token"));
    }
    if (!has_own)
        emit(&columns->tops, ",%j:%j", any_at(token, "token"), any_at(token, "logprob"));
    emit(&columns->tops, "}");
}

static void emit_column(Writer *out, const char *name, Writer *column) {
    emit(out, ",%s:[%r]", name, writer_text(column));
    out->failed |= column->failed;
    writer_free(column);
}

// A token at a time, since parsed JSON takes twenty times the memory of its text.
static void emit_columns(Writer *out, Choice *choice) {
    Columns columns = {0};
    for (size_t at = 0; at < choice->logprobs.length && !out->failed;) {
        ParsedJson token =
            parse_json_checked(choice->logprobs.data + at, choice->logprobs.length - at, JSON_TOKENER_DEFAULT_DEPTH, 0);
        out->failed |= !token.value;
        add_row(&columns, choice, token.value);
        json_object_put(token.value);
        at += token.end + 1;
    }
    emit(out, "{");
    emit_column(out, "tokens", &columns.tokens);
    emit_column(out, "token_logprobs", &columns.logprobs);
    emit_column(out, "text_offset", &columns.offsets);
    emit_column(out, "top_logprobs", &columns.tops);
    emit(out, "}");
}

static void close_text_choice(Answer *answer, Choice *choice) {
    emit(answer->out, ",'index':%d,'finish_reason':%s,'logprobs':", choice->index, finish_reason(choice));
    if (any_at(answer->exchange->body, "logprobs"))
        emit_columns(answer->out, choice);
    else
        emit(answer->out, "null");
    emit(answer->out, "}");
    writer_clear(&choice->logprobs);
}

static void stream_text(Answer *answer, Choice *choice, const Block *block, const char *text, size_t length) {
    (void)block;
    open_object(answer);
    emit(answer->out, "{'text':%S", text, length);
    close_text_choice(answer, choice);
    close_chunk(answer);
}

static json_object *echo_of(Answer *answer, int choice) {
    Exchange *exchange = answer->exchange;
    return flag_at(exchange, exchange->body, "echo", false) ? prompt_at(exchange, choice / answer->n) : NULL;
}

static json_object *text_of_tokens(inlay_model *model, json_object *list) {
    int32_t count = (int32_t)length_of(list), *tokens = malloc(count * sizeof *tokens);
    for (int32_t i = 0; tokens && i < count; i++)
        tokens[i] = json_object_get_int(json_object_array_get_idx(list, i));
    uint64_t length;
    char *bytes = tokens ? inlay_detokenize(model, tokens, count, &length) : NULL;
    json_object *text = bytes ? json_object_new_string_len(bytes, (int)length) : NULL;
    inlay_free(bytes);
    free(tokens);
    return text;
}

// Puts its text in the place of a prompt of token ids.
static bool spell_prompt(Exchange *exchange, int index) {
    json_object *prompts = any_at(exchange->body, "prompt");
    json_object *text = text_of_tokens(exchange->model->handle, prompt_at(exchange, index));
    if (text && (has_many_prompts(prompts) ? json_object_array_put_idx(prompts, index, text)
                                           : json_object_object_add(exchange->body, "prompt", text)) == 0)
        return true;
    json_object_put(text);
    reject(exchange, 400, "the prompt's tokens cannot be echoed: %s", inlay_last_error());
    return false;
}

static bool prepare_echoes(Answer *answer) {
    size_t bytes = 0;
    for (int i = 0; i < answer->choice_count; i++) {
        if (json_object_is_type(echo_of(answer, i), json_type_array) && !spell_prompt(answer->exchange, i / answer->n))
            return false;
        bytes += length_of(echo_of(answer, i));
    }
    return answer_keep(answer, bytes);
}

static void begin_text(Answer *answer) {
    if (!prepare_echoes(answer))
        return;
    emit_comment(answer);
    for (int i = 0; i < answer->choice_count; i++)
        if (echo_of(answer, i))
            stream_text(answer, &answer->choices[i], NULL, json_object_get_string(echo_of(answer, i)),
                        length_of(echo_of(answer, i)));
}

static void finish_text(Answer *answer, Choice *choice) {
    stream_text(answer, choice, NULL, "", 0);
}

static void write_text(Answer *answer) {
    if (!prepare_echoes(answer))
        return;
    open_object(answer);
    for (int i = 0; i < answer->choice_count; i++) {
        json_object *echo = echo_of(answer, i);
        emit(answer->out, ",{'text':'%e", echo ? json_object_get_string(echo) : "", length_of(echo));
        each_block (block, &answer->choices[i])
            emit(answer->out, "%e", writer_text(&block->text), block->text.length);
        emit(answer->out, "'");
        close_text_choice(answer, &answer->choices[i]);
    }
    close_with_usage(answer);
}

static void translate_completion(Exchange *exchange, json_object *prompt, Writer *request) {
    static const Keys keys = {.passed = "repeat_penalty:repetition_penalty",
                              .read = "model stream stream_options keep_alive prompt echo logprobs",
                              .idle = IDLE_KEYS,
                              .neutral = "best_of=1 suffix=\"\"",
                              .passes_others = true};
    json_object *logprobs = optional_at(exchange, exchange->body, "logprobs", json_type_int);
    if (!prompt || any_at(exchange->body, "messages"))
        reject(exchange, 400, "the request needs a \"prompt\"; \"messages\" go to /v1/chat/completions");
    emit(request, "{'prompt':%j", prompt);
    if (logprobs)
        emit(request, ",'logprobs':true,'top_logprobs':%j", logprobs);
    if (flag_at(exchange, exchange->body, "echo", false) && logprobs)
        emit(request, ",'prompt_logprobs':true");
    pass_keys(exchange, exchange->body, &keys, request);
    emit(request, "}");
}

void openai_completions(Exchange *exchange) {
    static const Format format = {.stream_type = "text/event-stream",
                                  .whole = write_text,
                                  .begin = begin_text,
                                  .piece = stream_text,
                                  .finish = finish_text,
                                  .end = end_stream,
                                  .keep_alive = emit_comment,
                                  .fail = fail_stream};
    json_object *prompt = any_at(exchange->body, "prompt");
    size_t count = has_many_prompts(prompt) ? length_of(prompt) : 1;
    if (count > MAX_PROMPTS) {
        reject(exchange, 400, "\"prompt\" holds more than %d prompts", MAX_PROMPTS);
        return;
    }
    includes_usage(exchange);
    Writer requests[MAX_PROMPTS] = {0};
    for (size_t i = 0; i < count && !rejected(exchange); i++)
        translate_completion(exchange, prompt_at(exchange, (int)i), &requests[i]);
    answer_start(exchange, &format, requests, (int)count);
}
