// What lies behind inlay_program, and the cache of compiled ones.
#pragma once

#include <stdatomic.h>

#include "backend/api/builder.h"
#include "backend/backend.h"

typedef struct {
    const Descriptor *tensor;
    size_t start, end; // In bytes.
    bool written;
} Argument;

struct inlay_program {
    atomic_int references;
    Backend *backend;
    int argument_count;
    Argument arguments[];
};

// The program that an equal graph gave with these options, with a new reference; or NULL.
inlay_program *program_cache_find(const Graph *graph, const inlay_compile_options *options);

// It keeps only small graphs without constants, whose programs hold next to no memory.
void program_cache_offer(const Graph *graph, const inlay_compile_options *options, inlay_program *program);
