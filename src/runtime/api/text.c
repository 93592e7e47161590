// The tokenizer and the chat template, through the public interface.
#include "base/sizes.h"
#include "runtime/api/handles.h"
#include "runtime/engine/gallery.h"
#include "runtime/input/keys.h"

static bool encode(inlay_model *model, Text text, const char *options_text, Buffer *ids, Error *error) {
    static const char *const keys[] = {"add_special_tokens", "parse_special_tokens", NULL};
    json_object *options = parse_options(options_text, keys, error);
    bool add = true, parse = true;
    bool valid = options && json_get_boolean(options, "add_special_tokens", &add, error) &&
                 json_get_boolean(options, "parse_special_tokens", &parse, error);
    json_object_put(options);
    EncodeOptions chosen = {.add_special = add, .plain = &(Range){0, text.length}, .plain_count = !parse};
    return valid && model_load(model, PART_TOKENIZER, error) &&
           tokenizer_encode(model->tokenizer, text, chosen, ids, error);
}

int32_t *inlay_tokenize(inlay_model *model, const char *text, uint64_t length, const char *options, int32_t *count) {
    Error error = {0};
    Buffer ids = {0};
    if (length > 1 << 30)
        error_set(&error, "the text is larger than 1 GiB");
    else if (check_given(text, "text", &error) && check_given(count, "count", &error))
        encode(model, (Text){text, length}, options, &ids, &error);
    int32_t *result = hand_over(&ids, NULL, &error);
    if (count)
        *count = (int32_t)BUFFER_COUNT(&ids, int32_t);
    return result;
}

static bool decode(inlay_model *model, const int32_t *tokens, int32_t count, Buffer *text, Error *error) {
    if (count < 0)
        return fail(error, "the count of tokens is negative");
    if ((count && !check_given(tokens, "list of tokens", error)) || !model_load(model, PART_TOKENIZER, error))
        return false;
    // A model may have rows that its tokenizer has no text for.
    int size =
        (int)larger(tokenizer_size(model->tokenizer), model->loaded & PART_GRAPH ? model->recorded.vocabulary_size : 0);
    for (int i = 0; i < count; i++) {
        if (tokens[i] < 0 || tokens[i] >= size)
            return fail(error, "token %d is outside the vocabulary of %d", tokens[i], size);
        buffer_append_text(text, tokenizer_bytes(model->tokenizer, tokens[i], i == 0));
    }
    return true;
}

char *inlay_detokenize(inlay_model *model, const int32_t *tokens, int32_t count, uint64_t *length) {
    Error error = {0};
    Buffer text = {0};
    decode(model, tokens, count, &text, &error);
    return hand_over(&text, length, &error);
}

int32_t inlay_model_can_chat(inlay_model *model) {
    Error error = {0};
    return model_load(model, PART_TEMPLATE, &error) ? model->chat != NULL : report_status(&error);
}

static void describe_capability(Buffer *out, const char *name, bool has) {
    buffer_print(out, "\"%s\":%s,", name, has ? "true" : "false");
}

char *inlay_model_capabilities(inlay_model *model) {
    Error error = {0};
    if (!model_load(model, PART_GRAPH | PART_TEMPLATE, &error))
        return report_null(&error);
    ModelTask task = model->recorded.embedder.task;
    bool chats = task == TASK_GENERATE && model->chat;
    Buffer out = {0};
    buffer_print(&out, "{");
    describe_capability(&out, "completion", task == TASK_GENERATE);
    describe_capability(&out, "chat", chats);
    describe_capability(&out, "tools", chats);
    describe_capability(&out, "reasoning", chats && model->style.thinks);
    describe_capability(&out, "images", chats && gallery_encoder_if_any(model->gallery, &error));
    describe_capability(&out, "embedding", task == TASK_EMBED);
    describe_capability(&out, "rerank", task == TASK_RERANK);
    if (chats)
        buffer_print(&out, "\"tool_format\":\"%s\",", model->style.is_native ? model->style.format->name : "described");
    buffer_print(&out, "\"template\":%s", chats ? "" : "null");
    if (chats)
        append_mended_json_string(&out, chat_template_source(model->chat));
    buffer_print(&out, "}");
    return hand_over(&out, NULL, &error);
}

char *inlay_render(inlay_model *model, const char *request, uint64_t *length) {
    Error error = {0};
    ChatPrompt prompt = {0};
    json_object *json = parse_request(request, &error);
    if (json && model_load(model, PART_TEMPLATE, &error))
        request_render(json, model->chat, &model->style, &prompt, &error);
    json_object_put(json);
    Buffer text = prompt.text;
    prompt.text = (Buffer){0};
    chat_prompt_free(&prompt);
    return hand_over(&text, length, &error);
}
