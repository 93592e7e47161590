#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/chat.h"
#include "cli/console.h"
#include "cli/download.h"
#include "cli/input.h"
#include "cli/model.h"
#include "cli/ranks.h"
#include "cli/values.h"
#include "hub/modelfile.h"
#include "private/saved_text.h"

enum { MAX_SCHEMA_MEBIBYTES = 64 };

static char *read_piped(bool is_watched) {
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    if (!input_is_typed() && poll(&input, 1, is_watched ? 3000 : 0) == 0 && is_watched)
        note("waiting for standard input (give </dev/null if there is none)");
    return input_is_typed() || input.revents & POLLNVAL ? needed(strdup("")) : read_text("-");
}

// Standard input, a blank line, and the words after MODEL. NULL after saying what is wrong.
static char *gather_prompt(const Arguments *arguments) {
    char *piped = read_piped(isatty(STDERR_FILENO) || option_given(arguments, "distributed")), *prompt = NULL;
    if (!piped)
        return NULL;
    size_t length;
    FILE *joined = needed(open_memstream(&prompt, &length));
    bool is_whole = fputs(piped, joined) >= 0; // Closing a stream in memory would not tell.
    for (int i = 1; i < arguments->word_count; i++) {
        char *word =
            option_given(arguments, "raw") ? needed(strdup(arguments->words[i])) : copy_argument(arguments->words[i]);
        if (*word)
            is_whole &= fprintf(joined, "%s%s", i > 1 ? " " : *piped ? "\n\n" : "", word) >= 0;
        free(word);
    }
    needed(fclose(joined) == 0 && is_whole ? prompt : NULL);
    free(piped);
    if (check_utf8(prompt, length, "the prompt"))
        return prompt;
    free(prompt);
    return NULL;
}

// The option's value is a schema, or names a file that holds one.
static bool apply_schema(Conversation *conversation, const char *given) {
    const char *start = given + byte_order_mark_length(given, strlen(given));
    bool is_inline = start[strspn(start, " \t")] == '{' || strchr(given, '\n');
    char *text = is_inline ? needed(strdup(given)) : read_lines(given, MAX_SCHEMA_MEBIBYTES);
    json_object *schema = text ? parse_json(text, strlen(text), is_inline ? "schema" : given) : NULL;
    free(text);
    if (!schema)
        return false;
    json_object *format = needed(json_object_new_object()), *wrapper = needed(json_object_new_object());
    put(wrapper, "schema", schema);
    put(format, "type", json_object_new_string("json_schema"));
    put(format, "json_schema", wrapper);
    return conversation_set(conversation, &(Option){.name = "response-format"}, format);
}

static bool apply_options(Conversation *conversation, const Arguments *arguments) {
    for (const Option *option = setting_options; option->name; option++)
        if (option_given(arguments, option->name) &&
            !conversation_set(conversation, option, json_object_get(member(arguments->values, option->name))))
            return false;
    if (option_given(arguments, "schema") && !apply_schema(conversation, option_text(arguments, "schema")))
        return false;
    conversation->shows_statistics = option_given(arguments, "stats");
    const char *system = option_text(arguments, "system");
    if (system && option_given(arguments, "raw"))
        return !bad_usage(arguments->command, "--system needs the chat template, which --raw leaves out");
    if (!system || !check_utf8(system, strlen(system), "the system prompt"))
        return !system;
    char *tidied = tidy_text(needed(strdup(system)));
    append(conversation->messages, new_message("system", tidied));
    free(tidied);
    return true;
}

// The Modelfile's lines become the conversation's own, so that the chat's commands show and change them.
static bool apply_modelfile(Conversation *conversation, const char *name) {
    char *path = locate_model(name);
    HubError error = {0};
    json_object *settings = conversation->settings;
    put(settings, "messages", conversation->messages);
    bool applied = path && (modelfile_apply(name, path, settings, &error) || !refuse("%s", error.message));
    conversation->messages = json_object_get(member(settings, "messages"));
    json_object_object_del(settings, "messages");
    free(path);
    return applied &&
           (inlay_request_check(to_json(settings)) == 0 || !refuse("%s's Modelfile: %s", name, inlay_last_error()));
}

