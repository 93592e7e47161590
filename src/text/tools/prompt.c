// The prompt for a plan: the request in the template's terms, and where the prompt leaves the model's thinking.
#include "private/json_checked.h"
#include "text/tools/history.h"
#include "text/tools/plan.h"

static bool put_unless_given(json_object *object, const char *key, json_object *value) {
    if (!json_member(object, key))
        return json_put(object, key, value);
    json_object_put(value);
    return true;
}

static bool add_whole_tool(json_object *tools, json_object *given) {
    json_object *tool = json_object_new_object();
    if (!json_append(tools, tool) || !json_put(tool, "type", json_object_new_string("function")))
        return false;
    json_object *function = json_shallow_copy(function_of(given));
    return json_put(tool, "function", function) &&
           put_unless_given(function, "description", json_object_new_string("")) &&
           put_unless_given(function, "parameters", parse_own_json("{\"type\":\"object\",\"properties\":{}}"));
}

static bool complete_tools(json_object *request, json_object *given) {
    json_object *tools = json_object_new_array();
    bool made = json_put(request, "tools", tools);
    for (size_t i = 0; made && i < json_length(given); i++)
        made = add_whole_tool(tools, json_object_array_get_idx(given, i));
    return made;
}

// A model that may call no tool is shown none.
static bool shape_tools(const ReplyPlan *plan, json_object *request, json_object *given) {
    const ChatStyle *style = plan->style;
    json_object *messages = json_member(given, "messages"), *tools = plan->tools ? json_member(given, "tools") : NULL;
    bool is_native = style->is_native && (tools || !style->needs_tools);
    if (!tools || !is_native)
        json_object_object_del(request, "tools");
    else if (style->needs_whole_tools && !complete_tools(request, tools))
        return false;
    if (!json_length(messages) || !(tools || history_has_calls(messages)))
        return true;
    return json_put(request, "messages",
                    is_native ? history_for_template(messages, style) : history_as_text(messages, tools));
}

static bool shape_variables(const ReplyPlan *plan, json_object *request) {
    if (plan->thinking_switch == SWITCH_UNSET)
        return true;
    bool is_on = plan->thinking_switch == SWITCH_ON;
    const char *effort = is_on ? plan->effort : plan->style->has_channels ? "low" : NULL;
    json_object *variables = json_shallow_copy(json_member(request, "chat_template_kwargs"));
    return json_put(request, "chat_template_kwargs", variables) &&
           put_unless_given(variables, plan->style->has_switch ? "enable_thinking" : "thinking",
                            json_object_new_boolean(is_on)) &&
           (!effort || put_unless_given(variables, "reasoning_effort", json_object_new_string(effort)));
}

// What the template wrote after the request's last text.
static Text template_ending(const ChatPrompt *prompt) {
    size_t count = BUFFER_COUNT(&prompt->plain, Range);
    size_t start = count ? BUFFER_ITEMS(&prompt->plain, Range)[count - 1].end : 0;
    return text_trim(text_slice(buffer_text(&prompt->text), start, prompt->text.length));
}

static Thinking thinking_after(const ChatStyle *style, Text ending) {
    const ThinkingTags *tags = style->thinking;
    if (style->has_channels)
        return text_ends_with(ending, text_of(HARMONY_MESSAGE)) ? THINKING_IS_OVER : THINKING_MAY_BEGIN;
    if (text_ends_with(ending, text_of(tags->closer)))
        return THINKING_IS_OVER;
    ending.length -= text_ends_with(ending, text_of(tags->label)) ? strlen(tags->label) : 0;
    return text_ends_with(ending, text_of(tags->opener)) ? THINKING_HAS_BEGUN : THINKING_MAY_BEGIN;
}

static Thinking thinking_inside(const ChatStyle *style, json_object *messages) {
    json_object *last = json_object_array_get_idx(messages, json_length(messages) - 1);
    Text text = text_trim(json_text(json_member(last, "content")));
    bool is_open =
        text_starts_with(text, text_of(style->thinking->opener)) && !text_holds(text, style->thinking->closer);
    return is_open && !style->has_channels ? THINKING_HAS_BEGUN : THINKING_IS_OVER;
}

// Where the template has no way to switch thinking off, the prompt itself ends the thinking.
static bool skip_thinking(ReplyPlan *plan, ChatPrompt *prompt) {
    const ChatStyle *style = plan->style;
    bool skips_channel = style->has_channels && !plan->tools && plan->thinking == THINKING_MAY_BEGIN &&
                         text_ends_with(template_ending(prompt), text_of(HARMONY_START "assistant"));
    if (plan->thinking_switch != SWITCH_OFF || !(skips_channel || plan->thinking == THINKING_HAS_BEGUN))
        return true;
    plan->thinking = THINKING_IS_OVER;
    return skips_channel ? buffer_print(&prompt->text, HARMONY_CHANNEL "final" HARMONY_MESSAGE)
                         : buffer_print(&prompt->text, "\n%s\n\n", style->thinking->closer);
}

static bool settle_thinking(ReplyPlan *plan, json_object *request, ChatPrompt *prompt) {
    plan->continues = json_object_get_boolean(json_member(request, "continue_final_message"));
    plan->thinking = plan->continues ? thinking_inside(plan->style, json_member(request, "messages"))
                                     : thinking_after(plan->style, template_ending(prompt));
    return plan->continues || skip_thinking(plan, prompt);
}

json_object *reply_plan_render(ReplyPlan *plan, const ChatTemplate *chat, const ChatStyle *style, json_object *request,
                               ChatPrompt *prompt, Error *error) {
    plan->style = style;
    json_object *shaped = json_shallow_copy(request);
    if (shaped && shape_tools(plan, shaped, request) && shape_variables(plan, shaped) &&
        chat_template_render(chat, shaped, prompt, error) && settle_thinking(plan, shaped, prompt))
        return shaped;
    fail_memory(error); // Unless the template has given a cause.
    chat_prompt_free(prompt);
    json_object_put(shaped);
    return NULL;
}
