#include "server/dialects/requests.h"

static const char *type_of(Exchange *exchange, json_object *block) {
    required_at(exchange, block, "type", json_type_string);
    return word_at(exchange, block, "type");
}

// Claude Code starts its system prompt with a line for billing that changes with each request, and would spoil the
// cache.
static bool is_billing_header(json_object *text) {
    static const char start[] = "x-anthropic-billing-header:";
    return text && strncmp(json_object_get_string(text), start, strlen(start)) == 0 &&
           !strchr(json_object_get_string(text), '\n');
}

static void emit_caption(Exchange *exchange, json_object *document, const char *key, Writer *request) {
    json_object *text = optional_at(exchange, document, key, json_type_string);
    if (length_of(text))
        emit(request, ",{'type':'text','text':%j}", text);
}

static void emit_source(Exchange *exchange, json_object *block, Writer *request) {
    json_object *source = required_at(exchange, block, "source", json_type_object);
    bool is_image = same(type_of(exchange, block), "image");
    if (!same(type_of(exchange, source), is_image ? "base64" : "text"))
        reject(exchange, 400,
               "a \"source\" of type \"%.40s\" is not supported: send images as base64, and documents as text",
               type_of(exchange, source));
    json_object *data = required_at(exchange, source, "data", json_type_string);
    const char *media_type = word_at(exchange, source, "media_type");
    emit_caption(exchange, block, "title", request);
    emit_caption(exchange, block, "context", request);
    if (data && is_image)
        emit(request, ",{'type':'image_url','image_url':{'url':'data:%e;base64,%e'}}", media_type, strlen(media_type),
             json_object_get_string(data), length_of(data));
    else
        emit(request, ",{'type':'text','text':%j}", data);
}

// Writes ,"content":... from a string or from blocks, leaving out those whose types are among `others`.
static void emit_content(Exchange *exchange, json_object *content, const char *role, const char *others, bool is_error,
                         Writer *request) {
    if (!json_object_is_type(content, json_type_array)) {
        if (!is_string(content))
            reject(exchange, 400, "a %.20s's \"content\" must be a string or an array of blocks", role);
        else
            emit(request, ",'content':'%r%e'", is_error ? "Error: " : "", json_object_get_string(content),
                 length_of(content));
        return;
    }
    emit(request, is_error ? ",'content':[{'type':'text','text':'Error:'}" : ",'content':[");
    each_item (block, content) {
        const char *type = type_of(exchange, block);
        json_object *text = same(type, "text") ? required_at(exchange, block, "text", json_type_string) : NULL;
        if (text && !(same(role, "system") && is_billing_header(text)))
            emit(request, ",{'type':'text','text':%j}", text);
        else if (among(type, "image document"))
            emit_source(exchange, block, request);
        else if (!text && !among(type, others))
            reject(exchange, 400, "a block of type \"%.40s\" is not supported in a %.20s's content", type, role);
    }
    emit(request, "]");
}

static size_t count_blocks(Exchange *exchange, json_object *content, const char *type) {
    size_t count = 0;
    each_item (block, content)
        count += same(type_of(exchange, block), type);
    return count;
}

static void emit_assistant(Exchange *exchange, json_object *content, Writer *request) {
    emit(request, ",{'role':'assistant'");
    emit_content(exchange, content, "assistant", "thinking redacted_thinking tool_use", false, request);
    if (count_blocks(exchange, content, "thinking")) {
        emit(request, ",'reasoning_content':'");
        each_item (block, content) {
            json_object *thinking = optional_at(exchange, block, "thinking", json_type_string);
            if (thinking)
                emit(request, "%e", json_object_get_string(thinking), length_of(thinking));
        }
        emit(request, "'");
    }
    if (count_blocks(exchange, content, "tool_use")) {
        emit(request, ",'tool_calls':[");
        each_item (block, content) {
            if (same(type_of(exchange, block), "tool_use"))
                emit(request, ",{'id':%j,'type':'function','function':{'name':%j,'arguments':%j}}",
                     required_at(exchange, block, "id", json_type_string),
                     required_at(exchange, block, "name", json_type_string),
                     required_at(exchange, block, "input", json_type_object));
        }
        emit(request, "]");
    }
    emit(request, "}");
}

static void emit_result(Exchange *exchange, json_object *block, Writer *request) {
    emit(request, ",{'role':'tool','tool_call_id':%j", required_at(exchange, block, "tool_use_id", json_type_string));
    bool is_error = flag_at(exchange, block, "is_error", false); // Templates have no place for it but the text.
    if (any_at(block, "content"))
        emit_content(exchange, any_at(block, "content"), "tool_result", "", is_error, request);
    else
        emit(request, ",'content':%s", is_error ? "Error" : "");
    emit(request, "}");
}

// A user's turn carries the results of tools, which become messages of their own before it.
static void emit_turn(Exchange *exchange, const char *role, json_object *content, Writer *request) {
    size_t results = count_blocks(exchange, content, "tool_result");
    each_item (block, content) {
        if (same(type_of(exchange, block), "tool_result"))
            emit_result(exchange, block, request);
    }
    if (results && results == length_of(content))
        return;
    emit(request, ",{'role':%s", role);
    emit_content(exchange, content, role, "tool_result", false, request);
    emit(request, "}");
}

