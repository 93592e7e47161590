// Ollama's chat and generate: a JSON object a line, of which the last has the counts.
#include <time.h>

#include "server/answer.h"
#include "server/dialects/requests.h"
#include "server/models.h"
#include "server/routes.h"

// Up to the key of the text.
static void open_line(Exchange *exchange, bool is_chat) {
    emit(&exchange->out, "{'model':%s,'created_at':%t,%r:", exchange->model_name, time(NULL),
         is_chat ? "\"message\":{\"role\":\"assistant\",\"content\"" : "\"response\"");
}

static bool is_chat(const Answer *answer) {
    return any_at(answer->exchange->body, "messages") != NULL;
}

static void emit_end_of_message(Answer *answer) {
    Writer *logprobs = &answer->choices->logprobs;
    emit(answer->out, is_chat(answer) ? "}" : "");
    if (logprobs->length)
        emit(answer->out, ",'logprobs':[%r]", logprobs->data);
    writer_clear(logprobs);
}

static void close_line(Answer *answer) {
    emit_end_of_message(answer);
    emit(answer->out, ",'done':false}\n");
}

static void close_last_line(Answer *answer) {
    const Usage *usage = &answer->usage;
    emit_end_of_message(answer);
    emit(answer->out,
         ",'done':true,'done_reason':%s,'total_duration':%l,'load_duration':%l,'prompt_eval_count':%l,"
         "'prompt_eval_cached_count':%l,'prompt_eval_duration':%l,'eval_count':%l,'eval_duration':%l}\n",
         same(finish_reason(answer->choices), "length") ? "length" : "stop",
         (int64_t)(1e9 * (seconds_now() - answer->started)), (int64_t)(1e9 * (answer->loaded - answer->started)),
         usage->prompt, usage->cached, usage->prompt_nanoseconds, usage->completion, usage->generate_nanoseconds);
}

static void emit_call(Writer *out, const Block *block) {
    emit(out, ",{'id':%j,'function':{'index':%d,'name':%j,'arguments':", any_at(block->call, "id"), block->call_index,
         any_at(block->call, "name"));
    emit_arguments(out, block);
    emit(out, "}}");
}

static void write_whole(Answer *answer) {
    Writer *out = answer->out;
    open_line(answer->exchange, is_chat(answer));
    emit_joined(out, answer->choices, INLAY_EVENT_CONTENT);
    if (has_block(answer->choices, INLAY_EVENT_REASONING)) {
        emit(out, ",'thinking':");
        emit_joined(out, answer->choices, INLAY_EVENT_REASONING);
    }
    int calls = 0;
    each_block (block, answer->choices) {
        if (block->call) {
            emit(out, calls++ ? "" : ",'tool_calls':[");
            emit_call(out, block);
        }
    }
    emit(out, calls ? "]" : "");
    close_last_line(answer);
}

static void stream_piece(Answer *answer, Choice *choice, const Block *block, const char *text, size_t length) {
    (void)choice;
    if (block->call)
        return;
    open_line(answer->exchange, is_chat(answer));
    emit(answer->out, block->kind == INLAY_EVENT_REASONING ? "'','thinking':%S" : "%S", text, length);
    close_line(answer);
}

static void close_block(Answer *answer, Choice *choice, const Block *block) {
    (void)choice;
    if (!block->call)
        return;
    open_line(answer->exchange, true);
    emit(answer->out, "'','tool_calls':[");
    emit_call(answer->out, block);
    emit(answer->out, "]");
    close_line(answer);
}

static void end(Answer *answer) {
    open_line(answer->exchange, is_chat(answer));
    emit(answer->out, "''");
    close_last_line(answer);
}

// Clients parse every line, so a blank one would not do.
static void keep_alive(Answer *answer) {
    open_line(answer->exchange, is_chat(answer));
    emit(answer->out, "''");
    close_line(answer);
}

static void fail(Answer *answer) {
    emit_failure(answer->exchange);
    emit(answer->out, "\n");
}

static const Format format = {.stream_type = "application/x-ndjson",
                              .whole = write_whole,
                              .piece = stream_piece,
                              .close_block = close_block,
                              .end = end,
                              .keep_alive = keep_alive,
                              .fail = fail};

// A request with nothing to answer is how Ollama's clients load and unload a model.
static void load_or_unload(Exchange *exchange, bool chats) {
    bool unloads = keep_alive_asked(exchange) == 0;
    if (any_at(exchange->body, chats ? "prompt" : "messages"))
        reject(exchange, 400, "\"messages\" go to /api/chat, and a \"prompt\" to /api/generate");
    if (unloads)
        models_dismiss(exchange);
    else
        models_acquire(exchange);
    open_line(exchange, chats);
    emit(&exchange->out, "''%r,'done':true,'done_reason':%s}\n", chats ? "}" : "", unloads ? "unload" : "load");
}

void ollama_chat(Exchange *exchange) {
    if (!length_of(optional_at(exchange, exchange->body, "messages", json_type_array))) {
        load_or_unload(exchange, true);
        return;
    }
    Writer request = {0};
    translate_ollama_chat(exchange, &request);
    answer_start(exchange, &format, &request, 1);
}

void ollama_generate(Exchange *exchange) {
    if (!length_of(optional_at(exchange, exchange->body, "prompt", json_type_string)) &&
        !length_of(any_at(exchange->body, "images"))) {
        load_or_unload(exchange, false);
        return;
    }
    Writer request = {0};
    translate_ollama_generate(exchange, &request);
    answer_start(exchange, &format, &request, 1);
}
