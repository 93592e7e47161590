#include "text/chat_template.h"

#include <stdlib.h>

#include "base/mishap.h"
#include "files/blueprint.h"
#include "files/impostor.h"
#include "files/source.h"
#include "text/conversation.h"
#include "text/tokenizer/tokenizer.h"

// A model may have a second template for requests with tools.
typedef enum { VARIANT_DEFAULT, VARIANT_TOOL_USE, VARIANT_COUNT } VariantIndex;

static const struct {
    const char *name, *key, *file;
} places[VARIANT_COUNT] = {
    {"default", "tokenizer.chat_template", "chat_template.jinja"},
    {"tool_use", "tokenizer.chat_template.tool_use", "additional_chat_templates/tool_use.jinja"},
};

typedef struct {
    Jinja *jinja;
    TemplateHabits habits;
    Buffer source;
} Variant;

struct ChatTemplate {
    Variant variants[VARIANT_COUNT];
    json_object *tokens;
};

// RWKV World's format. Files made for llama.cpp hold only its name, and the original folders not even that.
static const char world_name[] = "rwkv-world";
static const char world_template[] = "{% for message in messages %}"
                                     "{% if message.role not in ['system', 'user', 'assistant'] %}"
                                     "{{ raise_exception('RWKV World has no role ' ~ message.role) }}"
                                     "{% endif %}"
                                     "{{ message.role | capitalize }}: {{ message.content | trim }}{{ '\\n\\n' }}"
                                     "{% endfor %}"
                                     "{% if add_generation_prompt %}Assistant:{% endif %}";

// Gemma 3's format. Ollama keeps it outside the GGUF file, in a language of its own.
static const char turn_template[] = "{{ bos_token }}{% for message in messages %}"
                                    "{% if message.role not in ['user', 'assistant'] %}"
                                    "{{ raise_exception('Gemma has no role ' ~ message.role) }}"
                                    "{% endif %}"
                                    "<start_of_turn>{{ 'user\\n' if message.role == 'user' else 'model\\n' }}"
                                    "{% if message.content is string %}{{ message.content | trim }}{% else %}"
                                    "{% for part in message.content %}"
                                    "{{ part.text | trim if part.type == 'text' else '<start_of_image>' }}"
                                    "{% endfor %}{% endif %}"
                                    "{{ '<end_of_turn>\\n' }}{% endfor %}"
                                    "{% if add_generation_prompt %}{{ '<start_of_turn>model\\n' }}{% endif %}";

// For files that hold none. llama.cpp's converter names every model, and leaves only a base model without a template.
static const char *implied_template(const Source *source, const Tokenizer *tokenizer) {
    bool from_ollama = source_is_gguf(source) && !metadata_find(&source->metadata, "general.name");
    if (from_ollama && tokenizer_find(tokenizer, text_of("<start_of_turn>")) >= 0)
        return turn_template;
    return tokenizer_is_world(tokenizer) ? world_name : "";
}

static bool has_template(const ChatTemplate *chat) {
    return chat->variants[VARIANT_DEFAULT].jinja || chat->variants[VARIANT_TOOL_USE].jinja;
}

static bool compile(ChatTemplate *chat, VariantIndex index, Text source, Error *error) {
    Variant *variant = &chat->variants[index];
    if (!source.length || variant->jinja)
        return true;
    if (text_is(source, world_name))
        source = text_of(world_template);
    if (!refuse_impostor(source, error) || !(variant->jinja = jinja_compile(source, error)))
        return false;
    variant->habits = template_habits(variant->jinja, source, chat->tokens, error);
    return !failed(error) && (buffer_append_text(&variant->source, source) || fail_memory(error));
}

static bool read_metadata(ChatTemplate *chat, const Source *source, Error *error) {
    for (VariantIndex index = 0; index < VARIANT_COUNT; index++) {
        Text text = {0};
        if (!metadata_get_text(&source->metadata, places[index].key, &text, error))
            return false;
        if (!compile(chat, index, text, error))
            return fail_in(error, "%s", places[index].key);
    }
    return true;
}

