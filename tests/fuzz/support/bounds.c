// Stand-ins, chosen by the linker, that show the address sanitizer where a file or a piece of an arena ends.
#include <stdlib.h>

#include "base/sizes.h"
#include "support.h"

bool __real_mapping_open(Mapping *mapping, const char *path, Error *error);
void __real_mapping_close(Mapping *mapping);
void *__real_arena_allocate(Arena *arena, size_t count, size_t size);
void __asan_poison_memory_region(const volatile void *start, size_t size) __attribute__((weak));

bool __wrap_mapping_open(Mapping *mapping, const char *path, Error *error) {
    Mapping mapped;
    *mapping = (Mapping){0};
    if (!__real_mapping_open(&mapped, path, error))
        return false;
    if (mapped.size) {
        void *copy = malloc(mapped.size);
        REQUIRE(copy);
        *mapping = (Mapping){memcpy(copy, mapped.bytes, mapped.size), mapped.size};
    }
    __real_mapping_close(&mapped);
    return true;
}

void __wrap_mapping_close(Mapping *mapping) {
    free((void *)mapping->bytes);
    *mapping = (Mapping){0};
}

void __wrap_mapping_forget(const void *start, size_t size) {
    (void)start, (void)size;
}

void *__wrap_arena_allocate(Arena *arena, size_t count, size_t size) {
    enum { GAP = 16 };
    size_t bytes;
    if (!__asan_poison_memory_region || !checked_multiply(count, size, &bytes) || bytes > SIZE_MAX - GAP)
        return __real_arena_allocate(arena, count, size);
    char *memory = __real_arena_allocate(arena, bytes + GAP, 1);
    if (memory)
        __asan_poison_memory_region(memory + bytes, GAP);
    return memory;
}
