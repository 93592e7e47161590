#include "server/dialects/requests.h"

// Items

static const char *type_of(Exchange *exchange, json_object *item) {
    return any_at(item, "type") ? word_at(exchange, item, "type") : "message";
}

static void emit_parts(Exchange *exchange, json_object *content, Writer *request) {
    if (is_string(content))
        emit(request, ",{'type':'text','text':%j}", content);
    else if (!json_object_is_type(content, json_type_array))
        reject(exchange, 400, "an item's \"content\" or \"output\" must be a string or an array of parts");
    each_item (part, content) {
        const char *type = word_at(exchange, part, "type");
        if (among(type, "input_text output_text text refusal"))
            emit(request, ",{'type':'text','text':%j}",
                 required_at(exchange, part, same(type, "refusal") ? type : "text", json_type_string));
        else if (same(type, "input_image"))
            emit(request, ",{'type':'image_url','image_url':{'url':%j}}",
                 required_at(exchange, part, "image_url", json_type_string));
        else
            reject(exchange, 400, "a part of type \"%.40s\" is not supported", type);
    }
}

static void emit_content(Exchange *exchange, json_object *content, Writer *request) {
    if (is_string(content)) {
        emit(request, ",'content':%j}", content);
        return;
    }
    emit(request, ",'content':[");
    emit_parts(exchange, content, request);
    emit(request, "]}");
}

// An assistant's turn is spread over items, and becomes one message.
typedef struct {
    Writer parts, reasoning, calls; // The lists lack their brackets, and the string its quotes.
} Turn;

static void flush_turn(Turn *turn, Writer *request) {
    if (turn->parts.length || turn->reasoning.length || turn->calls.length) {
        emit(request, ",{'role':'assistant','content':[%r]", writer_text(&turn->parts));
        if (turn->reasoning.length)
            emit(request, ",'reasoning_content':'%r'", turn->reasoning.data);
        if (turn->calls.length)
            emit(request, ",'tool_calls':[%r]", turn->calls.data);
        emit(request, "}");
    }
    request->failed |= turn->parts.failed || turn->reasoning.failed || turn->calls.failed;
    writer_free(&turn->parts);
    writer_free(&turn->reasoning);
    writer_free(&turn->calls);
}

static void add_reasoning(Exchange *exchange, json_object *item, Turn *turn) {
    each_item (part, any_at(item, length_of(any_at(item, "content")) ? "content" : "summary")) {
        json_object *text = required_at(exchange, part, "text", json_type_string);
        if (text)
            emit(&turn->reasoning, "%e", json_object_get_string(text), length_of(text));
    }
}

static void add_call(Exchange *exchange, json_object *item, Turn *turn) {
    bool is_custom = same(type_of(exchange, item), "custom_tool_call");
    emit(&turn->calls, ",{'id':%j,'type':'function','function':{'name':%j,'arguments':",
         required_at(exchange, item, "call_id", json_type_string),
         required_at(exchange, item, "name", json_type_string));
    emit(&turn->calls, is_custom ? "{'input':%j}}}" : "%j}}",
         required_at(exchange, item, is_custom ? "input" : "arguments", json_type_string));
}

static void add_item(Exchange *exchange, json_object *item, Turn *turn, Writer *request) {
    const char *type = type_of(exchange, item), *role = word_at(exchange, item, "role");
    if (same(type, "reasoning")) {
        add_reasoning(exchange, item, turn);
    } else if (among(type, "function_call custom_tool_call")) {
        add_call(exchange, item, turn);
    } else if (same(type, "message") && same(role, "assistant")) {
        emit_parts(exchange, any_at(item, "content"), &turn->parts);
    } else if (same(type, "message")) {
        flush_turn(turn, request);
        emit(request, ",{'role':%j", required_at(exchange, item, "role", json_type_string));
        emit_content(exchange, any_at(item, "content"), request);
    } else if (among(type, "function_call_output custom_tool_call_output")) {
        flush_turn(turn, request);
        emit(request, ",{'role':'tool','tool_call_id':%j", required_at(exchange, item, "call_id", json_type_string));
        emit_content(exchange, any_at(item, "output"), request);
    } else {
        reject(exchange, 400, "an item of type \"%.40s\" is not supported", type);
    }
}

static void emit_messages(Exchange *exchange, Writer *request) {
    json_object *instructions = optional_at(exchange, exchange->body, "instructions", json_type_string);
    json_object *input = any_at(exchange->body, "input");
    emit(request, "'messages':[");
    if (length_of(instructions))
        emit(request, "{'role':'system','content':%j}", instructions);
    if (is_string(input))
        emit(request, ",{'role':'user','content':%j}", input);
    else if (!length_of(input))
        reject(exchange, 400, "\"input\" must be a string or an array of at least one item");
    Turn turn = {0};
    each_item (item, input)
        add_item(exchange, item, &turn, request);
    flush_turn(&turn, request);
    emit(request, "]");
}

// Tools. Those that OpenAI's own servers would run are not offered to the model, since Codex always sends some.

static bool is_offered(Exchange *exchange, json_object *tool) {
    return among(word_at(exchange, tool, "type"), "function custom");
}

OfferedTool find_offered_tool(Exchange *exchange, const char *name) {
    each_item (tool, any_at(exchange->body, "tools")) {
        if (is_offered(exchange, tool) && same(word_at(exchange, tool, "name"), name))
            return (OfferedTool){tool, NULL};
        each_item (inner, any_at(tool, "tools")) {
            if (is_offered(exchange, inner) && same(word_at(exchange, inner, "name"), name))
                return (OfferedTool){inner, tool};
        }
    }
    return (OfferedTool){0};
}

