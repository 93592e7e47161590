// Large stretches of memory, straight from the system: zeroed, on huge pages where possible, and free until touched.
#pragma once

#include <stddef.h>

// NULL if there is none left.
void *memory_reserve(size_t size);
void memory_release(void *start, size_t size); // `start` may be NULL.
