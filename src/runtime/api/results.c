// The version, the last error, and freeing results.
#include <inlay/inlay.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "base/report.h"

const char *inlay_version(void) {
    return INLAY_VERSION;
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

const char *inlay_last_error(void) {
    mend_encoding(last_error()->message);
    return last_error()->message;
}
