#include "server/answer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>

#include "hub/hexadecimal.h"
#include "private/json_checked.h"
#include "server/modelfile.h"
#include "server/models.h"

enum { MAX_EVENTS_AT_ONCE = 64, MAX_KEPT_BYTES = 256 << 20 };

bool answer_keep(Answer *answer, size_t bytes) {
    if ((answer->kept_bytes += bytes) > MAX_KEPT_BYTES)
        reject(answer->exchange, 400, "the response is larger than %d MiB: ask for fewer tokens, choices or logprobs",
               MAX_KEPT_BYTES >> 20);
    return exchange_hold(answer->exchange, bytes);
}

// Blocks

static int block_count(const Choice *choice) {
    return (int)(choice->blocks.length / sizeof(Block));
}

static Block *block_at(const Choice *choice, int index) {
    return index >= 0 && index < block_count(choice) ? (Block *)choice->blocks.data + index : NULL;
}

Block *next_block(const Choice *choice, const Block *block) {
    return block_at(choice, block ? block->index + 1 : 0);
}

bool has_block(const Choice *choice, int kind) {
    each_block (block, choice) {
        if (block->kind == kind)
            return true;
    }
    return false;
}

const char *finish_reason(const Choice *choice) {
    return json_object_get_string(any_at(choice->finish, "finish_reason"));
}

void emit_joined(Writer *out, const Choice *choice, int kind) {
    emit(out, "'");
    each_block (block, choice) {
        if (block->kind == kind)
            emit(out, "%e", writer_text(&block->text), block->text.length);
    }
    emit(out, "'");
}

// The model's own text keeps every digit, but must fit on a stream's line.
void emit_arguments(Writer *out, const Block *call) {
    size_t start = out->length;
    emit(out, "%r", call->text.length ? call->text.data : "{}");
    for (size_t i = start; i < out->length; i++)
        if (out->data[i] == '\n' || out->data[i] == '\r')
            out->data[i] = ' ';
}

void emit_comment(Answer *answer) {
    emit(answer->out, ": keep-alive\n\n");
}

// Events

#define STREAM(answer, hook, ...) \
    ((answer)->exchange->streams && (answer)->format->hook ? (answer)->format->hook(__VA_ARGS__) : (void)0)

static json_object *event_json(Answer *answer, const inlay_event *event) {
    json_object *value = parse_own_json(event->text);
    if (!value)
        reject_for_memory(answer->exchange);
    return value;
}

static void close_block(Answer *answer, Choice *choice) {
    if (block_count(choice))
        STREAM(answer, close_block, answer, choice, block_at(choice, block_count(choice) - 1));
}

static Block *open_block(Answer *answer, Choice *choice, const inlay_event *event) {
    close_block(answer, choice);
    Block *block = writer_extend(&choice->blocks, sizeof *block);
    if (!block)
        return NULL;
    *block = (Block){.kind = event->kind, .index = block_count(choice) - 1, .call_index = event->call};
    if (event->kind == INLAY_EVENT_TOOL_CALL)
        block->call = event_json(answer, event);
    STREAM(answer, open_block, answer, choice, block);
    return block;
}

static void take_piece(Answer *answer, Choice *choice, const inlay_event *event) {
    Block *block = block_at(choice, block_count(choice) - 1);
    if (event->kind != INLAY_EVENT_ARGUMENTS && (!block || block->kind != event->kind))
        block = open_block(answer, choice, event);
    if (!block)
        return;
    writer_add(&block->text, event->text, event->length);
    STREAM(answer, piece, answer, choice, block, event->text, event->length);
    if (answer->format->keeps_logprobs_by_block && choice->logprobs.length) {
        emit(&block->logprobs, ",%r", choice->logprobs.data);
        writer_clear(&choice->logprobs);
    }
    choice->blocks.failed |= block->text.failed || block->logprobs.failed;
}

