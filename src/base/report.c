#include "base/report.h"

Error *last_error(void) {
    static _Thread_local Error last;
    return &last;
}

void *report_null(const Error *error) {
    *last_error() = *error;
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
