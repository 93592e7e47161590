// A letter that chooses the format, a request, and a reply. Its events must not depend on how it is cut.
#include "base/sizes.h"
#include "support/support.h"
#include "text/tools/parser.h"
#include "text/tools/reply_grammar.h"
#include "text/unicode.h"

#define TEMPLATE(call, ending)                                                               \
    "{{ tools|tojson }}{% for m in messages %}{{ m.content }}{% for call in m.tool_calls %}" \
    "{% set name, arguments = call.function.name, call.function.arguments %}" call "{% endfor %}{% endfor %}" ending
#define OBJECT(key) "{{ {'name': name, '" key "': arguments}|tojson }}"
#define EACH(text) "{% for key, value in arguments|items %}" text "{% endfor %}"

static const char *const templates[] = {
    TEMPLATE("<tool_call>" OBJECT("arguments") "</tool_call>", "{# <think> #}"),
    TEMPLATE("<tool_call><function={{ name }}>" EACH(
                 "<parameter={{ key }}>{{ value }}</parameter>") "</function></tool_call>",
             "<think>"),
    TEMPLATE(
        "<tool_call>{{ name }}" EACH("<arg_key>{{ key }}</arg_key><arg_value>{{ value }}</arg_value>") "</tool_call>",
        ""),
    TEMPLATE("<|end_header_id|>" OBJECT("parameters"), ""),
    TEMPLATE("[TOOL_CALLS][" OBJECT("arguments") "]", ""),
    TEMPLATE("[TOOL_CALLS]{{ name }}[ARGS]{{ arguments|tojson }}", "{# [THINK] #}"),
    TEMPLATE("<|tool_call>call:{{ name }}{{ '{' }}" EACH("{{ key }}:<|\"|>{{ value }}<|\"|>") "}<tool_call|>",
             "{# <|channel> #}"),
    TEMPLATE("to=functions.{{ name }}<|channel|><|message|>{{ arguments|tojson }}", "<|start|>assistant"),
    TEMPLATE("", ""),
};

typedef struct {
    Tokenizer *tokenizer;
    TokenIndex *index;
    ChatTemplate *chat;
    ChatStyle style;
} Speaker;

// From 'a' on, the formats have control tokens. From 'j' on, their markers are text.
static const Speaker *find_speaker(char letter) {
    static Speaker speakers[2 * COUNT_OF(templates)];
    const size_t number = (uint8_t)(letter - 'a') % COUNT_OF(speakers), format = number % COUNT_OF(templates);
    Speaker *speaker = &speakers[number];
    if (speaker->chat)
        return speaker;
    put_tokenizer("model", templates[format], number == format);
    Source *source = source_open(scratch_path("model"), &(Error){0});
    REQUIRE(source && (speaker->tokenizer = open_tokenizer(source->path)));
    REQUIRE(speaker->index = token_index_open(speaker->tokenizer, tokenizer_size(speaker->tokenizer), &(Error){0}));
    REQUIRE(chat_template_open(&speaker->chat, source, speaker->tokenizer, &(Error){0}) && speaker->chat);
    source_close(source);
    speaker->style = chat_style(speaker->chat);
    REQUIRE(speaker->style.is_native == (format + 1 < COUNT_OF(templates)));
    return speaker;
}

typedef struct {
    Buffer log; // The events' texts, with a mark wherever the kind changes.
    int kind, calls;
} Events;

static void record(void *context, int kind, int call, Text text) {
    Events *events = context;
    REQUIRE(text.length && is_valid_text(text));
    if (kind == INLAY_EVENT_TOOL_CALL)
        REQUIRE(call == events->calls++);
    if (kind > INLAY_EVENT_REASONING)
        REQUIRE(require_json(text) == json_type_object);
    if (kind != events->kind)
        buffer_print(&events->log, "\xFF%d", events->kind = kind);
    buffer_append_text(&events->log, text);
}

static Events parse(const ReplyPlan *plan, Text reply, bool ends_turn, size_t step) {
    Events events = {0};
    ReplyParser parser = reply_parser(plan, 1, record, &events);
    for (size_t start = 0, end; start < reply.length; start = end) {
        for (end = smaller(start + step, reply.length); end < reply.length && is_continuation(reply.data[end]);)
            end++;
        REQUIRE(reply_parser_push(&parser, text_slice(reply, start, end)));
    }
    REQUIRE(reply_parser_finish(&parser, ends_turn));
    reply_parser_free(&parser);
    return events;
}

// Returns the number of calls, and frees the ids.
static int parse_in_pieces(const ReplyPlan *plan, const Tokenizer *tokenizer, Buffer *ids, bool ends_turn) {
    Buffer reply = {0};
    for (size_t i = 0; i < BUFFER_COUNT(ids, int32_t); i++) {
        int32_t id = BUFFER_ITEMS(ids, int32_t)[i];
        buffer_append_text(&reply, tokenizer_is_control(tokenizer, id) ? reply_plan_control(plan, id)
                                                                       : tokenizer_bytes(tokenizer, id, false));
    }
    Events whole = parse(plan, buffer_text(&reply), ends_turn, reply.length);
    for (size_t step = 1; step < reply.length; step = step * 5 + 2) {
        Events cut = parse(plan, buffer_text(&reply), ends_turn, step);
        REQUIRE(text_equal(buffer_text(&cut.log), buffer_text(&whole.log)));
        buffer_free(&cut.log);
    }
    buffer_free(&whole.log);
    buffer_free(&reply);
    buffer_free(ids);
    return whole.calls;
}

static void answer(const Speaker *speaker, const ReplyPlan *plan, json_object *request, Text reply, bool ends_turn) {
    Error error = {0};
    Buffer ids = {0};
    if (succeeded(tokenizer_encode(speaker->tokenizer, reply, (EncodeOptions){0}, &ids, &error), &error))
        parse_in_pieces(plan, speaker->tokenizer, &ids, ends_turn);
    ReplyGrammar built = {0};
    if (succeeded(reply_grammar_build(&built, plan, request, speaker->tokenizer, &error), &error) && built.grammar &&
        walk_grammar(built.grammar, speaker->tokenizer, speaker->index, reply, &ids))
        REQUIRE(parse_in_pieces(plan, speaker->tokenizer, &ids, true) || !plan->must_call);
    grammar_close(built.grammar);
    buffer_free(&ids);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Text input = {(const char *)data, size}, choice = take_line(&input);
    const Speaker *speaker = find_speaker(choice.length ? choice.data[0] : 'a');
    Error error = {0};
    json_object *request = json_parse_object(take_part(&input), &error), *shaped = NULL;
    ReplyPlan plan = {0};
    ChatPrompt prompt = {0};
    if (succeeded(request && reply_plan_read(&plan, request, &error) &&
                      (shaped = reply_plan_render(&plan, speaker->chat, &speaker->style, request, &prompt, &error)) &&
                      reply_plan_bind(&plan, speaker->tokenizer, &error),
                  &error))
        answer(speaker, &plan, request, input, choice.length == 1);
    chat_prompt_free(&prompt);
    reply_plan_free(&plan);
    json_object_put(shaped);
    json_object_put(request);
    return 0;
}
