// A scenario tries again whatever fails, on the same objects. So its output never changes, and only its errors do.
#pragma once

#include <inlay/tensor.h>
#include <stddef.h>

// Prints the library's error, and ends the program if there have been too many.
void note_failure(void);

#define UNTIL(succeeds) \
    while (!(succeeds)) \
    note_failure()

void print_digest(const void *bytes, size_t size);

// Builds, compiles and runs a graph of the tensor library.
void run_tensors(const char *kind);
