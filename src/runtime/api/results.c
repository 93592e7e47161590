// How results and errors cross the public interface.
#include <stdlib.h>
#include <utf8proc.h>

#include "runtime/api/handles.h"

static _Thread_local Error last_error;

const char *inlay_version(void) {
    return INLAY_VERSION;
}

const char *inlay_last_error(void) {
    return last_error.message;
}

void inlay_free(void *result) {
    free(result);
}

// A message may quote a damaged file, or be cut inside a character.
static void mend_encoding(char *message) {
    while (*message) {
        int32_t point;
        ptrdiff_t length = utf8proc_iterate((const uint8_t *)message, (ptrdiff_t)strlen(message), &point);
        if (length < 0)
            *message = '?';
        message += length < 0 ? 1 : length;
    }
}

void *report_null(const Error *error) {
    last_error = *error;
    mend_encoding(last_error.message);
    return NULL;
}

int32_t report_status(const Error *error) {
    report_null(error);
    return -1;
}

void *hand_over(Buffer *result, uint64_t *length, Error *error) {
    // An empty result must not be NULL either.
    if (!buffer_extend(result, 0))
        fail_memory(error);
    if (length)
        *length = failed(error) ? 0 : result->length;
    if (!failed(error))
        return result->data;
    buffer_free(result);
    return report_null(error);
}
