// From an OpenAI chat request to the variables of one template, reshaped only where that template would lose something.
#pragma once

#include "files/json.h"
#include "text/jinja/jinja.h"

typedef enum { ROLE_SYSTEM, ROLE_DEVELOPER, ROLE_USER, ROLE_ASSISTANT, ROLE_TOOL, ROLE_OTHER } Role;
typedef enum { ABSENT_CONTENT_OMITTED, ABSENT_CONTENT_NONE, ABSENT_CONTENT_EMPTY } AbsentContent;

// What a template cannot take as it comes. A zeroed one takes everything.
typedef struct {
    bool lacks_user; // In any form, so it cannot chat.
    bool lacks_developer, lacks_later_developer;
    bool lacks_system, lacks_second_system, lacks_later_system;
    bool lacks_parts[ROLE_OTHER + 1]; // Content as an array, for each role.
    bool wants_argument_text;         // A tool call's arguments as JSON text, not as a dict.
    AbsentContent absent_content;
} TemplateHabits;

typedef struct {
    json_object *request;
    json_object *tokens; // The spellings of bos_token and its like.
    TemplateHabits habits;
    bool omits_tools;
    bool adds_generation_prompt;
    bool marks_end; // Puts CONVERSATION_END_MARK after the final message's text.
} Conversation;

// The space shows whether the template trims the message.
#define CONVERSATION_END_MARK "CONTINUE_FINAL_MESSAGE_TAG "

// A JinjaInputs whose context is a Conversation.
void conversation_inputs(Run *run, Dict *variables, const void *context);

// Renders small conversations, and sees what becomes of them.
TemplateHabits template_habits(const Jinja *jinja, Text source, json_object *tokens, Error *error);
