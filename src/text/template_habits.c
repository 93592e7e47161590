// Finds out what a template cannot take, by giving it marked words and looking for them in the prompt.
#include "base/mishap.h"
#include "text/conversation.h"

// The probes are JSON. Each "@" begins a word that must reach the prompt.
#define MESSAGE(role, content) "{\"role\":\"" role "\",\"content\":" content "}"
#define SAYS(role, text) MESSAGE(role, "\"" text "\"")
#define TWO_PARTS "[{\"type\":\"text\",\"text\":\"@a\"},{\"type\":\"text\",\"text\":\"@b\"}]"
#define PARTS(role) MESSAGE(role, TWO_PARTS)
#define QUESTION SAYS("user", "question")
#define ANSWER SAYS("assistant", "answer")
#define CALL(argument)                                                                                  \
    "{\"role\":\"assistant\",\"tool_calls\":[{\"id\":\"call00001\",\"type\":\"function\",\"function\":" \
    "{\"name\":\"probe\",\"arguments\":{\"key\":\"" argument "\"}}}]}"
#define RESULT(content) "{\"role\":\"tool\",\"tool_call_id\":\"call00001\",\"name\":\"probe\",\"content\":" content "}"
#define TOOL                                                                                               \
    "{\"type\":\"function\",\"function\":{\"name\":\"probe\",\"description\":\"Probes.\",\"parameters\":{" \
    "\"type\":\"object\",\"properties\":{\"key\":{\"type\":\"string\",\"description\":\"A "                \
    "key.\"}},\"required\":[\"key\"]}}}"
#define LATER(role) SAYS(role, "@a") "," QUESTION "," SAYS(role, "@b") "," ANSWER "," SAYS(role, "@c") "," QUESTION

typedef struct {
    const Jinja *jinja;
    json_object *tokens;
    TemplateHabits habits;
    bool has_tools;
    Error *error;
} Prober;

// From worst to best. A word is garbled when the dict around it was printed.
typedef enum { OUTCOME_FAILED, OUTCOME_LOST, OUTCOME_GARBLED, OUTCOME_KEPT } Outcome;

static bool holds(Text text, Text part) {
    return memmem(text.data, text.length, part.data, part.length) != NULL;
}

static Outcome judge(Text prompt, const char *messages) {
    for (const char *word = messages; (word = strchr(word, '@')); word++) {
        if (!holds(prompt, (Text){word, 2}))
            return OUTCOME_LOST;
    }
    bool is_garbled = holds(prompt, text_of("': '@")) || holds(prompt, text_of("\"text\": \"@"));
    return is_garbled ? OUTCOME_GARBLED : OUTCOME_KEPT;
}

static Outcome probe(const Prober *prober, const char *messages) {
    if (failed(prober->error))
        return OUTCOME_FAILED;
    Buffer json = {0}, prompt = {0}, plain = {0};
    Error refusal = {0};
    if (!buffer_print(&json, "{\"messages\":[%s],\"tools\":[%s]}", messages, prober->has_tools ? TOOL : ""))
        fail_memory(&refusal);
    Conversation conversation = {json_parse(buffer_text(&json), &refusal), prober->tokens, prober->habits,
                                 .adds_generation_prompt = true};
    Outcome outcome = conversation.request &&
                              jinja_render(prober->jinja, conversation_inputs, &conversation, &prompt, &plain, &refusal)
                          ? judge(buffer_text(&prompt), messages)
                          : OUTCOME_FAILED;
    // Each of the other probes would take as long.
    if (check_no_mishap(&refusal, prober->error) && run_was_exhausted(&refusal))
        error_set(prober->error, "%s", refusal.message);
    json_object_put(conversation.request);
    buffer_free(&json);
    buffer_free(&prompt);
    buffer_free(&plain);
    return outcome;
}

static bool loses(const Prober *prober, const char *messages) {
    return probe(prober, messages) != OUTCOME_KEPT;
}

// The first way of passing a tool call that does best.
static TemplateHabits find_call_habits(Prober prober) {
    TemplateHabits best = prober.habits;
    Outcome best_outcome = OUTCOME_FAILED;
    for (int as_text = 0; as_text < 2; as_text++) {
        for (AbsentContent absent = 0; absent <= ABSENT_CONTENT_EMPTY && best_outcome != OUTCOME_KEPT; absent++) {
            prober.habits.wants_argument_text = as_text;
            prober.habits.absent_content = absent;
            Outcome outcome = probe(&prober, QUESTION "," CALL("@a") "," RESULT("\"result\""));
            if (outcome > best_outcome) {
                best = prober.habits;
                best_outcome = outcome;
            }
        }
    }
    return best;
}

TemplateHabits template_habits(const Jinja *jinja, Text source, json_object *tokens, Error *error) {
    Prober prober = {jinja, tokens, .has_tools = false, error};
    prober.has_tools = probe(&prober, QUESTION) == OUTCOME_FAILED; // A template for tool use may insist on them.
    Prober with_tools = {jinja, tokens, .has_tools = true, error};
    TemplateHabits habits = with_tools.habits = find_call_habits(with_tools);

    habits.lacks_user =
        probe(&prober, SAYS("user", "@a")) == OUTCOME_LOST && probe(&prober, PARTS("user")) == OUTCOME_LOST;

    // Many templates print any role that they are given, though the model has never seen this one.
    bool names_developer = holds(source, text_of("'developer'")) || holds(source, text_of("\"developer\""));
    habits.lacks_developer = !names_developer || loses(&prober, SAYS("developer", "@a") "," QUESTION);
    habits.lacks_later_developer = habits.lacks_developer || loses(&prober, LATER("developer"));
    habits.lacks_system = loses(&prober, SAYS("system", "@a") "," QUESTION);
    habits.lacks_second_system = loses(&prober, SAYS("system", "@a") "," SAYS("system", "@b") "," QUESTION);
    habits.lacks_later_system = loses(&prober, LATER("system"));

    habits.lacks_parts[ROLE_SYSTEM] = loses(&prober, PARTS("system") "," QUESTION);
    habits.lacks_parts[ROLE_DEVELOPER] = loses(&prober, PARTS("developer") "," QUESTION);
    habits.lacks_parts[ROLE_USER] = loses(&prober, PARTS("user"));
    habits.lacks_parts[ROLE_ASSISTANT] = loses(&prober, QUESTION "," PARTS("assistant") "," QUESTION);
    habits.lacks_parts[ROLE_TOOL] = loses(&with_tools, QUESTION "," CALL("value") "," RESULT(TWO_PARTS));
    habits.lacks_parts[ROLE_OTHER] = true;
    return habits;
}
