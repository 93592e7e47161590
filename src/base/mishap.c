#include "base/mishap.h"

#include <errno.h>

#include "base/text.h"

// Scopes go in front, so the cause comes last.
static bool has_cause(const Error *error, const char *cause) {
    return text_ends_with(text_of(error->message), text_of(cause));
}

bool is_lack_of_memory(const Error *error) {
    return has_cause(error, "out of memory") || has_cause(error, strerror(ENOMEM));
}

bool is_mishap(const Error *error) {
    return failed(error) && (is_lack_of_memory(error) || has_cause(error, strerror(EIO)) ||
                             has_cause(error, strerror(EMFILE)) || has_cause(error, strerror(ENFILE)));
}

bool check_no_mishap(const Error *attempt, Error *error) {
    return !is_mishap(attempt) || fail(error, "%s", attempt->message);
}