static void take_finish(Answer *answer, Choice *choice, const inlay_event *event) {
    if (!(choice->finish = event_json(answer, event)))
        return;
    if (!among(finish_reason(choice), "stop length tool_calls"))
        return; // The reply's next read says what went wrong.
    close_block(answer, choice);
    STREAM(answer, finish, answer, choice);
}

static void take_summary(Answer *answer, const inlay_event *event) {
    json_object *summary = event_json(answer, event);
    answer->usage.cached += integer_at(summary, "cached_tokens");
    answer->usage.completion += integer_at(summary, "completion_tokens");
    answer->usage.reasoning += integer_at(summary, "reasoning_tokens");
    answer->usage.prompt_nanoseconds += integer_at(summary, "prompt_nanoseconds");
    answer->usage.generate_nanoseconds += integer_at(summary, "generate_nanoseconds");
    json_object_put(summary);
    answer->replies_ended++;
}

static void take_event(Answer *answer, const inlay_event *event) {
    Choice *choice = &answer->choices[answer->replies_ended * answer->n + event->choice];
    bool only_passes =
        event->kind == INLAY_EVENT_LOGPROBS && answer->exchange->streams && !answer->format->keeps_logprobs_by_block;
    if (!only_passes && !answer_keep(answer, event->length))
        return;
    if (event->kind == INLAY_EVENT_END)
        take_summary(answer, event);
    else if (event->kind == INLAY_EVENT_FINISH)
        take_finish(answer, choice, event);
    else if (event->kind == INLAY_EVENT_LOGPROBS)
        emit(&choice->logprobs, ",%r", event->text);
    else if (event->kind == INLAY_EVENT_TOOL_CALL)
        open_block(answer, choice, event);
    else
        take_piece(answer, choice, event);
    if (choice->blocks.failed || choice->logprobs.failed)
        reject_for_memory(answer->exchange);
}

// The job

// Waits for one event, and takes those that are ready with it.
static bool advance(Exchange *exchange) {
    Answer *answer = exchange->state;
    for (int i = 0; i < MAX_EVENTS_AT_ONCE && answer->replies_ended < answer->reply_count && !rejected(exchange); i++) {
        inlay_event event;
        int status = inlay_reply_read(answer->replies[answer->replies_ended], &event, i ? 0 : PATIENCE_MILLISECONDS);
        if (status < 0)
            reject(exchange, 500, "%s", inlay_last_error());
        if (status <= 0)
            break;
        take_event(answer, &event);
    }
    if (answer->replies_ended < answer->reply_count || rejected(exchange))
        return true;
    STREAM(answer, end, answer);
    if (!exchange->streams)
        answer->format->whole(answer);
    return false;
}

static void keep_alive(Exchange *exchange) {
    Answer *answer = exchange->state;
    answer->format->keep_alive(answer);
}

static void fail(Exchange *exchange) {
    Answer *answer = exchange->state;
    answer->format->fail(answer);
}

static void close_answer(Exchange *exchange) {
    Answer *answer = exchange->state;
    for (int i = 0; i < answer->reply_count; i++)
        inlay_reply_close(answer->replies[i]);
    for (int i = 0; i < answer->choice_count; i++) {
        Choice *choice = &answer->choices[i];
        for (Block *block = next_block(choice, NULL); block; block = next_block(choice, block)) {
            writer_free(&block->text);
            writer_free(&block->logprobs);
            json_object_put(block->call);
        }
        writer_free(&choice->blocks);
        writer_free(&choice->logprobs);
        json_object_put(choice->finish);
    }
    free(answer->choices);
    free(answer);
}

// Agents look for these words, or for the code, to know that they should shorten the conversation.
static void reject_as_too_long(Exchange *exchange, int tokens, int64_t most, bool for_memory) {
    if (exchange->dialect == DIALECT_ANTHROPIC)
        reject(exchange, 400, "prompt is too long: %d tokens > %" PRId64 " maximum, the reply included%s", tokens, most,
               for_memory ? ", within the server's --memory" : "");
    else
        reject(exchange, 400, "the prompt has %d tokens, but %s holds %" PRId64 ", the reply included", tokens,
               for_memory ? "the cache that --memory allows" : "the context", most);
    exchange->failure.code = "context_length_exceeded";
}