// A custom tool takes free text, which becomes a function's one argument.
static void emit_tool(Exchange *exchange, json_object *tool, Writer *tools) {
    if (!required_at(exchange, tool, "type", json_type_string) || !is_offered(exchange, tool))
        return;
    json_object *name = required_at(exchange, tool, "name", json_type_string);
    if (same(word_at(exchange, tool, "type"), "function")) {
        emit_function(tools, name, any_at(tool, "description"), any_at(tool, "parameters"), any_at(tool, "strict"));
        return;
    }
    emit(tools, ",{'type':'function','function':{'name':%j", name);
    emit_present(tools, "description", any_at(tool, "description"));
    emit(tools, ",'parameters':{'type':'object','required':['input'],'properties':{'input':{'type':'string'");
    emit_present(tools, "description", any_at(any_at(tool, "format"), "definition"));
    emit(tools, "}}}}}");
}

static void emit_named_tool(Exchange *exchange, json_object *tool, Writer *request) {
    emit(request, "{'type':'function','function':{'name':%j}}", required_at(exchange, tool, "name", json_type_string));
}

static void emit_tool_choice(Exchange *exchange, Writer *request) {
    json_object *choice = any_at(exchange->body, "tool_choice");
    if (!choice || is_string(choice)) {
        emit_present(request, "tool_choice", choice);
    } else if (is_offered(exchange, choice)) {
        emit(request, ",'tool_choice':");
        emit_named_tool(exchange, choice, request);
    } else if (same(word_at(exchange, choice, "type"), "allowed_tools")) {
        emit(request, ",'tool_choice':{'type':'allowed_tools','allowed_tools':{'mode':%j,'tools':[",
             any_at(choice, "mode"));
        each_item (tool, required_at(exchange, choice, "tools", json_type_array)) {
            if (is_offered(exchange, tool)) {
                emit(request, ",");
                emit_named_tool(exchange, tool, request);
            }
        }
        emit(request, "]}}");
    } else {
        reject(exchange, 400, "a \"tool_choice\" of type \"%.40s\" is not supported",
               word_at(exchange, choice, "type"));
    }
}

static void emit_tools(Exchange *exchange, Writer *request) {
    Writer tools = {0};
    each_item (tool, optional_at(exchange, exchange->body, "tools", json_type_array)) {
        emit_tool(exchange, tool, &tools);
        each_item (inner, any_at(tool, "tools"))
            emit_tool(exchange, inner, &tools);
    }
    if (tools.length)
        emit(request, ",'tools':[%r]", tools.data);
    request->failed |= tools.failed;
    writer_free(&tools);
}

// Settings

static void emit_settings(Exchange *exchange, Writer *request) {
    static const Keys reasoning_keys = {.passed = "effort:reasoning_effort",
                                        .idle = "summary generate_summary",
                                        .neutral = "context=\"auto\" mode=\"standard\""};
    static const Keys text_keys = {.read = "format", .neutral = "verbosity=\"medium\""};
    json_object *body = exchange->body, *text = optional_at(exchange, body, "text", json_type_object);
    json_object *format = optional_at(exchange, text, "format", json_type_object);
    pass_keys(exchange, optional_at(exchange, body, "reasoning", json_type_object), &reasoning_keys, request);
    pass_keys(exchange, text, &text_keys, request);
    if (same(word_at(exchange, format, "type"), "json_schema"))
        emit_schema(request, required_at(exchange, format, "schema", json_type_object));
    else
        emit_present(request, "response_format", format);
    bool wants_logprobs = integer_at(body, "top_logprobs") != 0;
    each_item (included, optional_at(exchange, body, "include", json_type_array))
        wants_logprobs |= is_string(included) && same(json_object_get_string(included), "message.output_text.logprobs");
    if (wants_logprobs) {
        emit(request, ",'logprobs':true");
        emit_present(request, "top_logprobs", any_at(body, "top_logprobs"));
    }
    optional_at(exchange, body, "top_logprobs", json_type_int);
}

void translate_responses(Exchange *exchange, Writer *request) {
    static const Keys keys = {
        .passed = "max_output_tokens:max_tokens temperature top_p parallel_tool_calls top_k min_p seed stop logit_bias "
                  "presence_penalty frequency_penalty repetition_penalty ignore_eos speculate chat_template_kwargs",
        .read = "model stream input instructions tools tool_choice reasoning text include top_logprobs keep_alive",
        .idle = "user metadata client_metadata store stream_options service_tier safety_identifier prompt_cache_key "
                "prompt_cache_retention prompt_cache_options max_tool_calls storage_routing access_programs",
        .neutral = "background=false truncation=\"disabled\""};
    if (any_at(exchange->body, "previous_response_id") || any_at(exchange->body, "conversation"))
        reject(exchange, 400,
               "\"previous_response_id\" and \"conversation\" are not supported, since no response is stored: send the "
               "whole conversation as \"input\"");
    emit(request, "{");
    emit_messages(exchange, request);
    emit_tools(exchange, request);
    emit_tool_choice(exchange, request);
    emit_settings(exchange, request);
    pass_keys(exchange, exchange->body, &keys, request);
    emit(request, "}");
}
