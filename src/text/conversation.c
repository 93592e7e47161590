#include "text/conversation.h"

#include "base/sizes.h"
#include "text/jinja/print.h"

// Templates build control tokens from roles, as in '<|' + role + '|>', so these count as the template's own text.
static const char *const role_names[] = {[ROLE_SYSTEM] = "system",
                                         [ROLE_DEVELOPER] = "developer",
                                         [ROLE_USER] = "user",
                                         [ROLE_ASSISTANT] = "assistant",
                                         [ROLE_TOOL] = "tool",
                                         "function",
                                         "ipython",
                                         "observation"};

typedef struct {
    Run *run;
    const TemplateHabits *habits;
    size_t index; // Of the request's message, for errors.
    List messages;
    bool has_left_system; // A message of another role has been seen.
    Value pending;        // System text that waits for a user's turn to carry it.
} Shaper;

static Value member(Run *run, Value owner, const char *name) {
    return owner.kind == VALUE_DICT ? dict_get(run, owner.dict, KEY(name)) : (Value){0};
}

static Role role_of(Run *run, Value message) {
    Value name = member(run, message, "role");
    Role role = 0;
    while (role < ROLE_OTHER && !value_is_text(name, role_names[role]))
        role++;
    return role;
}

static void set_role(Run *run, Value message, const char *name) {
    dict_set_named(run, message.dict, "role", value_of_text(run, text_of(name)));
}

static Value joined(Run *run, Value first, const char *separator, Value second) {
    if (first.kind == VALUE_MISSING)
        return second;
    String out = string_concatenate(run, first.string, KEY(separator).string);
    string_append(run, &out, second.string);
    return value_of_string(run, out);
}

static bool is_image(Run *run, Value part) {
    Value type = member(run, part, "type");
    return value_is_text(type, "image_url") || value_is_text(type, "image");
}

// A message's content as one string, with a line for each part. It fails on an image, unless those are skipped.
static Value join_parts(const Shaper *shaper, Value message, bool skips_images) {
    Run *run = shaper->run;
    Value content = member(run, message, "content"), text = {0};
    if (content.kind == VALUE_STRING)
        return content;
    for (size_t i = 0; content.kind == VALUE_LIST && i < content.list->count; i++) {
        Value part = list_at(content.list, i), type = member(run, part, "type");
        if (is_image(run, part) && skips_images)
            continue;
        if (is_image(run, part))
            run_fail(run, "messages[%zu]: the chat template has no place for an image here", shaper->index);
        if (type.kind == VALUE_STRING && !value_is_text(type, "text"))
            run_fail(run, "messages[%zu]: content of type \"%.*s\" is not supported", shaper->index,
                     TEXT_ARGUMENTS(type.string->text));
        if (type.kind != VALUE_STRING || member(run, part, "text").kind != VALUE_STRING)
            run_fail(run, "messages[%zu]: each part of \"content\" needs \"type\" and \"text\" strings", shaper->index);
        text = joined(run, text, "\n", member(run, part, "text"));
    }
    return text.kind == VALUE_MISSING ? value_of_text(run, text_of("")) : text;
}

static Value text_of_message(const Shaper *shaper, Value message) {
    return join_parts(shaper, message, false);
}

// Templates know an image by transformers' name for it, and have no use for its data.
static void shape_images(Run *run, Value content) {
    for (size_t i = 0; content.kind == VALUE_LIST && i < content.list->count; i++) {
        Value part = list_at(content.list, i);
        if (!is_image(run, part))
            continue;
        *part.dict = (Dict){0};
        dict_set_named(run, part.dict, "type", value_of_text(run, text_of("image")));
    }
}

static void shape_content(const Shaper *shaper, Value message) {
    Run *run = shaper->run;
    Role role = role_of(run, message);
    Value content = member(run, message, "content");
    if (content.kind == VALUE_MISSING && role == ROLE_ASSISTANT) {
        if (shaper->habits->absent_content == ABSENT_CONTENT_NONE && value_is_true(member(run, message, "tool_calls")))
            dict_set_named(run, message.dict, "content", NONE);
        else if (shaper->habits->absent_content != ABSENT_CONTENT_OMITTED)
            dict_set_named(run, message.dict, "content", text_of_message(shaper, message));
        return;
    }
    if (content.kind != VALUE_STRING && content.kind != VALUE_LIST)
        run_fail(run, "messages[%zu]: \"content\" must be a string or an array of parts", shaper->index);
    shape_images(run, content);
    Value text = join_parts(shaper, message, !shaper->habits->lacks_parts[role]);
    if (shaper->habits->lacks_parts[role] || !value_is_true(content))
        dict_set_named(run, message.dict, "content", text);
}

