// What to say about a command or an option that does not exist: a typo, or a habit from Ollama or llama.cpp.
#pragma once

#include "cli/command.h"

// Both print one message and return EXIT_USAGE. `options` ends with NULL.
int unknown_command(const char *word);
int unknown_option(const Command *command, const Option **options, const char *word);

// Such as llama.cpp's -sys, which getopt would read as -s with the value "ys".
bool is_foreign_option(const char *word);
