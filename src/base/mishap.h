// Passing on the failures that say nothing about the input.
#pragma once

#include "base/error.h"
#include "private/mishap.h"

static inline bool is_mishap(const Error *error) {
    return message_is_mishap(error->message);
}

// Copies what went wrong in the attempt into `error`, and is false, if that was a mishap.
static inline bool check_no_mishap(const Error *attempt, Error *error) {
    return !is_mishap(attempt) || fail(error, "%s", attempt->message);
}
