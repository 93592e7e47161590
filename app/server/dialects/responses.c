// OpenAI's Responses API. Each block is an item of the output.
#include "private/json_checked.h"
#include "private/json_pairs.h"
#include "server/answer.h"
#include "server/dialects/requests.h"
#include "server/routes.h"

static OfferedTool tool_of(Answer *answer, const Block *block) {
    return block->call ? find_offered_tool(answer->exchange, word_at(answer->exchange, block->call, "name"))
                       : (OfferedTool){0};
}

static bool is_custom(Answer *answer, const Block *block) {
    return same(word_at(answer->exchange, tool_of(answer, block).tool, "type"), "custom");
}

static bool is_cut_short(const Answer *answer) {
    return answer->choices->finish && same(finish_reason(answer->choices), "length");
}

static void emit_item_id(Answer *answer, const Block *block) {
    const char *prefix = block->call ? "fc" : block->kind == INLAY_EVENT_REASONING ? "rs" : "msg";
    emit(answer->out, "'%r_%r%d'", prefix, answer->id, block->index);
}

static void emit_part(Writer *out, const Block *block) {
    if (block->kind == INLAY_EVENT_REASONING)
        emit(out, "{'type':'reasoning_text','text':%S}", block->text.data, block->text.length);
    else
        emit(out, "{'type':'output_text','text':%S,'annotations':[],'logprobs':[%r]}", block->text.data,
             block->text.length, writer_text(&block->logprobs));
}

static void emit_custom_input(Writer *out, const Block *block) {
    size_t length = block->text.length;
    char *text = spell_pairs_as_utf8(writer_text(&block->text), &length);
    ParsedJson arguments = parse_json_checked(text, text ? length : 0, JSON_TOKENER_DEFAULT_DEPTH, 0);
    json_object *input = any_at(arguments.value, "input");
    out->failed |= !text || arguments.lacks_memory;
    free(text);
    if (is_string(input))
        emit(out, "%j", input);
    else
        emit(out, "%S", block->text.data, block->text.length);
    json_object_put(arguments.value);
}

static void emit_call(Answer *answer, const Block *block) {
    Writer *out = answer->out;
    emit(out, ",'call_id':%j,'name':%j", any_at(block->call, "id"), any_at(block->call, "name"));
    emit_present(out, "namespace", any_at(tool_of(answer, block).space, "name"));
    if (is_custom(answer, block)) {
        emit(out, ",'type':'custom_tool_call','input':");
        emit_custom_input(out, block);
    } else {
        emit(out, ",'type':'function_call','arguments':%S", block->text.data, block->text.length);
    }
}

static void emit_item(Answer *answer, const Block *block, bool is_done) {
    Writer *out = answer->out;
    bool is_whole = !is_cut_short(answer) || next_block(answer->choices, block);
    emit(out, "{'id':");
    emit_item_id(answer, block);
    emit(out, ",'status':%s", !is_done ? "in_progress" : is_whole ? "completed" : "incomplete");
    if (block->call) {
        emit_call(answer, block);
    } else {
        emit(out, block->kind == INLAY_EVENT_REASONING ? ",'type':'reasoning','summary':[],'content':["
                                                       : ",'type':'message','role':'assistant','content':[");
        if (is_done)
            emit_part(out, block);
        emit(out, "]");
    }
    emit(out, "}");
}

static void emit_settings(Answer *answer) {
    static const char *const echoed[] = {"instructions", "max_output_tokens", "temperature", "top_p", "metadata", NULL};
    Exchange *exchange = answer->exchange;
    json_object *choice = any_at(exchange->body, "tool_choice");
    for (const char *const *key = echoed; *key; key++)
        emit(answer->out, ",%s:%j", *key, any_at(exchange->body, *key));
    emit(answer->out, choice ? ",'tool_choice':%j" : ",'tool_choice':'auto'", choice);
    emit(answer->out, ",'store':false,'parallel_tool_calls':%b,'tools':[",
         flag_at(exchange, exchange->body, "parallel_tool_calls", true));
    each_item (tool, any_at(exchange->body, "tools")) {
        if (among(word_at(exchange, tool, "type"), "function custom namespace"))
            emit(answer->out, ",%j", tool);
    }
    emit(answer->out, "]");
}

static const char *status_of(const Answer *answer) {
    if (rejected(answer->exchange))
        return "failed";
    return !answer->replies_ended ? "in_progress" : is_cut_short(answer) ? "incomplete" : "completed";
}

