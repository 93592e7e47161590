// One compilation or rendering: its memory, its limits and its way out. All that it allocates is in one arena, so an
// error jumps straight back to run_guarded, and nothing in between checks for one.
#pragma once

#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"

enum { RUN_MAX_DEPTH = 2000, RUN_BYTES_PER_STEP = 16 };

typedef struct {
    Arena arena;
    int64_t steps, step_limit;
    int depth;
    int line;                      // Of the template, for errors; 0 outside it.
    struct json_object *documents; // Parsed during the run. Strings point into them.
    struct Dict *keys;             // Of the request's objects, each held once.
    Error *error;
    jmp_buf escape;
} Run;

// Calls `work` in the C locale and says whether it finished. The caller frees the arena either way.
bool run_guarded(Run *run, void (*work)(Run *, void *), void *context, Error *error);
_Noreturn void run_fail(Run *run, const char *format, ...) PRINTF_LIKE(2);

// Whether a run failed for its limit on steps or on memory.
bool run_was_exhausted(const Error *error);

// Raises the limits for one more input value, so that a long conversation fits and a runaway template stops early.
void run_allow(Run *run, size_t bytes);

void *run_allocate(Run *run, size_t count, size_t size);
#define RUN_NEW(run, Type, count) ((Type *)run_allocate(run, count, sizeof(Type)))

static inline void run_charge(Run *run, size_t steps) {
    run->steps += (int64_t)steps;
    if (run->steps > run->step_limit)
        run_fail(run, "the template takes more than %lld steps", (long long)run->step_limit);
}

static inline void run_charge_bytes(Run *run, size_t bytes) {
    run_charge(run, 1 + bytes / RUN_BYTES_PER_STEP);
}

// Every recursion goes between these two.
static inline void run_enter(Run *run) {
    run_charge(run, 1);
    if (++run->depth > RUN_MAX_DEPTH)
        run_fail(run, "the template nests more than %d levels deep", RUN_MAX_DEPTH);
}

static inline void run_leave(Run *run) {
    run->depth--;
}
