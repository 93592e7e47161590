// A command is a table of options and a function. main.c lists the commands.
#pragma once

#include <json.h>
#include <stdbool.h>

#include "cli/console.h"

typedef enum {
    OPTION_FLAG,
    OPTION_TEXT,
    OPTION_TEXTS, // May be repeated; gives an array.
    OPTION_COUNT, // 1 to INT32_MAX
    OPTION_INTEGER,
    OPTION_NUMBER,
    OPTION_SIZE, // Such as 8GB; gives bytes.
    OPTION_JSON,
} OptionKind;

// A table of these ends with a zeroed one.
typedef struct {
    const char *name; // Without the dashes.
    OptionKind kind;
    const char *placeholder; // Stands for the value in --help.
    const char *help;
    char letter; // Its short form, if any.
} Option;

typedef struct {
    const struct Command *command;
    char **words; // What is not an option.
    int word_count;
    json_object *values; // Each option given, by name.
} Arguments;

enum { MAX_OPTION_TABLES = 3, MAX_OPTIONS = 64 };

typedef struct Command {
    const char *name;
    const char *usage;   // What follows the name, such as "MODEL [PROMPT]".
    const char *summary; // One line, for the list of commands.
    const char *details; // For its own --help; may be NULL.
    int least_words, most_words;
    const Option *options[MAX_OPTION_TABLES];
    bool distributes;                       // It also takes rank_options.
    int (*run)(const Arguments *arguments); // Returns the exit status. main checks that standard output was written.
} Command;

extern const Command devices_command, export_command;
extern const Command run_command, serve_command, pull_command, list_command, inspect_command, tokenize_command,
    template_command, logits_command, embed_command, rerank_command, convert_command, perplexity_command, bench_command;

extern const Command locate_command, completions_command, manual_command;

extern const Command *const commands[]; // It ends with NULL.
extern const char model_forms[];        // A sentence on what MODEL may be.

// Fills `list`, which has room for MAX_OPTIONS, and ends it with NULL.
void command_options(const Command *command, const Option **list);

// Parses what follows the command's name, argv[0], and runs it or shows its help.
int command_run(const Command *command, int argc, char **argv);

// The value that `text` gives an option, or NULL after saying what is wrong.
json_object *option_parse(const Option *option, const char *text);

bool option_given(const Arguments *arguments, const char *name);
const char *option_text(const Arguments *arguments, const char *name); // NULL unless given.
int option_count(const Arguments *arguments, const char *name, int otherwise);

// If the option was given, puts its value under `key` in options for the library.
void option_pass(const Arguments *arguments, const char *name, json_object *options, const char *key);