static void write_response(Answer *answer) {
    Writer *out = answer->out;
    const Usage *usage = &answer->usage;
    emit(out, "{'id':'resp_%r','object':'response','created_at':%l,'model':%s,'status':%s,'output':[", answer->id,
         answer->created, answer->exchange->model_name, status_of(answer));
    each_block (block, answer->choices) {
        emit(out, ",");
        emit_item(answer, block, true);
    }
    emit(out, is_cut_short(answer) ? "],'incomplete_details':{'reason':'max_output_tokens'}"
                                   : "],'incomplete_details':null");
    emit(out, rejected(answer->exchange) ? ",'error':{'code':'server_error','message':%s}" : ",'error':null",
         answer->exchange->failure.message);
    emit_settings(answer);
    if (answer->replies_ended)
        emit(out,
             ",'usage':{'input_tokens':%l,'input_tokens_details':{'cached_tokens':%l,'cache_write_tokens':0},"
             "'output_tokens':%l,'output_tokens_details':{'reasoning_tokens':%l},'total_tokens':%l}",
             usage->prompt, usage->cached, usage->completion, usage->reasoning, usage->prompt + usage->completion);
    emit(out, "}");
}

// Streams

static void open_event(Answer *answer, const char *subject, const char *change) {
    emit(answer->out, "event: response.%r%r\ndata: {'type':'response.%r%r','sequence_number':%d", subject, change,
         subject, change, answer->events++);
}

static void stream_response(Answer *answer, const char *change) {
    open_event(answer, "", change);
    emit(answer->out, ",'response':");
    write_response(answer);
    emit(answer->out, "}\n\n");
}

static void stream_item(Answer *answer, const Block *block, bool is_done) {
    open_event(answer, "output_item", is_done ? ".done" : ".added");
    emit(answer->out, ",'output_index':%d,'item':", block->index);
    emit_item(answer, block, is_done);
    emit(answer->out, "}\n\n");
}

static void open_block_event(Answer *answer, const Block *block, const char *subject, const char *change) {
    open_event(answer, subject, change);
    emit(answer->out, block->call ? ",'output_index':%d,'item_id':" : ",'output_index':%d,'content_index':0,'item_id':",
         block->index);
    emit_item_id(answer, block);
}

static void stream_part(Answer *answer, const Block *block, const char *change) {
    if (block->call)
        return;
    open_block_event(answer, block, "content_part", change);
    emit(answer->out, ",'part':");
    emit_part(answer->out, block);
    emit(answer->out, "}\n\n");
}

static const char *subject_of(const Block *block) {
    return block->call                            ? "function_call_arguments"
           : block->kind == INLAY_EVENT_REASONING ? "reasoning_text"
                                                  : "output_text";
}

static void begin(Answer *answer) {
    stream_response(answer, "created");
    stream_response(answer, "in_progress");
}

static void open_block(Answer *answer, Choice *choice, const Block *block) {
    (void)choice;
    stream_item(answer, block, false);
    stream_part(answer, block, ".added");
}

static void stream_piece(Answer *answer, Choice *choice, const Block *block, const char *text, size_t length) {
    if (is_custom(answer, block))
        return; // Its input is known once the JSON around it is whole.
    open_block_event(answer, block, subject_of(block), ".delta");
    if (block->kind == INLAY_EVENT_CONTENT)
        emit(answer->out, ",'logprobs':[%r]", writer_text(&choice->logprobs));
    emit(answer->out, ",'delta':%S}\n\n", text, length);
}

static void stream_custom_input(Answer *answer, const Block *block, const char *change, const char *key) {
    open_block_event(answer, block, "custom_tool_call_input", change);
    emit(answer->out, ",%s:", key);
    emit_custom_input(answer->out, block);
    emit(answer->out, "}\n\n");
}

static void close_block(Answer *answer, Choice *choice, const Block *block) {
    (void)choice;
    if (is_custom(answer, block)) {
        stream_custom_input(answer, block, ".delta", "delta");
        stream_custom_input(answer, block, ".done", "input");
    } else {
        open_block_event(answer, block, subject_of(block), ".done");
        if (block->kind == INLAY_EVENT_CONTENT)
            emit(answer->out, ",'logprobs':[%r]", writer_text(&block->logprobs));
        emit_present(answer->out, "name", any_at(block->call, "name"));
        emit(answer->out, ",%s:%S}\n\n", block->call ? "arguments" : "text", block->text.data, block->text.length);
    }
    stream_part(answer, block, ".done");
    stream_item(answer, block, true);
}

static void end(Answer *answer) {
    stream_response(answer, status_of(answer));
}

// Codex's timeout counts events, not comments.
static void keep_alive(Answer *answer) {
    if (next_block(answer->choices, NULL))
        emit_comment(answer);
    else
        stream_response(answer, "in_progress");
}

void openai_responses(Exchange *exchange) {
    static const Format format = {.stream_type = "text/event-stream",
                                  .keeps_logprobs_by_block = true,
                                  .whole = write_response,
                                  .begin = begin,
                                  .open_block = open_block,
                                  .piece = stream_piece,
                                  .close_block = close_block,
                                  .end = end,
                                  .keep_alive = keep_alive,
                                  .fail = end};
    Writer request = {0};
    translate_responses(exchange, &request);
    answer_start(exchange, &format, &request, 1);
}