static bool read_file(ChatTemplate *chat, VariantIndex index, const Source *source, Error *error) {
    Arena arena = {0};
    const char *path = NULL;
    Mapping file;
    bool read = source_side_path(source, places[index].file, &arena, &path, error) &&
                (!path || mapping_open(&file, path, error));
    if (read && path) {
        read = (file.size ? compile(chat, index, mapping_text(&file), error) : fail(error, "the file is empty")) ||
               fail_in(error, "%s", places[index].file);
        mapping_close(&file);
    }
    arena_free(&arena);
    return read;
}

// One template, or an array of named ones.
static bool read_field(ChatTemplate *chat, json_object *field, Error *error) {
    if (!field || json_object_is_type(field, json_type_string))
        return compile(chat, VARIANT_DEFAULT, json_text(field), error);
    if (!json_object_is_type(field, json_type_array))
        return fail(error, "must be a string or an array of named templates");
    for (size_t i = 0; i < json_object_array_length(field); i++) {
        json_object *entry = json_object_array_get_idx(field, i);
        for (VariantIndex index = 0; index < VARIANT_COUNT; index++) {
            if (text_is(json_text(json_member(entry, "name")), places[index].name) &&
                !compile(chat, index, json_text(json_member(entry, "template")), error))
                return fail_in(error, "%s", places[index].name);
        }
    }
    return has_template(chat) || !json_object_array_length(field) || fail(error, "no template is named \"default\"");
}

static bool read_config(ChatTemplate *chat, const Source *source, const char *name, Error *error) {
    json_object *config = NULL;
    if (!source_side_json(source, name, &config, error))
        return false;
    bool read =
        read_field(chat, json_member(config, "chat_template"), error) || fail_in(error, "%s: chat_template", name);
    json_object_put(config);
    return read;
}

static bool read_folder(ChatTemplate *chat, const Source *source, Error *error) {
    return read_file(chat, VARIANT_DEFAULT, source, error) && read_file(chat, VARIANT_TOOL_USE, source, error) &&
           (has_template(chat) || read_config(chat, source, "tokenizer_config.json", error)) &&
           (has_template(chat) || read_config(chat, source, "chat_template.json", error));
}

static bool read_tokens(ChatTemplate *chat, const Tokenizer *tokenizer, Error *error) {
    if (!(chat->tokens = json_object_new_object()))
        return fail_memory(error);
    for (TokenRole role = 0; role < TOKEN_ROLE_COUNT; role++) {
        int32_t id = tokenizer_special(tokenizer, role);
        if (id < 0)
            continue;
        Text spelling = tokenizer_spelling(tokenizer, id);
        json_object *string = json_object_new_string_len(spelling.data, (int)spelling.length);
        if (!string || json_object_object_add(chat->tokens, token_role_name(role), string)) {
            json_object_put(string);
            return fail_memory(error);
        }
    }
    return true;
}

bool chat_template_open(ChatTemplate **chat, const Source *source, const Tokenizer *tokenizer, Error *error) {
    if (!(*chat = calloc(1, sizeof **chat)))
        return fail_memory(error);
    bool read = read_tokens(*chat, tokenizer, error) &&
                (source_is_gguf(source) ? read_metadata : read_folder)(*chat, source, error);
    if (read && !has_template(*chat))
        read = compile(*chat, VARIANT_DEFAULT, text_of(implied_template(source, tokenizer)), error);
    if (!read || !has_template(*chat)) {
        chat_template_close(*chat);
        *chat = NULL;
    }
    return read;
}

void chat_template_close(ChatTemplate *chat) {
    if (!chat)
        return;
    for (VariantIndex index = 0; index < VARIANT_COUNT; index++) {
        jinja_free(chat->variants[index].jinja);
        buffer_free(&chat->variants[index].source);
    }
    json_object_put(chat->tokens);
    free(chat);
}

Text chat_template_source(const ChatTemplate *chat) {
    return buffer_text(
        &chat->variants[chat->variants[VARIANT_DEFAULT].jinja ? VARIANT_DEFAULT : VARIANT_TOOL_USE].source);
}

void chat_template_save(const ChatTemplate *chat, Blueprint *out) {
    for (VariantIndex index = 0; index < VARIANT_COUNT; index++) {
        Text source = buffer_text(&chat->variants[index].source);
        if (source.length)
            blueprint_put_text(out, places[index].key, text_is(source, world_template) ? text_of(world_name) : source);
    }
}

