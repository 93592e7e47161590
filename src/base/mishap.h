// A mishap is a failure that says nothing about the input: memory ran out, or the system could not read. Whoever tries
// something that may rightly fail must pass a mishap on, or would take it for an answer.
#pragma once

#include "base/error.h"

bool is_lack_of_memory(const Error *error);
bool is_mishap(const Error *error);

// Copies what went wrong in the attempt into `error`, and is false, if that was a mishap.
bool check_no_mishap(const Error *attempt, Error *error);