static void emit_messages(Exchange *exchange, Writer *request) {
    json_object *messages = required_at(exchange, exchange->body, "messages", json_type_array);
    json_object *system = any_at(exchange->body, "system");
    if (!length_of(messages))
        reject(exchange, 400, "\"messages\" must hold at least one message");
    emit(request, "'messages':[");
    if (system && !length_of(system) && !is_string(system) && !json_object_is_type(system, json_type_array))
        reject(exchange, 400, "\"system\" must be a string or an array of blocks");
    if (length_of(system))
        emit_turn(exchange, "system", system, request);
    const char *role = "";
    each_item (message, messages) {
        role = word_at(exchange, message, "role");
        if (!among(role, "user assistant system"))
            reject(exchange, 400, "a message's \"role\" must be \"user\", \"assistant\" or \"system\"");
        if (same(role, "assistant"))
            emit_assistant(exchange, any_at(message, "content"), request);
        else
            emit_turn(exchange, role, any_at(message, "content"), request);
    }
    emit(request, same(role, "assistant") ? "],'continue_final_message':true" : "]");
}

// Templates have no place for a tool's examples but its schema.
static json_object *schema_of(Exchange *exchange, json_object *tool) {
    json_object *schema = required_at(exchange, tool, "input_schema", json_type_object);
    json_object *examples = optional_at(exchange, tool, "input_examples", json_type_array);
    if (schema && length_of(examples) && json_object_object_add(schema, "examples", json_object_get(examples)) != 0) {
        json_object_put(examples);
        reject_for_memory(exchange);
    }
    return schema;
}

static void emit_tools(Exchange *exchange, Writer *request) {
    json_object *tools = optional_at(exchange, exchange->body, "tools", json_type_array);
    if (!length_of(tools))
        return;
    emit(request, ",'tools':[");
    each_item (tool, tools) {
        const char *type = word_at(exchange, tool, "type");
        if (*type && !same(type, "custom"))
            reject(exchange, 400, "a tool of type \"%.60s\" is not supported: give it an \"input_schema\"", type);
        emit_function(request, required_at(exchange, tool, "name", json_type_string), any_at(tool, "description"),
                      schema_of(exchange, tool), any_at(tool, "strict"));
    }
    emit(request, "]");
}

static void emit_tool_choice(Exchange *exchange, Writer *request) {
    json_object *choice = optional_at(exchange, exchange->body, "tool_choice", json_type_object);
    if (!choice)
        return;
    const char *type = type_of(exchange, choice);
    if (same(type, "tool"))
        emit(request, ",'tool_choice':{'type':'function','function':{'name':%j}}",
             required_at(exchange, choice, "name", json_type_string));
    else if (among(type, "auto any none"))
        emit(request, ",'tool_choice':%s", same(type, "any") ? "required" : type);
    else
        reject(exchange, 400, "a \"tool_choice\" of type \"%.40s\" is not supported", type);
    if (flag_at(exchange, choice, "disable_parallel_tool_use", false))
        emit(request, ",'parallel_tool_calls':false");
}

static void emit_output_settings(Exchange *exchange, Writer *request) {
    static const Keys keys = {.passed = "effort:reasoning_effort", .read = "format"};
    json_object *thinking = optional_at(exchange, exchange->body, "thinking", json_type_object);
    json_object *config = optional_at(exchange, exchange->body, "output_config", json_type_object);
    json_object *format =
        config && any_at(config, "format") ? any_at(config, "format") : any_at(exchange->body, "output_format");
    if (thinking && !among(type_of(exchange, thinking), "enabled adaptive disabled"))
        reject(exchange, 400, "\"thinking\" must be of type \"enabled\", \"adaptive\" or \"disabled\"");
    if (thinking)
        emit(request, ",'think':%b", !same(type_of(exchange, thinking), "disabled"));
    json_object *budget = optional_at(exchange, thinking, "budget_tokens", json_type_int);
    if (budget && json_object_get_int64(budget) > 0)
        emit(request, ",'max_reasoning_tokens':%d", json_object_get_int(budget));
    else if (budget && !same(type_of(exchange, thinking), "disabled"))
        reject(exchange, 400, "\"budget_tokens\" must be at least 1");
    pass_keys(exchange, config, &keys, request);
    if (format)
        emit_schema(request, required_at(exchange, format, "schema", json_type_object));
}

static void check_context_management(Exchange *exchange) {
    each_item (edit, any_at(optional_at(exchange, exchange->body, "context_management", json_type_object), "edits")) {
        json_object *keep = any_at(edit, "keep");
        keep = is_string(keep) ? keep : any_at(keep, "type");
        if (!is_string(keep) || !same(json_object_get_string(keep), "all"))
            reject(exchange, 400, "\"context_management\" is supported only with edits that keep \"all\"");
    }
}

void translate_anthropic(Exchange *exchange, Writer *request) {
    static const Keys keys = {
        .passed = "max_tokens temperature top_p top_k stop_sequences:stop seed min_p logit_bias presence_penalty "
                  "frequency_penalty repetition_penalty ignore_eos speculate",
        .read = "model stream messages system tools tool_choice thinking output_config output_format "
                "context_management keep_alive",
        .idle = "metadata service_tier cache_control inference_geo speed diagnostics user_profile_id"};
    emit(request, "{");
    emit_messages(exchange, request);
    emit_tools(exchange, request);
    emit_tool_choice(exchange, request);
    emit_output_settings(exchange, request);
    check_context_management(exchange);
    pass_keys(exchange, exchange->body, &keys, request);
    emit(request, "}");
}
