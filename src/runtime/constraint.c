#include "runtime/constraint.h"

#include "base/sizes.h"

// No template writes more tokens than this after the tag that opens a thought.
enum { OPENING_TOKENS = 8 };

static bool read_format(json_object *format, bool *wants_json, json_object **schema, Error *error) {
    Text type = json_text(json_member(format, "type"));
    json_object *wrapper = NULL;
    *wants_json = !text_is(type, "text");
    if (!*wants_json || text_is(type, "json_object")) {
        *schema = json_member(format, "schema");
        return true;
    }
    if (!text_is(type, "json_schema"))
        return fail(error, "\"type\" must be \"text\", \"json_object\" or \"json_schema\"");
    return json_get_object(format, "json_schema", &wrapper, error) &&
           ((*schema = json_member(wrapper, "schema")) || fail(error, "\"json_schema\" needs a \"schema\""));
}

bool response_format_read(json_object *json, bool *wants_json, json_object **schema, Error *error) {
    json_object *format = NULL;
    *wants_json = false;
    *schema = NULL;
    return json_get_object(json, "response_format", &format, error) &&
           (!format || read_format(format, wants_json, schema, error) || fail_in(error, "\"response_format\""));
}

static bool prompt_opens_thought(const Request *request) {
    Buffer tail = {0};
    for (int i = (int)larger(0, request_length(request) - OPENING_TOKENS); i < request_length(request); i++)
        buffer_append_text(
            &tail, tokenizer_bytes(request->language.tokenizer, BUFFER_ITEMS(&request->prompt, int32_t)[i], false));
    Text text = buffer_text(&tail);
    while (text_ends_with(text, text_of("\n")))
        text.length--;
    bool opens = request->language.chat && text_ends_with(text, text_of("<think>"));
    buffer_free(&tail);
    return opens;
}

static bool find_end_tokens(Request *request, Error *error) {
    for (int32_t token = 0; !request->ignore_eos && token < request->language.vocabulary_size; token++)
        if (language_ends_turn(&request->language, token))
            buffer_append(&request->end_tokens, &token, sizeof token);
    return !request->end_tokens.failed || fail_memory(error);
}

bool constraint_read(Request *request, json_object *json, Error *error) {
    bool wants_json;
    json_object *schema;
    if (!response_format_read(json, &wants_json, &schema, error) || !wants_json)
        return !failed(error);
    Grammar *grammar = request->grammar = grammar_open(request->language.tokenizer, error);
    if (!grammar)
        return false;
    Rule value = schema ? grammar_schema(grammar, schema, (SchemaStyle){0}) : grammar_any_object(grammar);
    Rule root = GRAMMAR_SEQUENCE(grammar, grammar_space(grammar), value);
    if (prompt_opens_thought(request))
        root = GRAMMAR_SEQUENCE(grammar, grammar_until(grammar, text_of("</think>")), root);
    return (grammar_finish(grammar, root, error) || fail_in(error, "\"response_format\"")) &&
           find_end_tokens(request, error);
}
