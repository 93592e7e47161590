// Puts a conversation's earlier calls and results in a form that the template keeps.
#pragma once

#include "files/json.h"
#include "text/tools/style.h"

// Both give new messages, which share parts with the request's, or NULL when memory runs out. Whatever is malformed is
// passed on, for the template's checks to name.

// For a template that writes calls itself.
json_object *history_for_template(json_object *messages, const ChatStyle *style);

// For one that does not: `tools`, which may be NULL, calls and results become text, in turns that alternate.
json_object *history_as_text(json_object *messages, json_object *tools);

bool history_has_calls(json_object *messages);