// OpenAI's clients send arguments as JSON text, and most templates want a dict. Text that is no object stays text.
static void shape_arguments(const Shaper *shaper, Value function) {
    Run *run = shaper->run;
    Value arguments = member(run, function, "arguments");
    if (shaper->habits->wants_argument_text && arguments.kind == VALUE_DICT) {
        String text = {0};
        print_json(run, &text, arguments, (JsonStyle){0});
        dict_set_named(run, function.dict, "arguments", value_of_string(run, text));
    } else if (!shaper->habits->wants_argument_text && arguments.kind == VALUE_STRING) {
        Value parsed = value_parse_json(run, value_is_true(arguments) ? arguments.string->text : text_of("{}"));
        if (parsed.kind == VALUE_DICT)
            dict_set_named(run, function.dict, "arguments", parsed);
    }
}

static void shape_tool_calls(const Shaper *shaper, Value message) {
    Value calls = member(shaper->run, message, "tool_calls");
    if (calls.kind != VALUE_MISSING && calls.kind != VALUE_LIST)
        run_fail(shaper->run, "messages[%zu]: \"tool_calls\" must be an array", shaper->index);
    for (size_t i = 0; calls.kind == VALUE_LIST && i < calls.list->count; i++)
        shape_arguments(shaper, member(shaper->run, list_at(calls.list, i), "function"));
}

// As transformers does: reasoning goes under both of the names that templates read.
static void alias_reasoning(Run *run, Value message) {
    static const char *const names[] = {"reasoning_content", "thinking", "reasoning"};
    Value reasoning = {0};
    for (size_t i = 0; i < COUNT_OF(names) && reasoning.kind == VALUE_MISSING; i++)
        reasoning = member(run, message, names[i]);
    if (reasoning.kind == VALUE_MISSING)
        return;
    Dict aliased = {0};
    dict_set_named(run, &aliased, "thinking", reasoning);
    dict_update(run, &aliased, message.dict);
    dict_set_named(run, &aliased, "reasoning_content", reasoning);
    *message.dict = aliased;
}

// A copy without its null fields, which transformers drops too.
static Value read_message(const Shaper *shaper, Value given) {
    Run *run = shaper->run;
    Value role = member(run, given, "role"), message = value_of_dict(RUN_NEW(run, Dict, 1));
    if (role.kind != VALUE_STRING)
        run_fail(run, "messages[%zu] must be an object with a \"role\" string", shaper->index);
    for (size_t i = 0; i < COUNT_OF(role_names); i++)
        role.string->from_request &= !value_is_text(role, role_names[i]);
    for (size_t i = 0; i < given.dict->count; i++) {
        const Entry *entry = &given.dict->entries[i];
        if (entry->value.kind != VALUE_NONE)
            dict_set(run, message.dict, entry->key, entry->value);
    }
    bool lacks_developer = shaper->index ? shaper->habits->lacks_later_developer : shaper->habits->lacks_developer;
    if (lacks_developer && role_of(run, message) == ROLE_DEVELOPER)
        set_role(run, message, role_names[ROLE_SYSTEM]);
    shape_content(shaper, message);
    shape_tool_calls(shaper, message);
    alias_reasoning(run, message);
    return message;
}

static Value last_message(const Shaper *shaper) {
    return shaper->messages.count ? list_at(&shaper->messages, shaper->messages.count - 1) : NONE;
}

static void extend_message(const Shaper *shaper, Value message, Value text) {
    Value content = joined(shaper->run, text_of_message(shaper, message), "\n\n", text);
    dict_set_named(shaper->run, message.dict, "content", content);
}

// With no user's turn after it, waiting system text joins the one before it, or becomes one.
static void flush_pending(Shaper *shaper) {
    Run *run = shaper->run;
    if (shaper->pending.kind == VALUE_MISSING)
        return;
    if (role_of(run, last_message(shaper)) == ROLE_USER) {
        extend_message(shaper, last_message(shaper), shaper->pending);
    } else {
        Value message = value_of_dict(RUN_NEW(run, Dict, 1));
        set_role(run, message, role_names[ROLE_USER]);
        dict_set_named(run, message.dict, "content", shaper->pending);
        list_append(run, &shaper->messages, message);
    }
    shaper->pending = (Value){0};
}

