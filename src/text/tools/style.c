#include "text/tools/style.h"

#include "base/mishap.h"
#include "base/sizes.h"
#include "files/json.h"

// clang-format off
#define MARKER(text) {PIECE_MARKER, text}
#define LAYOUT(text) {PIECE_LAYOUT, text}
#define NAME {PIECE_NAME, NULL}
#define ARGUMENTS {PIECE_ARGUMENTS, NULL}
// clang-format on

// The first also serves templates that have none of them.
static const CallFormat formats[] = {
    {"hermes",
     "<tool_call>{\"name\":\"probe\",\"arguments\":{\"key\":\"@first\"}}</tool_call>",
     {MARKER("<tool_call>"), LAYOUT("\n"), {PIECE_OBJECT, "arguments"}, LAYOUT("\n"), MARKER("</tool_call>")},
     .separator = "\n",
     .handover = "<tool_response>"},
    {"qwen-xml",
     "<tool_call><function=probe><parameter=key>@first</parameter></function></tool_call>",
     {MARKER("<tool_call>"), LAYOUT("\n"), MARKER("<function="), NAME, MARKER(">"), LAYOUT("\n"), ARGUMENTS,
      MARKER("</function>"), LAYOUT("\n"), MARKER("</tool_call>")},
     .second_start = 2,
     .separator = "\n",
     .handover = "<tool_response>",
     .tags = {"<parameter=", ">", "", "</parameter>", .padding = "\n", .after_all = "</function>"}},
    {"glm",
     "<tool_call>probe<arg_key>key</arg_key><arg_value>@first</arg_value></tool_call>",
     {MARKER("<tool_call>"), NAME, LAYOUT(""), ARGUMENTS, MARKER("</tool_call>")},
     .separator = "",
     .handover = "<|observation|>",
     .tags = {"<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>", .padding = "", .after_all = "</tool_call>"}},
    {"llama3",
     "<|end_header_id|>{\"name\":\"probe\",\"parameters\":{\"key\":\"@first\"}}",
     {{PIECE_OBJECT, "parameters"}},
     .handover = "<|eom_id|>"},
    {"mistral-list",
     "[TOOL_CALLS][{\"name\":\"probe\",\"arguments\":{\"key\":\"@first\"}",
     {MARKER("[TOOL_CALLS]"), LAYOUT(""), {PIECE_LIST, "arguments"}},
     .has_short_ids = true},
    {"mistral",
     "[TOOL_CALLS]probe[",
     {MARKER("[TOOL_CALLS]"), LAYOUT(""), NAME, {PIECE_ID, "[CALL_ID]"}, MARKER("[ARGS]"), LAYOUT(""), ARGUMENTS},
     .separator = "",
     .has_short_ids = true},
    {"gemma4",
     "<|tool_call>call:probe{key:<|\"|>@first<|\"|>}<tool_call|>",
     {MARKER("<|tool_call>"), MARKER("call:"), NAME, ARGUMENTS, LAYOUT(""), MARKER("<tool_call|>")},
     .separator = "",
     .handover = "<|tool_response>",
     .quote = "<|\"|>"},
    {"harmony", HARMONY_RECIPIENT "probe", {LAYOUT(""), ARGUMENTS}, .handover = "<|call|>", .has_recipient = true},
};

// The first is also the guess for a template that names none.
static const ThinkingTags thinking_tags[] = {
    {"<think>", "</think>", ""},
    {"[THINK]", "[/THINK]", ""},
    {"<|channel>", "<channel|>", "thought"},
    {"<seed:think>", "</seed:think>", ""},
    {"<mm:think>", "</mm:think>", ""},
    {"<ifm|think>", "</ifm|think>", ""},
    {"<think:opensource>", "</think:opensource>", ""},
    {"<|START_THINKING|>", "<|END_THINKING|>", ""},
};

// The probes are JSON. Each "@" begins a word that should reach the prompt.
#define QUESTION "{\"role\":\"user\",\"content\":\"question\"}"
#define CALL(id, value)                                                                                                \
    "{\"id\":\"" id "\",\"type\":\"function\",\"function\":{\"name\":\"probe\",\"arguments\":{\"key\":\"" value "\"}}" \
    "}"
