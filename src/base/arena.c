#include "base/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"

enum { ALIGNMENT = 16, CHUNK_BYTES = 64 << 10 };

typedef struct ArenaChunk {
    struct ArenaChunk *next;
    size_t used, capacity;
    alignas(ALIGNMENT) char bytes[];
} Chunk;

static Chunk *add_chunk(Arena *arena, size_t bytes) {
    bool is_large = bytes > CHUNK_BYTES / 4;
    size_t capacity = is_large ? bytes : CHUNK_BYTES;
    if (arena->limit && arena->reserved + capacity > arena->limit)
        return NULL;
    Chunk *chunk = calloc(1, sizeof *chunk + capacity);
    if (!chunk)
        return NULL;
    chunk->capacity = capacity;
    arena->reserved += capacity;
    // A large block goes second, so that the room left in the first chunk is still used.
    Chunk **link = is_large && arena->chunks ? &arena->chunks->next : &arena->chunks;
    chunk->next = *link;
    *link = chunk;
    return chunk;
}

void *arena_allocate(Arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (!checked_multiply(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        return NULL;
    bytes = round_up((int64_t)bytes, ALIGNMENT);
    Chunk *chunk = arena->chunks;
    if (!chunk || chunk->capacity - chunk->used < bytes)
        chunk = add_chunk(arena, bytes);
    if (!chunk)
        return NULL;
    chunk->used += bytes;
    return chunk->bytes + chunk->used - bytes;
}

char *arena_copy(Arena *arena, Text text) {
    char *copy = arena_allocate(arena, text.length + 1, 1);
    if (copy && text.length)
        memcpy(copy, text.data, text.length);
    return copy;
}

char *arena_print(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *printed;
    int length = vasprintf(&printed, format, arguments);
    va_end(arguments);
    if (length < 0)
        return NULL;
    char *copy = arena_copy(arena, (Text){printed, length});
    free(printed);
    return copy;
}

void arena_free(Arena *arena) {
    while (arena->chunks) {
        Chunk *next = arena->chunks->next;
        free(arena->chunks);
        arena->chunks = next;
    }
    arena->reserved = 0;
}
