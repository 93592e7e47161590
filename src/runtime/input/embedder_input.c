#include "runtime/input/embedder_input.h"

#include "files/json_build.h"
#include <utf8proc.h>

#include "base/sizes.h"

static bool refuse_prompt_name(json_object *prompts, Text name, Error *error) {
    Buffer names = {0};
    json_object_iter prompt;
    if (prompts) {
        json_object_object_foreachC(prompts, prompt) {
            buffer_print(&names, "%s%.40s", names.length ? ", " : "", prompt.key);
        }
    }
    error_set(error, "the model has no prompt called \"%.*s\": it has %s", TEXT_ARGUMENTS(name),
              names.length ? names.data : "none");
    buffer_free(&names);
    return false;
}

bool input_choose_prompt(InputFormat *format, json_object *options, Error *error) {
    const Embedder *embedder = format->embedder;
    json_object *prompts = NULL;
    Text name = {0};
    if (json_member(options, "prompt") && json_member(options, "prompt_name"))
        return fail(error, "give a prompt or a prompt's name, not both");
    if (!json_get_object(embedder->settings, "prompts", &prompts, error) ||
        !json_get_text(embedder->settings, "default_prompt_name", &name, error) ||
        !json_get_text(options, "prompt_name", &name, error))
        return false;
    if (name.data && !json_member(prompts, name.data))
        return refuse_prompt_name(prompts, name, error);
    if ((name.data && !json_get_text(prompts, name.data, &format->prompt, error)) ||
        !json_get_text(options, "prompt", &format->prompt, error))
        return false;
    return embedder->pools_prompt || !format->prompt.length ||
           fail(error, "this model leaves a prompt out of its pooling (\"include_prompt\"), which is not supported");
}

// Bytes that are not UTF-8 are left for the tokenizer to refuse.
static void append_cased(const InputFormat *format, Text text, Buffer *out) {
    while (format->embedder->lowercases && text.length) {
        int32_t point;
        uint8_t bytes[4];
        ptrdiff_t size = utf8proc_iterate((const uint8_t *)text.data, (ptrdiff_t)text.length, &point);
        if (size < 0)
            break;
        buffer_append(out, bytes, utf8proc_encode_char(utf8proc_tolower(point), bytes));
        if (point == 0x130) // İ alone becomes two characters.
            buffer_append_text(out, text_of("\xCC\x87"));
        text = text_slice(text, size, text.length);
    }
    if (text.length)
        buffer_append_text(out, text);
}

// Within the tokenizer's own special tokens.
static bool encode_framed(const InputFormat *format, Text text, int limit, Buffer *ids, Buffer *types, Error *error) {
    bool pair = format->embedder->task == TASK_RERANK;
    Buffer first = {0}, second = {0};
    append_cased(format, format->prompt, &first);
    if (pair)
        append_cased(format, format->query, &first);
    append_cased(format, text, pair ? &second : &first);
    Text document = buffer_text(&second);
    bool encoded = first.failed || second.failed
                       ? fail_memory(error)
                       : tokenizer_encode_input(format->tokenizer, buffer_text(&first), pair ? &document : NULL, limit,
                                                ids, types, error);
    buffer_free(&first);
    buffer_free(&second);
    return encoded;
}

static bool add_message(json_object *messages, const char *role, Text content) {
    json_object *message = json_object_new_object();
    return json_append(messages, message) && json_put(message, "role", json_object_new_string(role)) &&
           json_put(message, "content", json_new_text(content));
}

// With the roles that sentence-transformers gives.
static bool render_chat(const InputFormat *format, Text text, ChatPrompt *prompt, Error *error) {
    bool pair = format->embedder->task == TASK_RERANK;
    json_object *request = json_object_new_object(), *messages = request ? json_object_new_array() : NULL;
    bool built =
        json_put(request, "messages", messages) &&
        json_put(request, "add_generation_prompt", json_object_new_boolean(format->embedder->asks_for_reply)) &&
        (!format->prompt.length || add_message(messages, "system", format->prompt)) &&
        (!pair || add_message(messages, "query", format->query)) &&
        add_message(messages, pair ? "document" : "user", text);
    bool rendered = built ? chat_template_render(format->chat, request, prompt, error) : fail_memory(error);
    json_object_put(request);
    return rendered;
}

