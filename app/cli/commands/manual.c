// The man page, written from the table of commands.
#include <inlay/inlay.h>
#include <stdio.h>

#include "cli/command.h"

// Whatever roff would take for markup stays text.
static void print_text(const char *text) {
    for (const char *at = text; *at; at++) {
        if (*at == '.' && (at == text || at[-1] == '\n'))
            fputs("\\&", stdout);
        const char *escape = *at == '\\'   ? "\\e"
                             : *at == '-'  ? "\\-"
                             : *at == '\'' ? "\\(aq"
                             : *at == '`'  ? "\\(ga"
                             : *at == '\n' ? "\n.br\n"
                                           : (char[]){*at, '\0'};
        fputs(escape, stdout);
    }
}

static void print_line(const char *markup, const char *text) {
    fputs(markup, stdout);
    print_text(text);
    putchar('\n');
}

static void print_option(const Option *option) {
    puts(".TP");
    if (option->letter)
        printf("\\fB\\-%c\\fR, ", option->letter);
    fputs("\\fB\\-\\-", stdout);
    print_text(option->name);
    if (option->placeholder) {
        fputs("\\fR \\fI", stdout);
        print_text(option->placeholder);
    }
    print_line("\\fR\n", option->help);
}

static void print_command(const Command *command) {
    printf(".SS inlay %s", command->name);
    print_line(*command->usage ? " " : "", command->usage);
    print_text(command->summary);
    puts(".");
    if (command->details)
        print_line(".PP\n", command->details);
    const Option *options[MAX_OPTIONS];
    command_options(command, options);
    for (const Option **option = options; *option; option++)
        print_option(*option);
}

static int print_manual(const Arguments *arguments) {
    (void)arguments;
    printf(".TH INLAY 1 \"\" \"Inlay %s\"\n.nh\n.ad l\n", inlay_version());
    puts(".SH NAME\ninlay \\- run language models\n"
         ".SH SYNOPSIS\n.B inlay\n.I COMMAND\n.RI [ ARGUMENTS ]\n.br\n.B inlay \\-\\-version");
    print_line(".SH DESCRIPTION\n", model_forms);
    puts(".PP\nResults go to standard output, and everything else to standard error.\n.SH COMMANDS");
    for (const Command *const *command = commands; *command; command++)
        print_command(*command);
    printf(".SH EXIT STATUS\n0 on success, %d after a refusal, and %d for bad usage.\n", EXIT_REFUSED, EXIT_USAGE);
    return 0;
}

const Command manual_command = {
    .name = "manual",
    .usage = "",
    .summary = "Print the man page",
    .details = "Prints the man page. Read it with: inlay manual | man -l -",
    .run = print_manual,
};
