#include "cli/chat.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "cli/console.h"
#include "cli/editor.h"
#include "cli/input.h"
#include "cli/output.h"
#include "cli/values.h"

typedef struct {
    Conversation *conversation;
    inlay_model *model;
    char *attached; // Files that go before the next message.
    bool over;
} Chat;

// Messages

static size_t message_count(const Chat *chat) {
    return json_object_array_length(chat->conversation->messages);
}

static bool has_role(const Chat *chat, size_t index, const char *role) {
    const char *found =
        json_object_get_string(member(json_object_array_get_idx(chat->conversation->messages, index), "role"));
    return found && strcmp(found, role) == 0;
}

static void keep_messages(Chat *chat, size_t count) {
    if (count < message_count(chat))
        json_object_array_del_idx(chat->conversation->messages, count, message_count(chat) - count);
}

// Adds `count` of the messages, from `first` on, to a list.
static json_object *add_messages(json_object *list, const Chat *chat, size_t first, size_t count) {
    for (size_t i = first; i < first + count; i++)
        append(list, json_object_get(json_object_array_get_idx(chat->conversation->messages, i)));
    return list;
}

static void replace_messages(Chat *chat, json_object *messages) {
    json_object_put(chat->conversation->messages);
    chat->conversation->messages = messages;
}

// How many messages there are up to the user's last one; 0 if there is none.
static size_t count_to_last_question(const Chat *chat) {
    size_t count = message_count(chat);
    while (count > 0 && !has_role(chat, count - 1, "user"))
        count--;
    return count;
}

static void detach(Chat *chat) {
    free(chat->attached);
    chat->attached = NULL;
}

// Answers these messages, which it takes over. The conversation changes only if there is an answer, or part of one.
static void answer(Chat *chat, json_object *messages) {
    Conversation attempt = *chat->conversation;
    attempt.messages = messages;
    json_object *text = conversation_reply(&attempt, NULL);
    if (json_object_get_string_len(text) > 0) {
        json_object *message = new_message("assistant", "");
        put(message, "content", json_object_get(text));
        append(messages, message);
        replace_messages(chat, messages);
    } else {
        if (text)
            note("there was no reply, so the conversation is as it was");
        json_object_put(messages);
    }
    json_object_put(text);
    putchar('\n');
}

static void say(Chat *chat, const char *text) {
    json_object *messages = add_messages(needed(json_object_new_array()), chat, 0, message_count(chat));
    char *content = print_new("%s%s", chat->attached ? chat->attached : "", text);
    append(messages, new_question(chat->conversation, content));
    free(content);
    detach(chat);
    answer(chat, messages);
}

// Commands

static void regenerate(Chat *chat, char *rest) {
    (void)rest;
    size_t count = count_to_last_question(chat);
    if (count)
        answer(chat, add_messages(needed(json_object_new_array()), chat, 0, count));
    else
        note("there is no message to answer again");
}

static void undo(Chat *chat, char *rest) {
    (void)rest;
    size_t count = count_to_last_question(chat);
    if (count)
        keep_messages(chat, count - 1);
    puts(count ? "Dropped the last message and its reply." : "There is nothing to undo.");
}

static void clear(Chat *chat, char *rest) {
    (void)rest;
    keep_messages(chat, has_role(chat, 0, "system"));
    detach(chat);
    conversation_detach(chat->conversation);
    puts("Cleared the conversation.");
}

static void attach(Chat *chat, char *path) {
    char *text = read_text(path);
    if (!text)
        return;
    char *all = print_new("%s%s\n\n", chat->attached ? chat->attached : "", text);
    detach(chat);
    chat->attached = all;
    printf("Read %zu bytes; they go before your next message.\n", strlen(text));
    free(text);
}

static void attach_image(Chat *chat, char *path) {
    if (conversation_attach(chat->conversation, chat->model, path))
        puts("The image goes before your next message.");
}

static void save(Chat *chat, char *path) {
    Output output;
    if (!output_open(&output, path))
        return;
    json_object *saved = needed(json_object_new_object());
    put(saved, "messages", json_object_get(chat->conversation->messages));
    fprintf(output.file, "%s\n", to_pretty_json(saved));
    json_object_put(saved);
    if (output_close(&output, true))
        printf("Saved %zu messages.\n", message_count(chat));
}

static bool check_messages(Chat *chat, json_object *messages, const char *path) {
    if (!json_object_is_type(messages, json_type_array))
        return !refuse("%s holds no list of \"messages\"", path);
    if (json_object_array_length(messages) == 0)
        return true;
    char *request = print_new("{\"messages\": %s}", to_json(messages));
    char *prompt = inlay_render(chat->model, request, NULL);
    bool valid = prompt || !refuse("%s: %s", path, inlay_last_error());
    inlay_free(prompt);
    free(request);
    return valid;
}

static void load(Chat *chat, char *path) {
    char *text = read_text(path);
    json_object *saved = text ? parse_json(text, strlen(text), path) : NULL;
    if (saved && check_messages(chat, member(saved, "messages"), path)) {
        replace_messages(chat, json_object_get(member(saved, "messages")));
        printf("Loaded %zu messages.\n", message_count(chat));
    }
    json_object_put(saved);
    free(text);
}

// Ends the text's first word, and returns what follows it.
static char *split_word(char *text) {
    char *rest = text + strcspn(text, " \t");
    if (*rest)
        *rest++ = '\0';
    return rest + strspn(rest, " \t");
}

