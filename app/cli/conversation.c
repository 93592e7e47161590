#include "cli/conversation.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/console.h"
#include "cli/input.h"
#include "cli/values.h"

const Option setting_options[] = {
    {"max-tokens", OPTION_COUNT, "N", "end a reply after this many tokens", 'n'},
    {"temperature", OPTION_NUMBER, "T", "higher is more varied; 0 always takes the likeliest token", 0},
    {"top-k", OPTION_INTEGER, "K", "choose among the K likeliest tokens; 0 for all", 0},
    {"top-p", OPTION_NUMBER, "P", "choose among the likeliest tokens that add up to P", 0},
    {"min-p", OPTION_NUMBER, "P", "drop tokens under P times as likely as the likeliest", 0},
    {"repetition-penalty", OPTION_NUMBER, "X", "above 1, discourages tokens that were seen before", 0},
    {"repetition-window", OPTION_INTEGER, "N", "how many tokens back that looks; -1 for all", 0},
    {"presence-penalty", OPTION_NUMBER, "X", "lowers the logit of each token already in the reply", 0},
    {"frequency-penalty", OPTION_NUMBER, "X", "the same, once for each time that it is there", 0},
    {"logit-bias", OPTION_JSON, "JSON", "adds to some tokens' logits, such as '{\"42\": -100}'", 0},
    {"seed", OPTION_INTEGER, "N", "the same seed gives the same reply (default: random)", 0},
    {"stop", OPTION_TEXTS, "TEXT", "end a reply before this text; may be repeated", 0},
    {"reasoning-effort", OPTION_TEXT, "LEVEL", "how hard a reasoning model thinks: none, low, medium or high", 0},
    {"chat-template-kwargs", OPTION_JSON, "JSON", "variables for the template: '{\"enable_thinking\": false}'", 0},
    {0},
};

static inlay_reply *_Atomic in_progress;

void conversation_interrupt(int signal_number) {
    (void)signal_number;
    inlay_reply_cancel(in_progress);
}

static char *key_of(const Option *option) {
    char *key = needed(strdup(option->name));
    for (char *dash = key; (dash = strchr(dash, '-'));)
        *dash = '_';
    return key;
}

static json_object *copy_settings(const Conversation *conversation) {
    json_object *copy = needed(json_object_new_object());
    json_object_object_foreach(conversation->settings, key, value) {
        put(copy, key, json_object_get(value));
    }
    return copy;
}

bool conversation_set(Conversation *conversation, const Option *option, json_object *value) {
    json_object *changed = copy_settings(conversation);
    char *key = key_of(option);
    if (value)
        put(changed, key, value);
    else
        json_object_object_del(changed, key);
    free(key);
    const char *text = to_json(changed);
    bool valid =
        check_utf8(text, strlen(text), option->name) && (inlay_request_check(text) == 0 || !refuse_as_library());
    json_object_put(valid ? conversation->settings : changed);
    if (valid)
        conversation->settings = changed;
    return valid;
}

json_object *conversation_get(const Conversation *conversation, const Option *option) {
    char *key = key_of(option);
    json_object *value = member(conversation->settings, key);
    free(key);
    return value;
}

json_object *new_message(const char *role, const char *content) {
    json_object *message = needed(json_object_new_object());
    put(message, "role", json_object_new_string(role));
    put(message, "content", json_object_new_string(content));
    return message;
}

static json_object *new_part(const char *type, json_object *value) {
    json_object *part = needed(json_object_new_object());
    put(part, "type", json_object_new_string(type));
    put(part, type, value);
    return part;
}

static json_object *new_image_part(const char *bytes, size_t length) {
    static const char start[] = "data:application/octet-stream;base64,";
    char *url = needed(malloc(sizeof start + (length + 2) / 3 * 4));
    EVP_EncodeBlock((unsigned char *)stpcpy(url, start), (const unsigned char *)bytes, (int)length);
    json_object *image = needed(json_object_new_object());
    put(image, "url", json_object_new_string(url));
    free(url);
    return new_part("image_url", image);
}

bool conversation_attach(Conversation *conversation, inlay_model *model, const char *path) {
    size_t length;
    char *bytes = read_image(path, &length);
    bool valid = bytes && (inlay_image_check(model, bytes, length) > 0 || !refuse("%s: %s", path, inlay_last_error()));
    if (valid && !conversation->images)
        conversation->images = needed(json_object_new_array());
    if (valid)
        append(conversation->images, new_image_part(bytes, length));
    free(bytes);
    return valid;
}