// Without a prompt, it chats.
static int converse(Conversation *conversation, inlay_model *model, const Arguments *arguments, const char *prompt) {
    int can_chat = option_given(arguments, "raw") ? 0 : inlay_model_can_chat(model);
    if (can_chat < 0)
        return refuse_as_library();
    if (!(conversation->session = inlay_session_open(model)))
        return refuse_as_library();
    if (!can_chat && (!prompt || option_given(arguments, "system")))
        return refuse("%s has no chat template, so it can only continue a PROMPT, without --system",
                      arguments->words[0]);
    json_object *images = member(arguments->values, "image");
    if (images && !can_chat)
        return refuse("--image needs the model's chat template");
    for (size_t i = 0; images && i < json_object_array_length(images); i++)
        if (!conversation_attach(conversation, model, json_object_get_string(json_object_array_get_idx(images, i))))
            return EXIT_REFUSED;
    if (!prompt)
        return chat(conversation, model);
    if (can_chat)
        append(conversation->messages, new_question(conversation, prompt));
    else if (!option_given(arguments, "raw"))
        note("%s has no chat template, so it continues the prompt instead of answering it", arguments->words[0]);
    json_object *reply = conversation_reply(conversation, can_chat ? NULL : prompt);
    return json_object_put(reply) ? 0 : EXIT_REFUSED;
}

static int start(Conversation *conversation, const Arguments *arguments) {
    if (!apply_options(conversation, arguments))
        return EXIT_USAGE;
    bool chats = arguments->word_count == 1 && input_is_typed();
    if (chats && option_given(arguments, "raw"))
        return bad_usage(arguments->command, "--raw needs a PROMPT");
    char *prompt = chats ? NULL : gather_prompt(arguments);
    int status = EXIT_REFUSED;
    if (prompt && is_blank(prompt)) {
        status = bad_usage(arguments->command, "the prompt is empty");
    } else if (prompt || chats) {
        inlay_model *model = open_model(arguments, FOR_COMPUTING);
        if (model && apply_modelfile(conversation, arguments->words[0]))
            status = converse(conversation, model, arguments, prompt);
        inlay_model_close(model);
    }
    free(prompt);
    return status;
}

static int run(const Arguments *arguments) {
    Conversation conversation = {.settings = needed(json_object_new_object()),
                                 .messages = needed(json_object_new_array())};
    int status = start(&conversation, arguments);
    inlay_session_close(conversation.session);
    json_object_put(conversation.settings);
    json_object_put(conversation.messages);
    conversation_detach(&conversation);
    return status;
}

static const Option options[] = {
    {"system", OPTION_TEXT, "TEXT", "the system prompt", 's'},
    {"image", OPTION_TEXTS, "FILE", "a JPEG, PNG or WebP image to go before the prompt; may be repeated", 0},
    {"raw", OPTION_FLAG, NULL, "continue the prompt as it is, without the chat template", 0},
    {"schema", OPTION_TEXT, "SCHEMA", "reply in JSON that fits this JSON Schema, or the one in this file", 0},
    {"draft", OPTION_TEXT, "MODEL", "a smaller model that guesses ahead; it never changes the reply", 0},
    {"stats", OPTION_FLAG, NULL, "print token counts, speeds and the seed after each reply", 'v'},
    {0},
};

const Command run_command = {
    .name = "run",
    .usage = "MODEL [PROMPT]",
    .summary = "Answer a prompt, or chat",
    .details = "Prints the reply to PROMPT. Piped input goes before it, in the same message. With neither,\n"
               "it starts a chat. Sampling defaults are the model's own; `inlay inspect` shows them.\n\n"
               "  inlay run HuggingFaceTB/SmolLM2-360M-Instruct\n"
               "  inlay run model.gguf \"Why is the sky blue?\"\n"
               "  git diff | inlay run model.gguf \"Summarise this change\"",
    .least_words = 1,
    .most_words = INT_MAX,
    .options = {options, setting_options, model_options},
    .distributes = true,
    .run = run,
};
