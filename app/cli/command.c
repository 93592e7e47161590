// Parses a command's arguments against its tables of options, and prints its help.
#include "cli/command.h"

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/advice.h"
#include "cli/ranks.h"
#include "cli/values.h"
#include "private/macros.h"

enum { FIRST_LONG_OPTION = 256, HELP_COLUMN = 32 };

static const Option help_option = {"help", OPTION_FLAG, NULL, "show this help", 'h'};

void command_options(const Command *command, const Option **list) {
    for (int table = 0; table < MAX_OPTION_TABLES; table++)
        for (const Option *option = command->options[table]; option && option->name; option++)
            *list++ = option;
    for (const Option *option = rank_options; command->distributes && option->name; option++)
        *list++ = option;
    *list++ = &help_option;
    *list = NULL;
}

static void show_help(const Command *command, const Option **options) {
    printf("Usage: inlay %s%s%s [OPTIONS]\n\n%s\n", command->name, *command->usage ? " " : "", command->usage,
           command->details ? command->details : command->summary);
    puts("\nOptions:");
    for (; *options; options++) {
        const Option *option = *options;
        int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
        width += printf("--%s %s", option->name, option->placeholder ? option->placeholder : "");
        printf("%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 2, "", option->help);
    }
}

static json_object *wrong_value(const Option *option, const char *text, const char *wanted) {
    refuse("%s needs %s, not \"%s\"", option->name, wanted, text);
    return NULL;
}

// "8G", "8GB" and "8GiB", or plain bytes. 0 if it is none of these.
static uint64_t parse_size(const char *text) {
    static const char *const units[] = {"", "k", "kb", "kib", "m", "mb", "mib", "g", "gb", "gib", "t", "tb", "tib"};
    char *unit;
    double amount = strtod(text, &unit);
    unit += *unit == ' ';
    for (int i = 0; i < (int)COUNT_OF(units); i++) {
        int power = (i + 2) / 3;
        double bytes = amount * pow(i % 3 ? 1000 : 1024, power);
        if (strcasecmp(unit, units[i]) == 0 && bytes >= 1 && bytes < 0x1p62)
            return (uint64_t)bytes;
    }
    return 0;
}

json_object *option_parse(const Option *option, const char *text) {
    char *end;
    errno = 0;
    switch (option->kind) {
    case OPTION_FLAG:
        return needed(json_object_new_boolean(true));
    case OPTION_COUNT:
    case OPTION_INTEGER: {
        long long number = strtoll(text, &end, 10);
        bool counts = option->kind == OPTION_COUNT;
        if (end == text || *end || errno || (counts && (number < 1 || number > INT32_MAX)))
            return wrong_value(option, text, counts ? "a whole number from 1 to 2147483647" : "a whole number");
        return needed(json_object_new_int64(number));
    }
    case OPTION_NUMBER: {
        double number = strtod(text, &end);
        if (end == text || *end || !isfinite(number))
            return wrong_value(option, text, "a number");
        return new_number(number);
    }
    case OPTION_SIZE:
        if (!parse_size(text))
            return wrong_value(option, text, "a size such as 8GB");
        return needed(json_object_new_int64((int64_t)parse_size(text)));
    case OPTION_JSON:
        return parse_json(text, strlen(text), option->name);
    default:
        return needed(json_object_new_string(text));
    }
}

static bool store(Arguments *arguments, const Option *option, const char *text) {
    json_object *value = option_parse(option, text);
    if (value && option->kind == OPTION_TEXTS) {
        if (!option_given(arguments, option->name))
            put(arguments->values, option->name, json_object_new_array());
        append(member(arguments->values, option->name), value);
    } else if (value) {
        put(arguments->values, option->name, value);
    }
    return value != NULL;
}

typedef struct {
    struct option names[MAX_OPTIONS];
    char letters[2 * MAX_OPTIONS];
} GetoptTables;

static void fill_tables(GetoptTables *tables, const Option **options) {
    // Words come back in order, and a missing value is told apart from an unknown option.
    char *letter = stpcpy(tables->letters, "-:");
    for (int i = 0; options[i]; i++) {
        bool has_value = options[i]->kind != OPTION_FLAG;
        tables->names[i] = (struct option){options[i]->name, has_value, NULL, FIRST_LONG_OPTION + i};
        if (options[i]->letter)
            *letter++ = options[i]->letter;
        if (options[i]->letter && has_value)
            *letter++ = ':';
    }
}

static const Option *option_for(const Option **options, int code) {
    if (code >= FIRST_LONG_OPTION)
        return options[code - FIRST_LONG_OPTION];
    while (*options && (*options)->letter != code)
        options++;
    return *options;
}

static int parse(Arguments *arguments, const Option **options, int argc, char **argv) {
    GetoptTables tables = {0};
    fill_tables(&tables, options);
    for (int code, at = 1; (code = getopt_long(argc, argv, tables.letters, tables.names, NULL)) != -1; at = optind) {
        if (code == 1)
            arguments->words[arguments->word_count++] = optarg;
        else if (code == ':')
            return bad_usage(arguments->command, "%s needs a value", argv[at]);
        else if (code == '?' || is_foreign_option(argv[at]))
            return unknown_option(arguments->command, options, argv[at]);
        else if (!store(arguments, option_for(options, code), optarg))
            return EXIT_USAGE;
    }
    while (optind < argc)
        arguments->words[arguments->word_count++] = argv[optind++];
    return 0;
}

static int run_parsed(const Arguments *arguments, const Option **options) {
    const Command *command = arguments->command;
    if (option_given(arguments, help_option.name)) {
        show_help(command, options);
        return 0;
    }
    if (arguments->word_count < command->least_words)
        return bad_usage(command, "an argument is missing: inlay %s %s", command->name, command->usage);
    if (arguments->word_count > command->most_words)
        return bad_usage(command, "unexpected argument \"%s\"", arguments->words[command->most_words]);
    return run_on_ranks(arguments);
}

int command_run(const Command *command, int argc, char **argv) {
    const Option *options[MAX_OPTIONS];
    command_options(command, options);
    Arguments arguments = {command, needed(calloc(argc, sizeof(char *))), 0, needed(json_object_new_object())};
    int status = parse(&arguments, options, argc, argv);
    if (status == 0)
        status = run_parsed(&arguments, options);
    json_object_put(arguments.values);
    free(arguments.words);
    return status;
}

bool option_given(const Arguments *arguments, const char *name) {
    return member(arguments->values, name) != NULL;
}

const char *option_text(const Arguments *arguments, const char *name) {
    return json_object_get_string(member(arguments->values, name));
}

int option_count(const Arguments *arguments, const char *name, int otherwise) {
    return option_given(arguments, name) ? json_object_get_int(member(arguments->values, name)) : otherwise;
}

void option_pass(const Arguments *arguments, const char *name, json_object *options, const char *key) {
    if (option_given(arguments, name))
        put(options, key, json_object_get(member(arguments->values, name)));
}