static void set_system(Chat *chat, const char *text) {
    json_object *messages = needed(json_object_new_array());
    if (*text)
        append(messages, new_message("system", text));
    size_t first = has_role(chat, 0, "system");
    replace_messages(chat, add_messages(messages, chat, first, message_count(chat) - first));
}

static void show_setting(const Chat *chat, const Option *option) {
    json_object *value = conversation_get(chat->conversation, option);
    printf("  %-22s%s\n", option->name, value ? to_json(value) : "(default)");
}

static void set_option(Chat *chat, char *name, const char *text) {
    for (char *underscore = name; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    const Option *option = setting_options;
    while (option->name && strcmp(option->name, name) != 0)
        option++;
    json_object *value = option->name && *text ? option_parse(option, text) : NULL;
    if (!option->name)
        note("there is no setting \"%s\"; /set lists them", name);
    else if ((value || !*text) && conversation_set(chat->conversation, option, value))
        show_setting(chat, option);
}

static void set(Chat *chat, char *name) {
    char *value = split_word(name);
    if (!*name) {
        for (const Option *option = setting_options; option->name; option++)
            show_setting(chat, option);
    } else if (strcmp(name, "parameter") == 0) { // As Ollama spells it.
        set(chat, value);
    } else if (strcmp(name, "system") == 0) {
        set_system(chat, value);
        puts(*value ? "Set the system prompt." : "Removed the system prompt.");
    } else {
        set_option(chat, name, value);
    }
}

static void toggle_statistics(Chat *chat, char *rest) {
    (void)rest;
    chat->conversation->shows_statistics = !chat->conversation->shows_statistics;
    printf("Statistics are %s.\n", chat->conversation->shows_statistics ? "on" : "off");
}

static void leave(Chat *chat, char *rest) {
    (void)rest;
    chat->over = true;
}

static void help(Chat *chat, char *rest);

typedef struct {
    const char *name, *usage, *help; // One without help is another spelling.
    void (*run)(Chat *chat, char *rest);
} SlashCommand;

static const SlashCommand slash_commands[] = {
    {"/regen", "", "answer the last message again", regenerate},
    {"/undo", "", "drop the last message and its reply", undo},
    {"/clear", "", "start again, keeping the system prompt and settings", clear},
    {"/read", "FILE", "put a text file before the next message", attach},
    {"/image", "FILE", "put an image before the next message", attach_image},
    {"/save", "FILE", "write the conversation as JSON", save},
    {"/load", "FILE", "go on from a saved conversation", load},
    {"/set", "[NAME [VALUE]]", "list the settings, or change one or `system`; no VALUE resets it", set},
    {"/stats", "", "show or hide token counts and speeds", toggle_statistics},
    {"/help", "", "show this list", help},
    {"/bye", "", "leave (or Ctrl-D)", leave},
    {"/?", "", NULL, help},
    {"/exit", "", NULL, leave},
    {"/quit", "", NULL, leave},
    {0},
};

static void help(Chat *chat, char *rest) {
    (void)chat, (void)rest;
    for (const SlashCommand *command = slash_commands; command->help; command++)
        printf("  %-7s%-16s%s\n", command->name, command->usage, command->help);
    puts("Put \"\"\" before and after a message of several lines. Ctrl-C stops a reply.");
}

// No shell has read the path, so "~/" and the quotes that a dragged file brings are still there.
static char *expand_path(const char *typed) {
    int length = (int)strlen(typed);
    while (length > 0 && typed[length - 1] == ' ')
        length--;
    if (length > 1 && strchr("'\"", typed[0]) && typed[length - 1] == typed[0])
        typed++, length -= 2;
    const char *home = getenv("HOME");
    if (home && strncmp(typed, "~/", 2) == 0)
        return print_new("%s%.*s", home, length - 1, typed + 1);
    return print_new("%s%.*s", length == 1 && *typed == '-' ? "./" : "", length, typed);
}

static void obey(Chat *chat, char *line) {
    char *rest = split_word(line);
    const SlashCommand *command = slash_commands;
    while (command->name && strcmp(command->name, line) != 0)
        command++;
    if (!command->name) {
        note("there is no command %s; /help lists them", line);
        return;
    }
    bool takes_file = strcmp(command->usage, "FILE") == 0;
    char *argument = takes_file ? expand_path(rest) : needed(strdup(rest));
    if (takes_file ? !*argument : *argument && !*command->usage)
        note("%s %s", command->name, takes_file ? "needs a FILE" : "takes nothing after it");
    else
        command->run(chat, argument);
    free(argument);
}

// A line that begins with a path, such as /etc/hosts, is a message.
static bool is_command(const char *line) {
    return line[0] == '/' && line[1 + strcspn(line + 1, "/ \t")] != '/';
}

int chat(Conversation *conversation, inlay_model *model) {
    Chat state = {.conversation = conversation, .model = model};
    sigaction(SIGINT, &(struct sigaction){.sa_handler = conversation_interrupt, .sa_flags = SA_RESTART}, NULL);
    Editor *editor = editor_open();
    fputs("Type a message. /help lists the commands, Ctrl-C stops a reply, and Ctrl-D leaves.\n", stderr);
    char *line;
    for (bool quoted; !state.over && fflush(stdout) == 0 && (line = editor_read(editor, &quoted)); free(line)) {
        if (!quoted && is_command(line))
            obey(&state, line);
        else if (!is_blank(line))
            say(&state, line);
    }
    editor_close(editor);
    detach(&state);
    return 0;
}
