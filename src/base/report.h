// How results and errors cross the public interface.
#pragma once

#include <stdint.h>

#include "base/buffer.h"

static inline bool check_given(const void *argument, const char *name, Error *error) {
    return argument || fail(error, "the %s is NULL", name);
}

Error *last_error(void); // This thread's.

// Both make the error this thread's last, and return what a public function gives on failure.
void *report_null(const Error *error);
int32_t report_status(const Error *error);

// Hands the buffer's bytes to the caller, or frees them and reports if the error or the buffer has failed. `length` may
// be NULL.
void *hand_over(Buffer *result, uint64_t *length, Error *error);
