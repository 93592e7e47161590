#include "text/tools/plan.h"

#include "base/sizes.h"

// Tools

// Formats write a name bare, so it must not hold what they put around it.
static bool check_name(Text name, Error *error) {
    if (!name.length || name.length > MAX_TOOL_NAME)
        return fail(error, "\"name\" must be a string of 1 to %d bytes", MAX_TOOL_NAME);
    for (size_t i = 0; i < name.length; i++)
        if ((unsigned char)name.data[i] < ' ' || strchr("<>[]{}\"\\", name.data[i]))
            return fail(error, "a name cannot hold control characters or any of <>[]{}\"\\");
    return true;
}

static bool read_tool(ReplyPlan *plan, json_object *tool, Error *error) {
    json_object *function = function_of(tool), *parameters, *copy = NULL;
    Text type = text_of("function"), name = json_text(json_member(function, "name")), description;
    bool is_strict = false;
    if (!json_object_is_type(function, json_type_object))
        return fail(error, "must be an object");
    if (!json_get_text(tool, "type", &type, error) || !text_is(type, "function"))
        return fail(error, "the type \"%.*s\" is not supported", TEXT_ARGUMENTS(type));
    if (!check_name(name, error) || !json_get_text(function, "description", &description, error) ||
        !json_get_object(function, "parameters", &parameters, error) ||
        !json_get_boolean(function, "strict", &is_strict, error))
        return false;
    if (json_member(plan->tools, name.data))
        return fail(error, "an earlier tool is also named \"%s\"", name.data);
    plan->has_strict_tool |= is_strict;
    return (json_object_deep_copy(function, &copy, NULL) == 0 && json_put(plan->tools, name.data, copy)) ||
           fail_memory(error);
}

static bool read_tools(ReplyPlan *plan, json_object *request, Error *error) {
    json_object *tools = NULL;
    if (!json_get_array(request, "tools", &tools, error) || !json_length(tools))
        return !failed(error);
    if (json_length(tools) > MAX_TOOLS)
        return fail(error, "\"tools\" holds more than %d tools", MAX_TOOLS);
    if (!(plan->tools = json_object_new_object()))
        return fail_memory(error);
    for (size_t i = 0; i < json_length(tools); i++)
        if (!read_tool(plan, json_object_array_get_idx(tools, i), error))
            return fail_in(error, "tools[%zu]", i);
    return true;
}

static bool keep_tool(ReplyPlan *plan, json_object *all, json_object *tool, Error *error) {
    Text name = json_text(json_member(function_of(tool), "name"));
    json_object *function = json_member(all, name.data);
    if (!function || strlen(name.data) != name.length)
        return fail(error, "\"tool_choice\" names \"%.*s\", which is not among the \"tools\"", TEXT_ARGUMENTS(name));
    if (!plan->tools)
        plan->tools = json_object_new_object();
    return json_put(plan->tools, name.data, json_object_get(function)) || fail_memory(error);
}

// `chosen` is a tool or a list of them. The prompt still shows them all, and so stays cached.
static bool keep_only(ReplyPlan *plan, json_object *chosen, Error *error) {
    json_object *all = plan->tools;
    bool is_list = json_object_is_type(chosen, json_type_array), kept = true;
    plan->tools = NULL;
    for (size_t i = 0; kept && i < (is_list ? json_length(chosen) : 1); i++)
        kept = keep_tool(plan, all, is_list ? json_object_array_get_idx(chosen, i) : chosen, error);
    json_object_put(all);
    return kept;
}

// Gives the word that the choice amounts to among the tools that are left.
static bool read_allowed(ReplyPlan *plan, json_object *allowed, Text *word, Error *error) {
    json_object *tools = json_member(allowed, "tools");
    *word = json_text(json_member(allowed, "mode"));
    if (!json_object_is_type(tools, json_type_array) || !(text_is(*word, "auto") || text_is(*word, "required")))
        return fail(error, "\"allowed_tools\" needs \"tools\", and a \"mode\" of \"auto\" or \"required\"");
    if (!json_length(tools) && text_is(*word, "auto"))
        *word = text_of("none");
    plan->has_strict_tool = true; // So that a grammar keeps the model from naming another.
    return keep_only(plan, tools, error);
}

