// Answers each line of JSON with another: {"text", "plain", "tools_ignored"} or {"error"}.
// A line is {"template", "variables"} for Jinja alone, or {"model", "request"} for a model's chat template.
#include <stdio.h>
#include <stdlib.h>

#include "text/chat_template.h"
#include "text/jinja/jinja.h"
#include "text/tokenizer/tokenizer.h"

static void inputs(Run *run, Dict *variables, const void *context) {
    dict_update(run, variables, value_from_json(run, (json_object *)context, true).dict);
}

static bool render_template(json_object *job, ChatPrompt *prompt, Error *error) {
    Jinja *jinja = jinja_compile(json_text(json_member(job, "template")), error);
    bool rendered =
        jinja && jinja_render(jinja, inputs, json_member(job, "variables"), &prompt->text, &prompt->plain, error);
    jinja_free(jinja);
    return rendered;
}

static bool render_chat(json_object *job, ChatPrompt *prompt, Error *error) {
    Source *source = source_open(json_text(json_member(job, "model")).data, error);
    if (!source)
        return false;
    Tokenizer *tokenizer = tokenizer_open(source, error);
    ChatTemplate *chat = NULL;
    bool opened = tokenizer && chat_template_open(&chat, source, tokenizer, error);
    tokenizer_close(tokenizer);
    source_close(source);
    bool rendered = opened && (chat ? chat_template_render(chat, json_member(job, "request"), prompt, error)
                                    : fail(error, "no template"));
    chat_template_close(chat);
    return rendered;
}

static void describe(json_object *answer, const ChatPrompt *prompt) {
    json_object *plain = json_object_new_array();
    for (size_t i = 0; i < BUFFER_COUNT(&prompt->plain, Range); i++) {
        json_object_array_add(plain, json_object_new_uint64(BUFFER_ITEMS(&prompt->plain, Range)[i].start));
        json_object_array_add(plain, json_object_new_uint64(BUFFER_ITEMS(&prompt->plain, Range)[i].end));
    }
    json_object_object_add(answer, "text", json_object_new_string_len(prompt->text.data, (int)prompt->text.length));
    json_object_object_add(answer, "plain", plain);
    json_object_object_add(answer, "tools_ignored", json_object_new_boolean(prompt->tools_ignored));
}

int main(void) {
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        Error error = {0};
        ChatPrompt prompt = {0};
        json_object *job = json_parse_object(text_of(line), &error), *answer = json_object_new_object();
        if (job && (json_member(job, "model") ? render_chat : render_template)(job, &prompt, &error))
            describe(answer, &prompt);
        else
            json_object_object_add(answer, "error", json_object_new_string(error.message));
        puts(json_object_to_json_string_ext(answer, JSON_C_TO_STRING_PLAIN));
        json_object_put(answer);
        json_object_put(job);
        chat_prompt_free(&prompt);
    }
    free(line);
    return 0;
}
