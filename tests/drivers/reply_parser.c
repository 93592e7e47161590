// Each line of input is {"model", "request", "reply", "ends_turn"}, where "reply" lists texts and, for control tokens,
// their spellings in lists of one. Each line of output has the "format", the "prompt" and the "events" as [kind, call,
// text], with neighbours of one kind joined; or an "error". It fails if any way of cutting the reply changes them.
#include <stdio.h>
#include <stdlib.h>

#include "text/tools/parser.h"

// Longer replies are only cut into characters.
enum { EVERY_CUT_LIMIT = 2000 };

static void record(void *context, int kind, int call, Text text) {
    json_object *events = context,
                *last = json_length(events) ? json_object_array_get_idx(events, json_length(events) - 1) : NULL;
    if (!text.length)
        abort();
    if (!last || kind > INLAY_EVENT_REASONING || json_object_get_int(json_object_array_get_idx(last, 0)) != kind) {
        json_append(events, last = json_object_new_array());
        json_append(last, json_object_new_int(kind));
        json_append(last, json_object_new_int(call));
    }
    json_append(last, json_new_text(text));
}

static void join_pieces(json_object *event) {
    Buffer text = {0};
    for (size_t i = 2; i < json_length(event); i++)
        buffer_append_text(&text, json_text(json_object_array_get_idx(event, i)));
    json_object_array_del_idx(event, 2, json_length(event) - 2);
    json_append(event, json_new_text(buffer_text(&text)));
    buffer_free(&text);
}

// The first piece is `first` bytes long and the others `step`, or as much longer as makes them whole characters.
static json_object *parse(const ReplyPlan *plan, Text reply, bool ends_turn, size_t first, size_t step) {
    json_object *events = json_object_new_array();
    ReplyParser parser = reply_parser(plan, 1, record, events);
    for (size_t start = 0, end = first; start < reply.length; start = end, end += step) {
        end = end < reply.length ? end : reply.length;
        while (end < reply.length && (reply.data[end] & 0xC0) == 0x80)
            end++;
        reply_parser_push(&parser, text_slice(reply, start, end));
    }
    reply_parser_finish(&parser, ends_turn);
    reply_parser_free(&parser);
    for (size_t i = 0; i < json_length(events); i++)
        join_pieces(json_object_array_get_idx(events, i));
    return events;
}

static void parse_every_way(const ReplyPlan *plan, Text reply, bool ends_turn, json_object *answer, Error *error) {
    json_object *whole = parse(plan, reply, ends_turn, reply.length, 1);
    json_put(answer, "events", whole);
    for (size_t cut = 0; cut <= (reply.length <= EVERY_CUT_LIMIT ? reply.length : 0); cut++) {
        json_object *events = parse(plan, reply, ends_turn, cut, cut ? reply.length : 1);
        if (!json_object_equal(whole, events))
            error_set(error, "the cut at %zu gives %s", cut, json_object_to_json_string(events));
        json_object_put(events);
    }
}

static void gather(const ReplyPlan *plan, const Tokenizer *tokenizer, json_object *parts, Buffer *reply) {
    for (size_t i = 0; i < json_length(parts); i++) {
        json_object *part = json_object_array_get_idx(parts, i);
        int32_t token =
            json_length(part) ? tokenizer_find(tokenizer, json_text(json_object_array_get_idx(part, 0))) : -1;
        buffer_append_text(reply, token < 0 ? json_text(part) : reply_plan_control(plan, token));
    }
}

static void answer_with(const ChatTemplate *chat, const Tokenizer *tokenizer, json_object *job, json_object *answer,
                        Error *error) {
    ChatStyle style = chat_style(chat);
    json_object *request = json_member(job, "request"), *shaped = NULL;
    ReplyPlan plan;
    ChatPrompt prompt = {0};
    Buffer reply = {0};
    json_put(answer, "format", json_object_new_string(style.is_native ? style.format->name : "described"));
    if (reply_plan_read(&plan, request, error) &&
        (shaped = reply_plan_render(&plan, chat, &style, request, &prompt, error)) &&
        reply_plan_bind(&plan, tokenizer, error)) {
        json_put(answer, "prompt", json_new_text(buffer_text(&prompt.text)));
        gather(&plan, tokenizer, json_member(job, "reply"), &reply);
        parse_every_way(&plan, buffer_text(&reply), json_object_get_boolean(json_member(job, "ends_turn")), answer,
                        error);
    }
    buffer_free(&reply);
    json_object_put(shaped);
    chat_prompt_free(&prompt);
    reply_plan_free(&plan);
}

static void run(json_object *job, json_object *answer, Error *error) {
    Source *source = source_open(json_text(json_member(job, "model")).data, error);
    Tokenizer *tokenizer = source ? tokenizer_open(source, error) : NULL;
    ChatTemplate *chat = NULL;
    if (tokenizer && chat_template_open(&chat, source, tokenizer, error))
        answer_with(chat, tokenizer, job, answer, error);
    chat_template_close(chat);
    if (tokenizer)
        tokenizer_close(tokenizer);
    if (source)
        source_close(source);
}

int main(void) {
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
        json_object *job = json_tokener_parse(line), *answer = json_object_new_object();
        Error error = {0};
        run(job, answer, &error);
        if (failed(&error))
            json_put(answer, "error", json_object_new_string(error.message));
        puts(json_object_to_json_string(answer));
        json_object_put(answer);
        json_object_put(job);
    }
    free(line);
    return 0;
}
