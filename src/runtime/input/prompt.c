#include "runtime/input/prompt.h"

#include <inttypes.h>

#include "runtime/input/image_prompt.h"

enum {
    MERGE_MARGIN = 3, // Tokens that may change where two texts meet.
    RAW_TAIL = 12,    // A raw prompt may end in a template's opening of the reply.
};

bool check_token(int64_t token, int vocabulary_size, Error *error) {
    return (token >= 0 && token < vocabulary_size) ||
           fail(error, "token %" PRId64 " is outside the vocabulary of %d", token, vocabulary_size);
}

// If the tokenizer puts BOS before a text, the prompt begins with exactly one, whoever else writes it.
static bool encode_prompt(Buffer *prompt, const Tokenizer *tokenizer, Text text, EncodeOptions options, Error *error) {
    int32_t bos = tokenizer_special(tokenizer, TOKEN_BOS);
    if (!tokenizer_encode(tokenizer, text_of(""), (EncodeOptions){.add_special = true}, prompt, error))
        return false;
    bool wants_bos = prompt->length && BUFFER_ITEMS(prompt, int32_t)[0] == bos;
    buffer_truncate(prompt, wants_bos ? sizeof bos : 0);
    if (!tokenizer_encode(tokenizer, text, options, prompt, error))
        return false;
    int32_t *tokens = BUFFER_ITEMS(prompt, int32_t);
    size_t extra = 0;
    while (wants_bos && extra + 1 < BUFFER_COUNT(prompt, int32_t) && tokens[extra + 1] == bos)
        extra++;
    if (extra) {
        memmove(tokens, tokens + extra, prompt->length - extra * sizeof bos);
        buffer_truncate(prompt, prompt->length - extra * sizeof bos);
    }
    return true;
}

static bool check_tokens(const Buffer *tokens, const Language *language, Error *error) {
    for (size_t i = 0; i < BUFFER_COUNT(tokens, int32_t); i++)
        if (BUFFER_ITEMS(tokens, int32_t)[i] >= 0 &&
            !check_token(BUFFER_ITEMS(tokens, int32_t)[i], language->vocabulary_size, error))
            return fail_in(error, "the tokenizer does not fit the model");
    return true;
}

bool check_template(const ChatTemplate *chat, Error *error) {
    return chat || fail(error, "the model has no chat template, so it can only continue a raw prompt");
}

static int count_tokens(const Tokenizer *tokenizer, Text text, bool plain, Error *error) {
    Buffer tokens = {0};
    Range all = {0, text.length};
    tokenizer_encode(tokenizer, text, (EncodeOptions){.plain = &all, .plain_count = plain && text.length}, &tokens,
                     error);
    int count = (int)BUFFER_COUNT(&tokens, int32_t);
    buffer_free(&tokens);
    return count;
}

// The last text that came from the request. Only white space lies between a message's parts.
static Range last_message(const ChatPrompt *prompt) {
    const Range *ranges = BUFFER_ITEMS(&prompt->plain, Range);
    size_t count = BUFFER_COUNT(&prompt->plain, Range);
    Range last = count ? ranges[count - 1] : (Range){prompt->text.length, prompt->text.length};
    for (; count > 1; count--) {
        size_t end = ranges[count - 2].end;
        if (strspn(prompt->text.data + end, " \n") < last.start - end)
            break;
        last.start = ranges[count - 2].start;
    }
    return last;
}

static bool find_branch_points(Request *request, const ChatPrompt *prompt, const Tokenizer *tokenizer, Error *error) {
    Text text = buffer_text(&prompt->text);
    Range last = last_message(prompt);
    int end = (int)BUFFER_COUNT(&request->prompt, int32_t) -
              count_tokens(tokenizer, text_slice(text, last.end, text.length), false, error);
    int start = end - count_tokens(tokenizer, text_slice(text, last.start, last.end), true, error);
    request->branch_points[0] = start - MERGE_MARGIN;
    request->branch_points[1] = end - MERGE_MARGIN;
    return !failed(error);
}

static bool encode_messages(Request *request, json_object *json, ChatPrompt *prompt, Error *error) {
    const Language *language = &request->language;
    bool has_images = request_has_images(json);
    if (has_images && !image_prompt_frame(language->gallery, prompt, error))
        return false;
    request->begins_text = !json_object_get_boolean(json_member(json, "continue_final_message"));
    EncodeOptions options = {.plain = BUFFER_ITEMS(&prompt->plain, Range),
                             .plain_count = BUFFER_COUNT(&prompt->plain, Range)};
    bool valid = prompt->tools_ignored
                     ? fail(error, "the model's chat template has no place for \"tools\"")
                     : encode_prompt(&request->prompt, language->tokenizer, buffer_text(&prompt->text), options, error);
    valid = valid && (!has_images || image_prompt_place(language->gallery, language->tokenizer, json, language->context,
                                                        &request->prompt, &request->pictures, error));
    valid = valid && (!language->needs_checkpoints || find_branch_points(request, prompt, language->tokenizer, error));
    return valid;
}

static bool encode_closing(Request *request, Error *error) {
    const Language *language = &request->language;
    Text text = reply_plan_closing(&request->plan);
    return request->max_reasoning_tokens == INT32_MAX ||
           (tokenizer_encode(language->tokenizer, text, (EncodeOptions){0}, &request->closing, error) &&
            check_tokens(&request->closing, language, error));
}

static bool read_messages(Request *request, json_object *json, const Language *language, Error *error) {
    if ((request_has_images(json) && !gallery_encoder(language->gallery, error)) ||
        !check_template(language->chat, error))
        return false;
    if (chat_template_is_deaf(language->chat))
        return fail(error, "the model's chat template is broken: it leaves the user's message out of the prompt");
    ChatPrompt prompt = {0};
    json_object *shaped = reply_plan_render(&request->plan, language->chat, language->style, json, &prompt, error);
    bool valid = shaped && encode_messages(request, shaped, &prompt, error) &&
                 reply_plan_bind(&request->plan, language->tokenizer, error) && encode_closing(request, error);
    json_object_put(shaped);
    chat_prompt_free(&prompt);
    return valid;
}

static bool read_raw_prompt(Request *request, json_object *prompt, const Language *language, Error *error) {
    if (json_object_is_type(prompt, json_type_string))
        return encode_prompt(&request->prompt, language->tokenizer, json_text(prompt),
                             (EncodeOptions){.add_special = true}, error);
    bool valid = json_object_is_type(prompt, json_type_array);
    for (size_t i = 0; valid && i < json_object_array_length(prompt); i++) {
        json_object *item = json_object_array_get_idx(prompt, i);
        valid = json_object_is_type(item, json_type_int) &&
                check_token(json_object_get_int64(item), language->vocabulary_size, error);
        buffer_append(&request->prompt, &(int32_t){json_object_get_int(item)}, sizeof(int32_t));
    }
    if (!valid)
        return fail(error, "\"prompt\" must be a string or a list of token ids");
    return !request->prompt.failed || fail_memory(error);
}

bool prompt_read(Request *request, json_object *json, const Language *language, Error *error) {
    json_object *raw = json_member(json, "prompt");
    if (!raw && !json_member(json, "messages"))
        return fail(error, "the request needs \"messages\" or a \"prompt\"");
    if (!(raw ? read_raw_prompt(request, raw, language, error) : read_messages(request, json, language, error)))
        return false;
    if (raw && language->needs_checkpoints)
        request->branch_points[1] = request_length(request) - RAW_TAIL;
    return request->prompt.length ? check_tokens(&request->prompt, language, error)
                                  : fail(error, "the prompt is empty");
}
