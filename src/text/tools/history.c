#include "text/tools/history.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "private/json_checked.h"
#include "text/tools/plan.h"

static bool has_role(json_object *message, const char *role) {
    return text_is(json_text(json_member(message, "role")), role);
}

static json_object *calls_of(json_object *message) {
    json_object *calls = json_member(message, "tool_calls");
    return has_role(message, "assistant") && json_length(calls) ? calls : NULL;
}

static bool pass_on(json_object *array, json_object *value) {
    return value ? json_append(array, json_object_get(value)) : json_object_array_add(array, NULL) == 0;
}

static json_object *checked(json_object *made, bool is_whole) {
    if (!is_whole)
        json_object_put(made);
    return is_whole ? made : NULL;
}

bool history_has_calls(json_object *messages) {
    for (size_t i = 0; i < json_length(messages); i++)
        if (calls_of(json_item(messages, i)) || has_role(json_item(messages, i), "tool"))
            return true;
    return false;
}

// A message with calls, and the results after it.
typedef struct {
    json_object *messages, *calls;
    size_t index, result_count;
    json_object *results; // For each call, the message that answers it or null. Then those that answer none.
} Exchange;

// Results may come in any order. Those without a known id answer the open calls in turn.
static bool pair_results(Exchange *exchange) {
    json_object *places = json_object_new_object(), *strays = json_object_new_array();
    size_t count = json_length(exchange->calls);
    bool made = places && strays && (exchange->results = json_object_new_array());
    for (size_t i = count; made && i--;)
        made = json_put(places, json_text(json_member(json_item(exchange->calls, i), "id")).data,
                        json_object_new_int64((int64_t)i));
    for (json_object *result;
         made && has_role(result = json_item(exchange->messages, exchange->index + 1 + exchange->result_count), "tool");
         exchange->result_count++) {
        Text id = json_text(json_member(result, "tool_call_id"));
        json_object *place = id.length ? json_member(places, id.data) : NULL;
        size_t at = (size_t)json_object_get_int64(place);
        made = place && !json_item(exchange->results, at) ? json_put_at(exchange->results, at, json_object_get(result))
                                                          : pass_on(strays, result);
    }
    for (size_t i = 0, at = 0; made && i < json_length(strays); i++) {
        while (json_item(exchange->results, at))
            at++;
        made = json_put_at(exchange->results, at, json_object_get(json_item(strays, i)));
    }
    json_object_put(places);
    json_object_put(strays);
    return made;
}

// The template's own format

// An id that the template would refuse, or a missing one, gives way to one made from the call's place.
static json_object *id_of(const Exchange *exchange, size_t index, const ChatStyle *style) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    json_object *given = json_member(json_item(exchange->calls, index), "id");
    Text id = json_text(given);
    if (style->format->has_short_ids ? id.length == 9 && strspn(id.data, allowed) == 9 : id.length > 0)
        return json_object_get(given);
    char made[10];
    uint64_t hash = XXH3_64bits_withSeed(&index, sizeof index, exchange->index);
    snprintf(made, sizeof made, "%09" PRIx64, hash >> 28);
    return json_object_new_string(made);
}

// A copy with one key set. It takes over `value`.
static json_object *with(json_object *object, const char *key, json_object *value) {
    json_object *copy = json_shallow_copy(object);
    return checked(copy, json_put(copy, key, value));
}

// A message of Harmony's holds either thinking or content beside a call.
static bool merge_thinking(json_object *message) {
    static const char *const keys[] = {"reasoning_content", "thinking", "reasoning"};
    Buffer text = {0};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (!text.length && json_text(json_member(message, keys[i])).length)
            buffer_print(&text, "%s\n\n", json_text(json_member(message, keys[i])).data);
        json_object_object_del(message, keys[i]);
    }
    buffer_append_text(&text, json_text(json_member(message, "content")));
    bool merged = !text.failed && json_put(message, "content", json_new_text(buffer_text(&text)));
    buffer_free(&text);
    return merged;
}