#define CALLS(calls) ",{\"role\":\"assistant\",\"tool_calls\":[" calls "]}"
#define RESULT(id) ",{\"role\":\"tool\",\"tool_call_id\":\"" id "\",\"name\":\"probe\",\"content\":\"@result\"}"
#define ONE_CALL QUESTION CALLS(CALL("call00001", "@first")) RESULT("call00001")
#define TWO_CALLS                                                                                                      \
    QUESTION CALLS(CALL("call00001", "@first") "," CALL("call00002", "@second")) RESULT("call00001") RESULT("call0000" \
                                                                                                            "2")
#define BARE_TOOL "{\"type\":\"function\",\"function\":{\"name\":\"probe\"}}"
#define TOOL                                                                                               \
    "{\"type\":\"function\",\"function\":{\"name\":\"probe\",\"description\":\"@purpose\",\"parameters\":" \
    "{\"type\":\"object\",\"properties\":{\"key\":{\"type\":\"string\",\"description\":\"A key.\"}},"      \
    "\"required\":[\"key\"]}}}"

// The prompt without its white space. It is empty if the template refuses.
static Text probe(ChatStyle *style, const ChatTemplate *chat, const char *messages, const char *tool,
                  ChatPrompt *prompt) {
    Buffer json = {0};
    buffer_print(&json, "{\"messages\":[%s],\"tools\":[%s]}", messages, tool);
    Error refusal = {0};
    json_object *request = json_parse(buffer_text(&json), &refusal);
    if (request)
        chat_template_render(chat, request, prompt, &refusal);
    style->failed |= json.failed || is_mishap(&refusal);
    json_object_put(request);
    buffer_free(&json);
    size_t kept = 0;
    for (size_t i = 0; i < prompt->text.length; i++)
        if (!byte_is_blank(prompt->text.data[i]))
            prompt->text.data[kept++] = prompt->text.data[i];
    buffer_truncate(&prompt->text, kept);
    return buffer_text(&prompt->text);
}

static const CallFormat *format_in(Text prompt) {
    for (size_t i = 0; text_holds(prompt, "@purpose") && text_holds(prompt, "@result") && i < COUNT_OF(formats); i++)
        if (text_holds(prompt, formats[i].signature))
            return &formats[i];
    return NULL;
}

static void find_format(ChatStyle *style, const ChatTemplate *chat) {
    ChatPrompt prompt = {0};
    const CallFormat *format = format_in(probe(style, chat, ONE_CALL, TOOL, &prompt));
    style->is_native = format && (!format->has_recipient || style->has_channels);
    style->format = style->is_native ? format : &formats[0];
    if (style->is_native) {
        Text without_tools = probe(style, chat, ONE_CALL, "", &prompt);
        style->needs_tools = !text_holds(without_tools, "@first") || !text_holds(without_tools, "@result");
        style->needs_single_calls = !text_holds(probe(style, chat, TWO_CALLS, TOOL, &prompt), "@second");
        style->needs_whole_tools = !probe(style, chat, QUESTION, BARE_TOOL, &prompt).length;
    }
    chat_prompt_free(&prompt);
}

ChatStyle chat_style(const ChatTemplate *chat) {
    Text source = chat_template_source(chat);
    ChatStyle style = {.thinking = &thinking_tags[0],
                       .has_channels = text_holds(source, HARMONY_CHANNEL) && text_holds(source, HARMONY_MESSAGE),
                       .has_switch = text_holds(source, "enable_thinking")};
    style.thinks = style.has_channels;
    for (size_t i = 0; i < COUNT_OF(thinking_tags); i++) {
        if (text_holds(source, thinking_tags[i].opener) || text_holds(source, thinking_tags[i].closer)) {
            style.thinking = &thinking_tags[i];
            style.thinks = true;
        }
    }
    find_format(&style, chat);
    return style;
}
