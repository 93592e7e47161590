// Memory that is freed all at once. A zeroed Arena is ready to use.
#pragma once

#include "base/error.h"
#include "base/text.h"

typedef struct {
    struct ArenaChunk *chunks;
    size_t reserved;
    size_t limit; // On `reserved`; 0 for none.
} Arena;

// Zeroed and aligned to 16 bytes. NULL on overflow, past the limit, or when memory runs out.
void *arena_allocate(Arena *arena, size_t count, size_t size);
#define ARENA_NEW(arena, Type, count) ((Type *)arena_allocate(arena, count, sizeof(Type)))

// Both results end in a NUL.
char *arena_copy(Arena *arena, Text text);
char *arena_print(Arena *arena, const char *format, ...) PRINTF_LIKE(2);

void arena_free(Arena *arena);
