#include "runtime/generation/events.h"

void events_add(Buffer *events, int kind, int choice, int call, Text text) {
    inlay_event event = {NULL, (int32_t)text.length, kind, choice, call};
    char *record = buffer_extend(events, sizeof event + text.length + 1);
    if (!record)
        return;
    memcpy(record, &event, sizeof event);
    memcpy(record + sizeof event, text.data, text.length);
    record[sizeof event + text.length] = '\0';
}

bool events_next(const Buffer *events, size_t *offset, inlay_event *event) {
    if (*offset >= events->length)
        return false;
    memcpy(event, events->data + *offset, sizeof *event);
    event->text = events->data + *offset + sizeof *event;
    *offset += sizeof *event + event->length + 1;
    return true;
}