static bool read_choice(ReplyPlan *plan, json_object *request, Error *error) {
    json_object *choice = json_member(request, "tool_choice");
    Text word = json_text(choice), name = json_text(json_member(function_of(choice), "name"));
    bool is_parallel = true;
    if (!json_get_boolean(request, "parallel_tool_calls", &is_parallel, error))
        return false;
    plan->calls_once = !is_parallel;
    Text type = json_text(json_member(choice, "type"));
    if (name.length && text_is(type, "function")) {
        plan->must_call = plan->calls_once = true;
        return keep_only(plan, choice, error);
    }
    if (text_is(type, "allowed_tools") && !read_allowed(plan, json_member(choice, "allowed_tools"), &word, error))
        return false;
    if (text_is(word, "required")) {
        plan->must_call = true;
        return plan->tools || fail(error, "\"tool_choice\": \"required\" needs \"tools\"");
    }
    if (text_is(word, "none")) {
        json_object_put(plan->tools);
        plan->tools = NULL;
        plan->has_strict_tool = false;
        plan->declines_tools = true;
        return true;
    }
    return !choice || text_is(word, "auto") ||
           fail(error, "\"tool_choice\" must be \"auto\", \"none\", \"required\", a named function or allowed tools");
}

// The answer's format

json_object *response_schema(json_object *request) {
    json_object *format = json_member(request, "response_format"), *wrapper = json_member(format, "json_schema");
    return json_member(wrapper ? wrapper : format, "schema");
}

static bool read_format(ReplyPlan *plan, json_object *request, Error *error) {
    json_object *format = NULL;
    if (!json_get_object(request, "response_format", &format, error) || !format)
        return !failed(error);
    Text type = json_text(json_member(format, "type"));
    plan->has_schema = !text_is(type, "text");
    if (text_is(type, "json_schema"))
        return response_schema(request) || fail(error, "\"response_format\": \"json_schema\" needs a \"schema\"");
    return text_is(type, "text") || text_is(type, "json_object") ||
           fail(error, "\"response_format\": \"type\" must be \"text\", \"json_object\" or \"json_schema\"");
}

// Thinking

static void set_switch(ReplyPlan *plan, json_object *value) {
    if (json_object_is_type(value, json_type_boolean))
        plan->thinking_switch = json_object_get_boolean(value) ? SWITCH_ON : SWITCH_OFF;
}

static bool read_effort(ReplyPlan *plan, json_object *request, const char *key, Error *error) {
    // Templates know three levels.
    static const char *const levels[][2] = {{"none", NULL},   {"minimal", "low"}, {"low", "low"}, {"medium", "medium"},
                                            {"high", "high"}, {"xhigh", "high"},  {"max", "high"}};
    json_object *value = json_member(request, key);
    set_switch(plan, value);
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        if (text_is(json_text(value), levels[i][0])) {
            plan->effort = levels[i][1];
            plan->thinking_switch = plan->effort ? SWITCH_ON : SWITCH_OFF;
            return true;
        }
    }
    return !value || json_object_is_type(value, json_type_boolean) ||
           fail(error, "\"%s\" must be true, false, none, minimal, low, medium, high, xhigh or max", key);
}

static bool read_thinking(ReplyPlan *plan, json_object *request, Error *error) {
    json_object *variables = NULL;
    bool enables;
    if (!read_effort(plan, request, "reasoning_effort", error) || !read_effort(plan, request, "think", error) ||
        !json_get_object(request, "chat_template_kwargs", &variables, error) ||
        !json_get_boolean(variables, "enable_thinking", &enables, error))
        return false;
    set_switch(plan, json_member(variables, "thinking"));
    set_switch(plan, json_member(variables, "enable_thinking"));
    return true;
}

bool reply_plan_read(ReplyPlan *plan, json_object *request, Error *error) {
    *plan = (ReplyPlan){0};
    return read_tools(plan, request, error) && read_choice(plan, request, error) && read_format(plan, request, error) &&
           read_thinking(plan, request, error);
}

