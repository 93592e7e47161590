// cmocka, with what it needs first, and a few additions.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

// cmocka's macro would hide the engine's.
#undef fail
#include "base/error.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)

// Also clears the error.
static inline void assert_error(Error *error, const char *part) {
    if (!strstr(error->message, part))
        assert_string_equal(error->message, part);
    *error = (Error){0};
}