void conversation_detach(Conversation *conversation) {
    json_object_put(conversation->images);
    conversation->images = NULL;
}

json_object *new_question(Conversation *conversation, const char *text) {
    json_object *message = new_message("user", text);
    if (conversation->images) {
        append(conversation->images, new_part("text", json_object_new_string(text)));
        put(message, "content", conversation->images);
        conversation->images = NULL;
    }
    return message;
}

static double rate(double tokens, double nanoseconds) {
    return nanoseconds > 0 ? 1e9 * tokens / nanoseconds : 0;
}

static void show_summary(const Conversation *conversation, json_object *summary) {
    double prompt = number_at(summary, "prompt_tokens"), cached = number_at(summary, "cached_tokens");
    double generated = number_at(summary, "completion_tokens"), context = number_at(summary, "context");
    if (prompt + generated >= context && strcmp(to_json(member(summary, "finish_reason")), "\"length\"") == 0)
        note("the reply was cut short: the context of %.0f tokens is full", context);
    // The first token comes with the prompt.
    if (conversation->shows_statistics && generated > 0)
        fprintf(stderr,
                "prompt: %.0f tokens (%.0f cached), %.1f tokens/s; reply: %.0f tokens, %.1f tokens/s; seed %s\n",
                prompt, cached, rate(prompt - cached, number_at(summary, "prompt_nanoseconds")), generated,
                rate(generated - 1, number_at(summary, "generate_nanoseconds")), to_json(member(summary, "seed")));
}

// Thinking is for the person who waits, so it goes to standard error, and only if that is a terminal.
static void show_thinking(const char *text, size_t length) {
    if (!isatty(STDERR_FILENO))
        return;
    fputs("\033[2m", stderr);
    show_text(stderr, text, length);
    fputs("\033[0m", stderr);
}

// As inlay_reply_next, but it shows the thinking on the way.
static int32_t next_piece(inlay_reply *reply, const char **piece) {
    inlay_event event = {0};
    bool has_thought = false;
    int32_t status;
    while ((status = inlay_reply_read(reply, &event, -1)) >= 0 && event.kind != INLAY_EVENT_CONTENT &&
           event.kind != INLAY_EVENT_END) {
        if (status && event.kind == INLAY_EVENT_REASONING) {
            show_thinking(event.text, event.length);
            has_thought = true;
        }
    }
    if (has_thought)
        show_thinking("\n\n", 2);
    *piece = event.text;
    return status < 0 ? -1 : event.kind == INLAY_EVENT_END ? 0 : event.length;
}

static json_object *stream(inlay_reply *reply) {
    char *text = NULL;
    size_t size = 0;
    FILE *kept = needed(open_memstream(&text, &size));
    const char *piece;
    int32_t length = 0;
    in_progress = reply;
    while (fflush(stdout) == 0 && !ferror(stdout) && (length = next_piece(reply, &piece)) > 0) {
        show_text(stdout, piece, length);
        if (fwrite(piece, 1, length, kept) != (size_t)length) // Closing a stream in memory would not tell.
            needed(NULL);
    }
    in_progress = NULL;
    int cause = errno;
    needed(fclose(kept) == 0 ? text : NULL);
    if (size ? text[size - 1] != '\n' : length == 0)
        putchar('\n');
    fflush(stdout);
    json_object *whole = NULL;
    if (length < 0)
        refuse_as_library();
    else if (length > 0)
        refuse("cannot write to standard output: %s", strerror(cause));
    else
        whole = needed(json_object_new_string_len(text, (int)size));
    free(text);
    return whole;
}

json_object *conversation_reply(Conversation *conversation, const char *raw_prompt) {
    json_object *request = copy_settings(conversation);
    if (raw_prompt)
        put(request, "prompt", json_object_new_string(raw_prompt));
    else
        put(request, "messages", json_object_get(conversation->messages));
    inlay_reply *reply = inlay_reply_open(conversation->session, to_json(request));
    json_object_put(request);
    if (!reply) {
        refuse_as_library();
        return NULL;
    }
    json_object *text = stream(reply), *summary = text ? take_json(inlay_reply_summary(reply)) : NULL;
    if (summary)
        show_summary(conversation, summary);
    json_object_put(summary);
    inlay_reply_close(reply);
    return text;
}
