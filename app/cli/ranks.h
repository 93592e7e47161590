// --distributed: every rank is started with one command line. Rank 0 runs the command, and the others follow it.
#pragma once

#include "cli/command.h"

extern const Option rank_options[]; // For every command that `distributes`.

// Runs the command, on the ranks if it is asked to. Returns the exit status.
int run_on_ranks(const Arguments *arguments);

// Whether standard input comes from a terminal, even by way of mpirun's pipe.
bool input_is_typed(void);
