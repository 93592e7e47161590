#include "cli/advice.h"

#include <string.h>

enum { LONGEST_NAME = 32, MOST_SLIPS = 2 };

// Other programs' words, with spaces between them, and either Inlay's own name for the same thing or a remark.
typedef struct {
    const char *words, *own, *remark;
} Habit;

static const Habit command_habits[] = {
    {"chat generate", .own = "run"},
    {"ls", .own = "list"},
    {"show info", .own = "inspect"},
    {"download", .own = "pull"},
    {"quantize quantise create", .own = "convert"},
    {"-v -V", .own = "--version"},
    {"rm remove delete", .remark = "delete the models--owner--name folder in the path that `inlay list --json` gives"},
    {"ps", .remark = "a server lists its loaded models at /api/ps"},
    {"stop", .remark = "a server unloads a model after --keep-alive, or for a request with \"keep_alive\": 0"},
    {0},
};

static const Habit option_habits[] = {
    {"--ctx-size --num-ctx", .own = "context"},
    {"--n-predict --predict --num-predict", .own = "max-tokens"},
    {"-sys --system-prompt", .own = "system"},
    {"--repeat-penalty", .own = "repetition-penalty"},
    {"--repeat-last-n", .own = "repetition-window"},
    {"-ctk -ctv --cache-type-k --cache-type-v", .own = "cache"},
    {"-md --model-draft", .own = "draft"},
    {"-np", .own = "parallel"},
    {"-tb --threads-batch", .own = "threads"},
    {"-no-cnv --no-conversation", .own = "raw"},
    {"-j --json-schema --format", .own = "schema"},
    {"--think", .own = "reasoning-effort"},
    {"--verbose", .own = "stats"},
    {"--keepalive", .own = "keep-alive"},
    {"-m --model -hf --hf-repo", .remark = "name the model after the command, without an option"},
    {"-p --prompt", .remark = "`inlay run` takes the prompt after the model, without an option"},
    {"-ngl --n-gpu-layers --gpu-layers", .remark = "--backend chooses the device, from those in `inlay devices`"},
    {"-fa --flash-attn --jinja -cnv", .remark = "it is not needed"},
    {0},
};

static const Habit *find_habit(const Habit *habit, const char *word, size_t length) {
    for (; habit->words; habit++)
        for (const char *at = habit->words; *at; at += strspn(at, " ")) {
            size_t own_length = strcspn(at, " ");
            if (own_length == length && memcmp(at, word, length) == 0)
                return habit;
            at += own_length;
        }
    return NULL;
}

bool is_foreign_option(const char *word) {
    return strlen(word) > strlen("-s") && word[1] != '-' && find_habit(option_habits, word, strlen(word));
}

// Whether so many slips turn one into the other. A slip adds, drops or changes a letter, or exchanges two.
static bool is_within(const char *typed, const char *name, int slips) {
    for (; *typed && *typed == *name; name++)
        typed++;
    if ((!*typed && !*name) || slips == 0)
        return !*typed && !*name;
    bool is_exchange = *typed && *name && typed[0] == name[1] && typed[1] == name[0];
    return (*typed && is_within(typed + 1, name, slips - 1)) || (*name && is_within(typed, name + 1, slips - 1)) ||
           (*typed && *name && is_within(typed + 1, name + 1, slips - 1)) ||
           (is_exchange && is_within(typed + 2, name + 2, slips - 1));
}

// The nearest of the names, which end with NULL; or NULL. A short word is near to too many, so it gets fewer slips.
static const char *nearest(const char *typed, const char **names) {
    for (int slips = 0; slips <= MOST_SLIPS && 3 * slips <= (int)strlen(typed); slips++)
        for (const char **name = names; *name; name++)
            if (is_within(typed, *name, slips))
                return *name;
    return NULL;
}

int unknown_command(const char *word) {
    const char *names[MAX_OPTIONS] = {0};
    for (int i = 0; commands[i]; i++)
        names[i] = commands[i]->name;
    const Habit *habit = find_habit(command_habits, word, strlen(word));
    const char *own = habit ? habit->own : nearest(word, names);
    if (own)
        return bad_usage(NULL, "there is no command \"%s\": try `inlay %s`", word, own);
    if (habit)
        return bad_usage(NULL, "there is no command \"%s\": %s", word, habit->remark);
    if (strpbrk(word, "/.:") || *word == '-')
        return bad_usage(NULL, "there is no command \"%s\": a command comes first, as in `inlay run MODEL`", word);
    return bad_usage(NULL, "there is no command \"%s\"", word);
}

int unknown_option(const Command *command, const Option **options, const char *word) {
    const char *names[MAX_OPTIONS] = {0};
    for (int i = 0; options[i]; i++)
        names[i] = options[i]->name;
    const size_t length = strcspn(word, "="), dashes = strspn(word, "-");
    char typed[LONGEST_NAME] = "";
    if (length < sizeof typed)
        memcpy(typed, word + dashes, length - dashes);
    const Habit *habit = find_habit(option_habits, word, length);
    if (habit && habit->remark)
        return bad_usage(command, "unknown option \"%s\": %s", word, habit->remark);
    const char *own = nearest(habit ? habit->own : typed, names);
    if (own && dashes == 2 && word[length] && strcmp(own, typed) == 0)
        return bad_usage(command, "--%s takes no value", own);
    if (own)
        return bad_usage(command, "unknown option \"%s\": try --%s", word, own);
    return bad_usage(command, "unknown option \"%s\"", word);
}
