// From a command's MODEL argument and options to an open model.
#pragma once

#include <inlay/inlay.h>

#include "cli/command.h"

extern const Option model_options[]; // For every command that computes.

json_object *given_model_options(const Arguments *arguments); // For inlay_model_open.

typedef enum { FOR_COMPUTING, FOR_INSPECTING, FOR_TEXT, FOR_FOLLOWING } Purpose;

// Says so on standard error, if the description has weights that the budget leaves in their file.
void note_mapped_weights(const char *name, json_object *facts);

// Opens the first word's model, downloading it if need be. NULL after saying what is wrong.
inlay_model *open_model(const Arguments *arguments, Purpose purpose);
