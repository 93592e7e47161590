// Messages and settings, and the streaming of their replies: what one answer and a chat share.
#pragma once

#include <inlay/inlay.h>

#include "cli/command.h"

// Each is a key of the request, with dashes for its underscores.
extern const Option setting_options[];

typedef struct {
    inlay_session *session;
    json_object *settings; // A request without its prompt.
    json_object *messages;
    json_object *images; // Parts that wait for the next question.
    bool shows_statistics;
} Conversation;

// Takes the value over; NULL restores the model's default. False after saying why it cannot be so.
bool conversation_set(Conversation *conversation, const Option *option, json_object *value);
json_object *conversation_get(const Conversation *conversation, const Option *option);

json_object *new_message(const char *role, const char *content);

// Has the image go before the next question. False after saying why the model cannot take it.
bool conversation_attach(Conversation *conversation, inlay_model *model, const char *path);
void conversation_detach(Conversation *conversation);

// A user's message, which takes over the images that wait.
json_object *new_question(Conversation *conversation, const char *text);

// Streams to standard output the reply to the messages, or the continuation of `raw_prompt` if there is one. Returns
// its text as a JSON string, or NULL after saying what went wrong.
json_object *conversation_reply(Conversation *conversation, const char *raw_prompt);

// Ends the reply in progress, if any. It is a signal handler.
void conversation_interrupt(int signal_number);