static void append_plain(ChatPrompt *prompt, Text text) {
    Range range = {prompt->text.length, prompt->text.length + text.length};
    if (text.length && buffer_append_text(&prompt->text, text))
        buffer_append(&prompt->plain, &range, sizeof range);
}

static bool render_pair(const InputFormat *format, Text document, ChatPrompt *prompt, Error *error) {
    const Text query_mark = text_of("{query}"), document_mark = text_of("{document}");
    if (format->prompt.length)
        return fail(error, "this model's template has no place for a prompt");
    for (Text rest = format->embedder->pair_template; rest.length;) {
        bool is_query = text_starts_with(rest, query_mark), is_document = text_starts_with(rest, document_mark);
        if (is_query || is_document)
            append_plain(prompt, is_query ? format->query : document);
        else
            buffer_append(&prompt->text, rest.data, 1);
        rest = text_slice(rest, is_query ? query_mark.length : is_document ? document_mark.length : 1, rest.length);
    }
    return (!prompt->text.failed && !prompt->plain.failed) || fail_memory(error);
}

static bool encode_rendered(const InputFormat *format, Text text, Buffer *ids, Error *error) {
    ChatPrompt prompt = {0};
    bool encoded = (format->embedder->uses_chat ? render_chat : render_pair)(format, text, &prompt, error);
    EncodeOptions options = {false, BUFFER_ITEMS(&prompt.plain, Range), BUFFER_COUNT(&prompt.plain, Range)};
    encoded = encoded && tokenizer_encode(format->tokenizer, buffer_text(&prompt.text), options, ids, error);
    chat_prompt_free(&prompt);
    return encoded;
}

// The result is read at the template's end, so tokens go from before that: from before what the prompt has in common
// with one for another text.
static bool cut_before_ending(const InputFormat *format, Buffer *ids, size_t limit, Error *error) {
    Buffer other = {0};
    int32_t *own = BUFFER_ITEMS(ids, int32_t);
    size_t count = BUFFER_COUNT(ids, int32_t), ending = 0;
    if (encode_rendered(format, text_of("0"), &other, error)) {
        size_t least = BUFFER_COUNT(&other, int32_t);
        if (least > limit)
            error_set(error, "the query and the template leave no room in %zu tokens", limit);
        while (ending < least && least <= limit &&
               own[count - 1 - ending] == BUFFER_ITEMS(&other, int32_t)[least - 1 - ending])
            ending++;
        memmove(own + limit - ending, own + count - ending, ending * sizeof *own);
        buffer_truncate(ids, limit * sizeof *own);
    }
    buffer_free(&other);
    return !failed(error);
}

static bool encode_templated(const InputFormat *format, Text text, int limit, Buffer *ids, Buffer *types,
                             Error *error) {
    Buffer own = {0};
    if (encode_rendered(format, text, &own, error) &&
        (!limit || BUFFER_COUNT(&own, int32_t) <= (size_t)limit || cut_before_ending(format, &own, limit, error))) {
        void *zeros = buffer_extend(types, own.length);
        if (zeros && buffer_append_text(ids, buffer_text(&own)))
            memset(zeros, 0, own.length);
        else
            fail_memory(error);
    }
    buffer_free(&own);
    return !failed(error);
}

bool input_encode(const InputFormat *format, Text text, int limit, Buffer *ids, Buffer *types, Error *error) {
    const Embedder *embedder = format->embedder;
    if (embedder->uses_chat && !format->chat)
        return fail(error, "the model needs its chat template, which is missing");
    if (embedder->uses_chat || embedder->pair_template.length)
        return encode_templated(format, text, limit, ids, types, error);
    if (embedder->is_causal && embedder->task == TASK_RERANK)
        return fail(error, "the model has no template for a query and a document");
    return encode_framed(format, text, limit, ids, types, error);
}
