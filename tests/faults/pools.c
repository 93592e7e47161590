// Arenas and buffers seldom ask libc for more, but any of their callers may be the one to find none. The linker sends
// those callers here.
#include <errno.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "faults/faults.h"

__typeof__(arena_allocate) __real_arena_allocate, __wrap_arena_allocate;
__typeof__(arena_copy) __real_arena_copy, __wrap_arena_copy;
__typeof__(buffer_extend) __real_buffer_extend, __wrap_buffer_extend;
__typeof__(buffer_append) __real_buffer_append, __wrap_buffer_append;

void *__wrap_arena_allocate(Arena *arena, size_t count, size_t size) {
    return STRIKES("arena_allocate", ENOMEM) ? NULL : __real_arena_allocate(arena, count, size);
}

char *__wrap_arena_copy(Arena *arena, Text text) {
    return STRIKES("arena_copy", ENOMEM) ? NULL : __real_arena_copy(arena, text);
}

void *__wrap_buffer_extend(Buffer *buffer, size_t length) {
    buffer->failed |= (length || !buffer->data) && STRIKES("buffer_extend", ENOMEM);
    return __real_buffer_extend(buffer, length);
}

bool __wrap_buffer_append(Buffer *buffer, const void *bytes, size_t length) {
    buffer->failed |= (length || !buffer->data) && STRIKES("buffer_append", ENOMEM);
    return __real_buffer_append(buffer, bytes, length);
}