// The calls from `first` to `end` as one message. Only the first such message has the text.
static bool add_calls(json_object *out, const Exchange *exchange, size_t first, size_t end, const ChatStyle *style) {
    json_object *calls = json_object_new_array();
    json_object *message = with(first ? NULL : json_item(exchange->messages, exchange->index), "tool_calls", calls);
    bool made = json_append(out, message) && json_put(message, "role", json_object_new_string("assistant"));
    for (size_t i = first; made && i < end; i++)
        made = json_append(calls, with(json_item(exchange->calls, i), "id", id_of(exchange, i, style)));
    return made && (!style->format->has_recipient || !json_text(json_member(message, "content")).length ||
                    merge_thinking(message));
}

static bool add_result(json_object *out, const Exchange *exchange, size_t index, const ChatStyle *style) {
    json_object *given = json_item(exchange->results, index);
    json_object *name = json_member(function_of(json_item(exchange->calls, index)), "name");
    if (!given)
        return true;
    json_object *result = with(given, "tool_call_id", id_of(exchange, index, style));
    return json_append(out, result) && (!name || json_put(result, "name", json_object_get(name)));
}

static bool add_exchange(json_object *out, const Exchange *exchange, const ChatStyle *style) {
    size_t count = json_length(exchange->calls), step = style->needs_single_calls ? 1 : count;
    bool made = true;
    for (size_t i = 0; made && (i < count || i < json_length(exchange->results)); i++)
        made = (i >= count || i % step || add_calls(out, exchange, i, i + step, style)) &&
               add_result(out, exchange, i, style);
    return made;
}

json_object *history_for_template(json_object *messages, const ChatStyle *style) {
    json_object *out = json_object_new_array();
    bool made = out != NULL;
    for (size_t i = 0; made && i < json_length(messages); i++) {
        Exchange exchange = {messages, calls_of(json_item(messages, i)), .index = i};
        made = exchange.calls ? pair_results(&exchange) && add_exchange(out, &exchange, style)
                              : pass_on(out, json_item(messages, i));
        i += exchange.result_count;
        json_object_put(exchange.results);
    }
    return checked(out, made);
}

// As text

// Gathers several messages into one turn.
typedef struct {
    json_object *out;
    json_object *turn;  // In `out`, and without its content so far. NULL between turns.
    json_object *parts; // What comes before `text`, if the turn holds more than text.
    Buffer text;
    bool failed;
} Writer;

