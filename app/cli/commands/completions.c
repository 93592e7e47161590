// Completion scripts for three shells, written from the table of commands. A command's words complete as files.
#include <stdio.h>
#include <string.h>

#include "cli/command.h"

typedef struct {
    const char *name;
    void (*begin)(void);
    void (*command)(const Command *command, const Option **options);
    const char *end;
} Shell;

static bool takes_path(const Option *option) {
    static const char *const placeholders[] = {"FILE", "FOLDER", "MODEL", "SCHEMA", NULL};
    for (const char *const *name = placeholders; *name && option->placeholder; name++)
        if (strcmp(option->placeholder, *name) == 0)
            return true;
    return false;
}

// For use between single quotes. The `special` characters get a backslash.
static void print_quoted(const char *text, const char *special) {
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
    }
}

// Bash

static void begin_bash(void) {
    fputs("_inlay() {\n    local word=${COMP_WORDS[COMP_CWORD]} offered= commands='help", stdout);
    for (const Command *const *command = commands; *command; command++)
        printf(" %s", (*command)->name);
    puts("'\n    case $COMP_CWORD:${COMP_WORDS[1]}:$word in\n"
         "    1:*) offered=\"$commands --help --version\" ;;\n"
         "    2:help:*) offered=$commands ;;");
}

static void print_for_bash(const Command *command, const Option **options) {
    printf("    *:%s:-*) offered='", command->name);
    for (; *options; options++)
        printf("--%s%s", (*options)->name, options[1] ? " " : "' ;;\n");
}

// Zsh

static void begin_zsh(void) {
    puts("#compdef inlay\nlocal -a subcommands=(");
    for (const Command *const *command = commands; *command; command++) {
        printf("    '%s:", (*command)->name);
        print_quoted((*command)->summary, "\\");
        puts("'");
    }
    puts(
        ")\nif (( CURRENT == 2 )) || [[ $words[2] == help ]]; then\n    _describe command subcommands\n    return\nfi\n"
        "shift words\n(( CURRENT-- ))\ncase $words[1] in");
}

static void print_for_zsh(const Command *command, const Option **options) {
    printf("%s)\n    _arguments -S", command->name);
    for (const Option *option; (option = *options); options++) {
        printf(" \\\n        %s", option->kind == OPTION_TEXTS ? "'*'" : "");
        if (option->letter)
            printf("{-%c,--%s}'[", option->letter, option->name);
        else
            printf("'--%s[", option->name);
        print_quoted(option->help, "\\[]");
        if (option->placeholder) {
            fputs("]:", stdout);
            print_quoted(option->placeholder, "\\:");
            printf(":%s'", takes_path(option) ? "_files" : " ");
        } else {
            fputs("]'", stdout);
        }
    }
    printf("%s\n    ;;\n", command->most_words ? " \\\n        '*:file:_files'" : "");
}

// Fish

static void begin_fish(void) {
    puts("complete -c inlay -n __fish_use_subcommand -f -l version -d 'Print the version'");
}

static void print_for_fish(const Command *command, const Option **options) {
    printf("complete -c inlay -n __fish_use_subcommand -f -a %s -d '", command->name);
    print_quoted(command->summary, "\\");
    puts("'");
    for (const Option *option; (option = *options); options++) {
        printf("complete -c inlay -n '__fish_seen_subcommand_from %s' -l %s", command->name, option->name);
        if (option->letter)
            printf(" -s %c", option->letter);
        printf("%s -d '", takes_path(option) ? " -r" : option->placeholder ? " -x" : "");
        print_quoted(option->help, "\\");
        puts("'");
    }
}

static const Shell shells[] = {
    {"bash", begin_bash, print_for_bash,
     "    esac\n    mapfile -t COMPREPLY < <(compgen -W \"$offered\" -- \"$word\")\n}\n"
     "complete -o default -F _inlay inlay\n"},
    {"zsh", begin_zsh, print_for_zsh, "esac\n"},
    {"fish", begin_fish, print_for_fish, ""},
    {0},
};

static int print_completions(const Arguments *arguments) {
    const Shell *shell = shells;
    while (shell->name && strcmp(shell->name, arguments->words[0]) != 0)
        shell++;
    if (!shell->name)
        return bad_usage(arguments->command, "the shell is bash, zsh or fish, not \"%s\"", arguments->words[0]);
    shell->begin();
    for (const Command *const *command = commands; *command; command++) {
        const Option *options[MAX_OPTIONS];
        command_options(*command, options);
        shell->command(*command, options);
    }
    fputs(shell->end, stdout);
    return 0;
}

const Command completions_command = {
    .name = "completions",
    .usage = "SHELL",
    .summary = "Print the completion script for bash, zsh or fish",
    .least_words = 1,
    .most_words = 1,
    .run = print_completions,
};
