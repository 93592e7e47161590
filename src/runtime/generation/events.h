// A queue of a reply's events, packed into a Buffer. Whoever appends checks the buffer's `failed` afterwards.
#pragma once

#include <inlay/inlay.h>

#include "files/json_build.h"

void events_add(Buffer *events, int kind, int choice, int call, Text text);

// The event at `*offset`, which moves past it. Its text lies in the buffer. False at the end.
bool events_next(const Buffer *events, size_t *offset, inlay_event *event);