// True if the request is worth submitting again, since another model has left its memory.
static bool answer_refusal(Exchange *exchange, inlay_refusal refusal) {
    bool exceeds_budget = refusal.kind == INLAY_OUT_OF_MEMORY && refusal.prompt_tokens > refusal.context;
    int64_t most = exceeds_budget ? models_most_tokens(exchange->server->models, exchange->model) : refusal.context;
    if (refusal.kind == INLAY_CONTEXT_EXCEEDED || (exceeds_budget && refusal.prompt_tokens > most))
        reject_as_too_long(exchange, refusal.prompt_tokens, most, exceeds_budget);
    else if (!exceeds_budget)
        reject(exchange, refusal.kind == INLAY_BAD_REQUEST ? 400 : 503, "%s", inlay_last_error());
    else if (!models_unload_idle(exchange->server->models))
        reject(exchange, 503, "there is no room for a prompt of %d tokens while other models are busy",
               refusal.prompt_tokens);
    return !rejected(exchange);
}

static void submit(Answer *answer, Writer *request) {
    Exchange *exchange = answer->exchange;
    if (!add_modelfile(exchange, request))
        return;
    inlay_refusal refusal = {0};
    inlay_reply *reply;
    while (!(reply = inlay_scheduler_submit(exchange->model->scheduler, request->data, &refusal)))
        if (!answer_refusal(exchange, refusal))
            return;
    answer->replies[answer->reply_count++] = reply;
    json_object *summary = library_json(exchange, inlay_reply_summary(reply));
    answer->usage.prompt += integer_at(summary, "prompt_tokens");
    json_object_put(summary);
}

static void draw_id(Answer *answer) {
    uint8_t bytes[ID_BYTES / 2] = {0};
    if (getentropy(bytes, sizeof bytes) != 0)
        reject(answer->exchange, 500, "cannot draw an id: %s", strerror(errno));
    write_hexadecimal(answer->id, bytes, sizeof bytes);
}

static void begin(Answer *answer, Writer *requests, int count) {
    Exchange *exchange = answer->exchange;
    if (!models_acquire(exchange))
        return;
    if (!exchange->model->scheduler)
        reject(exchange, 400, "%s is an embedding or reranking model, and cannot generate text", exchange->model_name);
    answer->loaded = seconds_now();
    draw_id(answer);
    for (int i = 0; i < count && !rejected(exchange); i++)
        submit(answer, &requests[i]);
    if (rejected(exchange))
        return;
    answer->n = any_at(exchange->body, "n") ? (int)integer_at(exchange->body, "n") : 1; // The library has checked it.
    if (!(answer->choices = calloc((size_t)count * answer->n, sizeof *answer->choices))) {
        reject_for_memory(exchange);
        return;
    }
    for (; answer->choice_count < count * answer->n; answer->choice_count++)
        answer->choices[answer->choice_count].index = answer->choice_count;
    STREAM(answer, begin, answer);
}

void answer_start(Exchange *exchange, const Format *format, Writer *requests, int count) {
    static const Job job = {advance, keep_alive, fail, close_answer};
    bool streams = flag_at(exchange, exchange->body, "stream", exchange->dialect == DIALECT_OLLAMA);
    Answer *answer = rejected(exchange) ? NULL : exchange_start(exchange, &job, sizeof *answer);
    if (answer) {
        *answer = (Answer){exchange, &exchange->out, format, .created = time(NULL), .started = seconds_now()};
        exchange->streams = streams;
        exchange->content_type = streams ? format->stream_type : NULL;
        begin(answer, requests, count);
    }
    for (int i = 0; i < count; i++)
        writer_free(&requests[i]);
}