bool chat_template_is_deaf(const ChatTemplate *chat) {
    return chat->variants[VARIANT_DEFAULT].habits.lacks_user;
}

static void truncate_prompt(ChatPrompt *prompt, size_t length) {
    buffer_truncate(&prompt->text, length);
    Range *ranges = BUFFER_ITEMS(&prompt->plain, Range);
    size_t count = BUFFER_COUNT(&prompt->plain, Range);
    while (count && ranges[count - 1].start >= length)
        count--;
    if (count && ranges[count - 1].end > length)
        ranges[count - 1].end = length;
    buffer_truncate(&prompt->plain, count * sizeof(Range));
}

// Drops what the template wrote after the final message, so that the model goes on with it.
static bool cut_at_mark(ChatPrompt *prompt, Error *error) {
    Text mark = text_of(CONVERSATION_END_MARK), word = text_slice(mark, 0, mark.length - 1);
    Text text = buffer_text(&prompt->text), before = text;
    while (before.length && !text_ends_with(before, word))
        before.length--;
    if (!before.length)
        return fail(error, "the chat template leaves out the final message, so it cannot be continued");
    size_t end = before.length - word.length;
    bool is_trimmed = !text_starts_with(text_slice(text, end, text.length), mark);
    for (size_t previous = end; is_trimmed && end && point_is_blank(previous_point(text, &previous));)
        end = previous;
    truncate_prompt(prompt, end);
    return true;
}

static bool render(const Jinja *jinja, const Conversation *conversation, ChatPrompt *prompt, Error *error) {
    return jinja_render(jinja, conversation_inputs, conversation, &prompt->text, &prompt->plain, error);
}

// Whether the prompt is as long without the tools. Its text could differ in the time of day alone.
static bool ignores_tools(const Jinja *jinja, Conversation conversation, const ChatPrompt *prompt, Error *error) {
    ChatPrompt without = {0};
    Error refusal = {0};
    conversation.omits_tools = true;
    bool ignores = render(jinja, &conversation, &without, &refusal) && without.text.length == prompt->text.length;
    check_no_mishap(&refusal, error);
    chat_prompt_free(&without);
    return ignores;
}

static bool read_ending(Conversation *conversation, Error *error) {
    if (!json_get_boolean(conversation->request, "continue_final_message", &conversation->marks_end, error))
        return false;
    conversation->adds_generation_prompt = !conversation->marks_end;
    if (!json_get_boolean(conversation->request, "add_generation_prompt", &conversation->adds_generation_prompt, error))
        return false;
    if (conversation->marks_end && conversation->adds_generation_prompt)
        return fail(error, "\"continue_final_message\" and \"add_generation_prompt\" cannot both be true");
    return true;
}

bool chat_template_render(const ChatTemplate *chat, json_object *request, ChatPrompt *prompt, Error *error) {
    chat_prompt_free(prompt);
    json_object *tools = NULL;
    if (!json_get_array(request, "tools", &tools, error))
        return false;
    bool has_tools = tools && json_object_array_length(tools);
    const Variant *variant =
        &chat->variants[has_tools && chat->variants[VARIANT_TOOL_USE].jinja ? VARIANT_TOOL_USE : VARIANT_DEFAULT];
    if (!variant->jinja)
        return fail(error, "the model's only chat template is for requests with tools");
    Conversation conversation = {request, chat->tokens, .habits = variant->habits};
    if (!read_ending(&conversation, error))
        return false;
    if (!render(variant->jinja, &conversation, prompt, error))
        return text_starts_with(text_of(error->message), text_of("line ")) && fail_in(error, "chat template");
    prompt->tools_ignored = has_tools && ignores_tools(variant->jinja, conversation, prompt, error);
    if (failed(error) || (conversation.marks_end && !cut_at_mark(prompt, error))) {
        chat_prompt_free(prompt);
        return false;
    }
    return true;
}

void chat_prompt_free(ChatPrompt *prompt) {
    buffer_free(&prompt->text);
    buffer_free(&prompt->plain);
    *prompt = (ChatPrompt){0};
}
