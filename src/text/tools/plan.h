// What a request asks of its reply in the way of tools, thinking and format, and the prompt that asks it.
#pragma once

#include "base/arena.h"
#include "files/json_build.h"
#include "text/tokenizer/tokenizer.h"
#include "text/tools/style.h"

enum { MAX_TOOLS = 4096, MAX_TOOL_NAME = 256, MAX_MARKERS = 24 };

// In the text that the reader sees, this byte, which UTF-8 never holds, comes before a control token's spelling.
#define CONTROL_MARK '\xFF'

typedef enum { SWITCH_UNSET, SWITCH_OFF, SWITCH_ON } Switch;

// What the prompt leaves the reply to do.
typedef enum { THINKING_MAY_BEGIN, THINKING_HAS_BEGUN, THINKING_IS_OVER } Thinking;

typedef struct {
    int32_t token;
    Text text; // As the reader sees it.
} ControlMarker;

// Zeroed, it takes the whole reply as content. It never changes once the prompt is rendered.
typedef struct {
    json_object *tools; // Each callable function under its name, or NULL. A copy, which no other thread counts.
    bool must_call, calls_once, declines_tools, has_strict_tool;
    bool has_schema;
    Switch thinking_switch;
    const char *effort; // Or NULL.

    const ChatStyle *style; // NULL for a raw prompt.
    Thinking thinking;
    bool continues; // The reply is the rest of a message.

    ControlMarker markers[MAX_MARKERS];
    int marker_count;
    int32_t forbidden[2]; // Tokens that begin what the request has switched off.
    int forbidden_count;
    Arena arena;
} ReplyPlan;

// Reads `tools`, `tool_choice`, `parallel_tool_calls`, `response_format` and the thinking switches. Free the plan
// whatever the result.
bool reply_plan_read(ReplyPlan *plan, json_object *request, Error *error);
void reply_plan_free(ReplyPlan *plan);

// As chat_template_render, with the request put in terms that the template takes. It gives that request, for the
// caller to release, or NULL. The style must outlive the plan.
json_object *reply_plan_render(ReplyPlan *plan, const ChatTemplate *chat, const ChatStyle *style, json_object *request,
                               ChatPrompt *prompt, Error *error);

// Finds the rendered plan's markers in the vocabulary.
bool reply_plan_bind(ReplyPlan *plan, const Tokenizer *tokenizer, Error *error);

// A marker as the reader sees it, by its spelling or by its control token. Other tokens give an empty text.
Text reply_plan_marker(const ReplyPlan *plan, const char *spelling);
Text reply_plan_control(const ReplyPlan *plan, int32_t token);

// What ends the thinking, written in the model's place.
Text reply_plan_closing(const ReplyPlan *plan);

// The schema of a request's `response_format`, or NULL if any object will do.
json_object *response_schema(json_object *request);

// OpenAI wraps a tool's or a call's fields in "function", and transformers also takes them bare.
static inline json_object *function_of(json_object *item) {
    return json_member(item, "function") ? json_member(item, "function") : item;
}