void reply_plan_free(ReplyPlan *plan) {
    json_object_put(plan->tools);
    arena_free(&plan->arena);
    *plan = (ReplyPlan){0};
}

// Markers

typedef struct {
    ReplyPlan *plan;
    const Tokenizer *tokenizer;
    Error *error;
} Binder;

// Unless it is `exclusive`, ordinary tokens that spell the marker count as well.
static void bind(const Binder *binder, const char *spelling, bool exclusive) {
    ReplyPlan *plan = binder->plan;
    int32_t token = spelling ? tokenizer_find(binder->tokenizer, text_of(spelling)) : -1;
    if (token < 0 || !tokenizer_is_control(binder->tokenizer, token))
        return;
    const char *text = exclusive ? arena_print(&plan->arena, "%c%s", CONTROL_MARK, spelling) : spelling;
    if (text)
        plan->markers[plan->marker_count++] = (ControlMarker){token, text_of(text)};
    else
        fail_memory(binder->error);
}

static void bind_format(const Binder *binder, const CallFormat *format, bool exclusive) {
    const ArgumentTags *tags = &format->tags;
    const char *const tag_list[] = {tags->before_key, tags->after_key, tags->before_value, tags->after_value};
    for (size_t i = 0; i < COUNT_OF(tag_list); i++)
        bind(binder, tag_list[i], false); // A grammar spells them as text.
    for (size_t i = 0; i < COUNT_OF(format->pieces); i++)
        if (format->pieces[i].kind == PIECE_MARKER || format->pieces[i].kind == PIECE_ID)
            bind(binder, format->pieces[i].text, exclusive);
    bind(binder, format->quote, exclusive);
    bind(binder, format->handover, exclusive);
}

static void forbid(const Binder *binder, const char *spelling) {
    int32_t token = tokenizer_find(binder->tokenizer, text_of(spelling));
    if (token >= 0)
        binder->plan->forbidden[binder->plan->forbidden_count++] = token;
}

bool reply_plan_bind(ReplyPlan *plan, const Tokenizer *tokenizer, Error *error) {
    static const char *const channel_markers[] = {HARMONY_START, HARMONY_CHANNEL, HARMONY_CONSTRAIN, HARMONY_MESSAGE,
                                                  HARMONY_END};
    const ChatStyle *style = plan->style;
    const Binder binder = {plan, tokenizer, error};
    for (size_t i = 0; style->has_channels && i < COUNT_OF(channel_markers); i++)
        bind(&binder, channel_markers[i], true);
    bind(&binder, style->thinking->opener, true);
    bind(&binder, style->thinking->closer, true);
    if (plan->tools)
        bind_format(&binder, style->format, style->is_native); // Messages can spell a marker only as text.
    if (plan->declines_tools && style->is_native && format_has_opener(style->format))
        forbid(&binder, style->format->pieces[0].text);
    if (plan->thinking_switch == SWITCH_OFF && style->thinks && !style->has_switch)
        forbid(&binder, style->thinking->opener);
    return !failed(error);
}

Text reply_plan_marker(const ReplyPlan *plan, const char *spelling) {
    for (int i = 0; i < plan->marker_count; i++) {
        Text text = plan->markers[i].text;
        if (text.data[0] == CONTROL_MARK && strcmp(text.data + 1, spelling) == 0)
            return text;
    }
    return text_of(spelling);
}

Text reply_plan_control(const ReplyPlan *plan, int32_t token) {
    for (int i = 0; i < plan->marker_count; i++)
        if (plan->markers[i].token == token)
            return plan->markers[i].text;
    return text_of("");
}

Text reply_plan_closing(const ReplyPlan *plan) {
    if (!plan->style->has_channels)
        return text_of(plan->style->thinking->closer);
    // A call is a message on another channel.
    return text_of(plan->tools ? HARMONY_END HARMONY_START "assistant"
                               : HARMONY_END HARMONY_START "assistant" HARMONY_CHANNEL "final" HARMONY_MESSAGE);
}
