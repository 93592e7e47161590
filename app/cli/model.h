// From a command's MODEL argument and options to an open model.
#pragma once

#include <inlay/inlay.h>

#include "cli/command.h"

extern const Option model_options[]; // For every command that computes.

json_object *given_model_options(const Arguments *arguments); // For inlay_model_open.

typedef enum { FOR_COMPUTING, FOR_TEXT } Purpose;

// Opens the first word's model, downloading it if need be. NULL after saying what is wrong.
inlay_model *open_model(const Arguments *arguments, Purpose purpose);