static void write_json(Writer *writer, json_object *value) {
    const char *text = print_json_checked(value, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
    writer->failed |= !text || !buffer_append_text(&writer->text, text_of(text));
}

static void end_text_part(Writer *writer) {
    if (!writer->text.length)
        return;
    json_object *part = with(NULL, "type", json_object_new_string("text"));
    writer->failed |=
        !json_append(writer->parts, part) || !json_put(part, "text", json_new_text(buffer_text(&writer->text)));
    buffer_truncate(&writer->text, 0);
}

static void write_part(Writer *writer, json_object *part) {
    json_object *text = json_object_is_type(part, json_type_string) ? part : json_member(part, "text");
    if (json_object_is_type(text, json_type_string)) {
        buffer_append_text(&writer->text, json_text(text));
        return;
    }
    writer->parts = writer->parts ? writer->parts : json_object_new_array();
    end_text_part(writer);
    writer->failed |= !writer->parts || !pass_on(writer->parts, part);
}

static void begin_line(Writer *writer) {
    buffer_append(&writer->text, "\n", writer->text.length > 0);
}

static void write_content(Writer *writer, json_object *message) {
    json_object *content = json_member(message, "content");
    bool has_parts = json_object_is_type(content, json_type_array);
    for (size_t i = 0; i < (has_parts ? json_length(content) : content != NULL); i++) {
        begin_line(writer);
        write_part(writer, has_parts ? json_item(content, i) : content);
    }
}

static void end_turn(Writer *writer) {
    if (writer->parts)
        end_text_part(writer);
    if (writer->turn || writer->parts)
        writer->failed |= !json_put(writer->turn, "content",
                                    writer->parts ? writer->parts : json_new_text(buffer_text(&writer->text)));
    buffer_truncate(&writer->text, 0);
    writer->turn = writer->parts = NULL;
}

// Goes on with the open turn if it has this role. A new one takes its other fields from `model`, which may be NULL.
static void begin_turn(Writer *writer, const char *role, json_object *model) {
    if (has_role(writer->turn, role))
        return;
    end_turn(writer);
    json_object *turn = with(model, "role", json_object_new_string(role));
    writer->turn = json_append(writer->out, turn) ? turn : NULL;
    writer->failed |= !writer->turn;
    if (writer->turn)
        json_object_object_del(turn, "tool_calls");
}

static void write_tools(Writer *writer, json_object *tools) {
    buffer_print(&writer->text, "%sYou can call these tools:\n<tools>\n", writer->text.length ? "\n\n" : "");
    for (size_t i = 0; i < json_length(tools); i++) {
        write_json(writer, function_of(json_item(tools, i)));
        buffer_print(&writer->text, "\n");
    }
    buffer_print(&writer->text,
                 "</tools>\n\nTo call one, write its name and its arguments like this, once for each call:\n"
                 "<tool_call>\n{\"name\": \"the tool's name\", \"arguments\": {\"a parameter\": \"its value\"}}\n"
                 "</tool_call>\nThen stop. The results will come in <tool_response> tags. "
                 "If you need no tool, just answer.");
}

static void write_call(Writer *writer, json_object *function) {
    json_object *arguments = json_member(function, "arguments");
    Text text = json_text(arguments);
    begin_line(writer);
    buffer_print(&writer->text, "<tool_call>\n{\"name\": ");
    write_json(writer, json_member(function, "name"));
    buffer_print(&writer->text, ", \"arguments\": ");
    if (!arguments || json_object_is_type(arguments, json_type_string))
        buffer_append_text(&writer->text, text.length ? text : text_of("{}"));
    else
        write_json(writer, arguments);
    buffer_print(&writer->text, "}\n</tool_call>");
}

static void write_result(Writer *writer, json_object *result) {
    begin_turn(writer, "user", NULL);
    begin_line(writer);
    buffer_print(&writer->text, "<tool_response>");
    write_content(writer, result);
    buffer_print(&writer->text, "\n</tool_response>");
}

// Gives the number of results that it took along.
static size_t write_exchange(Writer *writer, Exchange exchange) {
    json_object *message = json_item(exchange.messages, exchange.index);
    begin_turn(writer, "assistant", message);
    if (json_text(json_member(message, "content")).length || json_length(json_member(message, "content")))
        write_content(writer, message);
    for (size_t i = 0; i < json_length(exchange.calls); i++)
        write_call(writer, function_of(json_item(exchange.calls, i)));
    writer->failed |= !pair_results(&exchange);
    for (size_t i = 0; i < json_length(exchange.results); i++)
        if (json_item(exchange.results, i))
            write_result(writer, json_item(exchange.results, i));
    json_object_put(exchange.results);
    return exchange.result_count;
}

static size_t write_message(Writer *writer, json_object *messages, size_t index) {
    json_object *message = json_item(messages, index);
    if (calls_of(message) || (has_role(message, "assistant") && calls_of(json_item(messages, index + 1))))
        return write_exchange(writer, (Exchange){messages, calls_of(message), .index = index});
    if (has_role(message, "tool")) {
        write_result(writer, message);
    } else if (has_role(message, "user") && has_role(writer->turn, "user")) {
        write_content(writer, message);
    } else {
        end_turn(writer);
        writer->failed |= !pass_on(writer->out, message);
    }
    return 0;
}

json_object *history_as_text(json_object *messages, json_object *tools) {
    Writer writer = {.out = json_object_new_array()};
    size_t index = 0;
    if (!writer.out)
        return NULL;
    if (tools) {
        begin_turn(&writer, "system", NULL);
        for (; has_role(json_item(messages, index), "system") || has_role(json_item(messages, index), "developer");
             index++)
            write_content(&writer, json_item(messages, index));
        write_tools(&writer, tools);
    }
    for (; index < json_length(messages); index++)
        index += write_message(&writer, messages, index);
    end_turn(&writer);
    bool made = !writer.failed && !writer.text.failed;
    buffer_free(&writer.text);
    return checked(writer.out, made);
}
