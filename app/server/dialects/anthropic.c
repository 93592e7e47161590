// Anthropic's messages, as responses and as streams.
#include "server/answer.h"
#include "server/dialects/requests.h"
#include "server/modelfile.h"
#include "server/models.h"
#include "server/routes.h"

static void open_event(Answer *answer, const char *type) {
    emit(answer->out, "event: %r\ndata: {'type':%s", type, type);
}

static void emit_usage(Answer *answer) {
    const Usage *usage = &answer->usage;
    emit(answer->out,
         ",'usage':{'input_tokens':%l,'cache_creation_input_tokens':0,'cache_read_input_tokens':%l,'output_tokens':%l}",
         usage->prompt - usage->cached, usage->cached, usage->completion);
}

static bool has_filled_context(const Answer *answer) {
    const Usage *usage = &answer->usage;
    return usage->prompt + usage->completion >= answer->exchange->model->context &&
           usage->completion != integer_at(answer->exchange->body, "max_tokens");
}

static void emit_stop(Answer *answer) {
    const char *reason = finish_reason(answer->choices);
    bool has_own_stops = any_at(answer->exchange->body, "stop_sequences"); // A Modelfile's only end the turn.
    json_object *sequence = has_own_stops ? any_at(answer->choices->finish, "stop_sequence") : NULL;
    if (reason && same(reason, "stop"))
        reason = sequence ? "stop_sequence" : "end_turn";
    else if (reason && same(reason, "length"))
        reason = has_filled_context(answer) ? "model_context_window_exceeded" : "max_tokens";
    else if (reason)
        reason = "tool_use";
    emit(answer->out, ",'stop_reason':%s,'stop_sequence':%j", reason, sequence);
}

static void emit_block(Writer *out, const Block *block) {
    if (block->call) {
        emit(out, "{'type':'tool_use','id':%j,'name':%j,'input':", any_at(block->call, "id"),
             any_at(block->call, "name"));
        emit_arguments(out, block);
        emit(out, "}");
    } else if (block->kind == INLAY_EVENT_REASONING) {
        emit(out, "{'type':'thinking','thinking':%S,'signature':''}", block->text.data, block->text.length);
    } else {
        emit(out, "{'type':'text','text':%S}", block->text.data, block->text.length);
    }
}

static void write_message(Answer *answer) {
    emit(answer->out, "{'id':'msg_%r','type':'message','role':'assistant','model':%s,'content':[", answer->id,
         answer->exchange->model_name);
    each_block (block, answer->choices) {
        emit(answer->out, ",");
        emit_block(answer->out, block);
    }
    emit(answer->out, "]");
    emit_stop(answer);
    emit_usage(answer);
    emit(answer->out, "}");
}

static void begin(Answer *answer) {
    open_event(answer, "message_start");
    emit(answer->out, ",'message':");
    write_message(answer);
    emit(answer->out, "}\n\n");
}

static void open_block(Answer *answer, Choice *choice, const Block *block) {
    (void)choice;
    open_event(answer, "content_block_start");
    emit(answer->out, ",'index':%d,'content_block':", block->index);
    emit_block(answer->out, block);
    emit(answer->out, "}\n\n");
}

static void stream_piece(Answer *answer, Choice *choice, const Block *block, const char *text, size_t length) {
    (void)choice;
    const char *kind = block->kind == INLAY_EVENT_REASONING ? "thinking" : "text";
    open_event(answer, "content_block_delta");
    emit(answer->out, ",'index':%d,'delta':{'type':'%r_delta',%s:%S}}\n\n", block->index,
         block->call ? "input_json" : kind, block->call ? "partial_json" : kind, text, length);
}

static void close_block(Answer *answer, Choice *choice, const Block *block) {
    (void)choice;
    open_event(answer, "content_block_stop");
    emit(answer->out, ",'index':%d}\n\n", block->index);
}

static void end(Answer *answer) {
    open_event(answer, "message_delta");
    emit(answer->out, ",'delta':{");
    emit_stop(answer);
    emit(answer->out, "}");
    emit_usage(answer);
    emit(answer->out, "}\n\n");
    open_event(answer, "message_stop");
    emit(answer->out, "}\n\n");
}

static void ping(Answer *answer) {
    open_event(answer, "ping");
    emit(answer->out, "}\n\n");
}

static void fail(Answer *answer) {
    emit(answer->out, "event: error\ndata: ");
    emit_failure(answer->exchange);
    emit(answer->out, "\n\n");
}

void anthropic_messages(Exchange *exchange) {
    static const Format format = {.stream_type = "text/event-stream",
                                  .whole = write_message,
                                  .begin = begin,
                                  .open_block = open_block,
                                  .piece = stream_piece,
                                  .close_block = close_block,
                                  .end = end,
                                  .keep_alive = ping,
                                  .fail = fail};
    Writer request = {0};
    translate_anthropic(exchange, &request);
    answer_start(exchange, &format, &request, 1);
}

void anthropic_count_tokens(Exchange *exchange) {
    Writer request = {0};
    translate_anthropic(exchange, &request);
    if (request.failed)
        reject_for_memory(exchange);
    if (models_acquire(exchange) && add_modelfile(exchange, &request)) {
        int count = inlay_request_count(exchange->model->handle, request.data);
        if (count < 0)
            reject(exchange, 400, "%s", inlay_last_error());
        emit(&exchange->out, "{'input_tokens':%d}", count);
    }
    writer_free(&request);
}