static void add_message(Shaper *shaper, Value message) {
    Run *run = shaper->run;
    const TemplateHabits *habits = shaper->habits;
    Role role = role_of(run, message);
    if (role == ROLE_SYSTEM && (shaper->has_left_system ? habits->lacks_later_system : habits->lacks_system)) {
        shaper->pending = joined(run, shaper->pending, "\n\n", text_of_message(shaper, message));
        return;
    }
    if (role == ROLE_SYSTEM && !shaper->has_left_system && shaper->messages.count && habits->lacks_second_system) {
        extend_message(shaper, last_message(shaper), text_of_message(shaper, message));
        return;
    }
    if (role == ROLE_USER && shaper->pending.kind != VALUE_MISSING) {
        Value content = joined(run, shaper->pending, "\n\n", text_of_message(shaper, message));
        dict_set_named(run, message.dict, "content", content);
        shaper->pending = (Value){0};
    }
    if (role != ROLE_TOOL) // Results must follow their call directly.
        flush_pending(shaper);
    shaper->has_left_system |= role != ROLE_SYSTEM && role != ROLE_DEVELOPER;
    list_append(run, &shaper->messages, message);
}

static void mark_end(Run *run, Value message) {
    Value content = member(run, message, "content");
    bool has_parts = content.kind == VALUE_LIST;
    Value owner = has_parts ? list_at(content.list, content.list->count - 1) : message;
    const char *field = has_parts ? "text" : "content";
    if (member(run, owner, field).kind != VALUE_STRING)
        run_fail(run, "the final message has no \"content\" to continue");
    dict_set_named(run, owner.dict, field, joined(run, member(run, owner, field), "", KEY(CONVERSATION_END_MARK)));
}

static Value read_messages(Run *run, const Conversation *conversation) {
    Value given = value_from_json(run, json_member(conversation->request, "messages"), true);
    if (given.kind != VALUE_LIST || !given.list->count)
        run_fail(run, "\"messages\" must be an array of at least one message");
    Shaper shaper = {run, .habits = &conversation->habits};
    for (; shaper.index < given.list->count; shaper.index++)
        add_message(&shaper, read_message(&shaper, list_at(given.list, shaper.index)));
    flush_pending(&shaper);
    if (conversation->marks_end)
        mark_end(run, last_message(&shaper));
    return value_of_list(run, VALUE_LIST, shaper.messages);
}

// Templates ask whether `tools` is none, so an empty array must not look like having tools.
static Value read_tools(Run *run, const Conversation *conversation) {
    Value tools = value_from_json(run, json_member(conversation->request, "tools"), true);
    if (tools.kind != VALUE_NONE && tools.kind != VALUE_LIST)
        run_fail(run, "\"tools\" must be an array");
    for (size_t i = 0; tools.kind == VALUE_LIST && i < tools.list->count; i++) {
        if (list_at(tools.list, i).kind != VALUE_DICT)
            run_fail(run, "tools[%zu] must be an object", i);
    }
    return value_is_true(tools) && !conversation->omits_tools ? tools : NONE;
}

static void read_options(Run *run, Dict *variables, json_object *request) {
    static const char *const reserved[] = {"messages", "tools", "add_generation_prompt", "continue_final_message"};
    Value options = value_from_json(run, json_member(request, "chat_template_kwargs"), true);
    if (options.kind == VALUE_NONE)
        return;
    if (options.kind != VALUE_DICT)
        run_fail(run, "\"chat_template_kwargs\" must be an object");
    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        if (member(run, options, reserved[i]).kind != VALUE_MISSING)
            run_fail(run, "\"%s\" belongs in the request itself, not in \"chat_template_kwargs\"", reserved[i]);
    }
    dict_update(run, variables, options.dict);
}

void conversation_inputs(Run *run, Dict *variables, const void *context) {
    const Conversation *conversation = context;
    dict_update(run, variables, value_from_json(run, conversation->tokens, false).dict);
    dict_set_named(run, variables, "messages", read_messages(run, conversation));
    dict_set_named(run, variables, "tools", read_tools(run, conversation));
    dict_set_named(run, variables, "documents", NONE);
    dict_set_named(run, variables, "add_generation_prompt", value_of_boolean(conversation->adds_generation_prompt));
    read_options(run, variables, conversation->request);
}
