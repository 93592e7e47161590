#include "text/jinja/run.h"

#include <json-c/json.h>
#include <locale.h>

#include "base/sizes.h"

enum { BASE_STEPS = 20000000, STEPS_PER_VALUE = 20000, STEPS_PER_BYTE = 16, MOST_STEPS = 1000000000 };
enum { BASE_MIB = 128, MEMORY_PER_VALUE = 16 << 10, MEMORY_PER_BYTE = 64, MOST_MIB = 2048 };

static bool attempt(Run *run, void (*work)(Run *, void *), void *context) {
    if (setjmp(run->escape))
        return false;
    work(run, context);
    return true;
}

bool run_guarded(Run *run, void (*work)(Run *, void *), void *context, Error *error) {
    *run = (Run){.arena.limit = (size_t)BASE_MIB << 20, .step_limit = BASE_STEPS, .error = error};
    locale_t neutral = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!neutral)
        return fail_memory(error);
    locale_t previous = uselocale(neutral);
    bool finished = attempt(run, work, context);
    uselocale(previous);
    freelocale(neutral);
    json_object_put(run->documents);
    return finished;
}

void run_fail(Run *run, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(run->error, format, arguments);
    va_end(arguments);
    if (run->line)
        error_add_scope(run->error, "line %d", run->line);
    longjmp(run->escape, 1);
}

bool run_was_exhausted(const Error *error) {
    return strstr(error->message, "the template takes more than") || strstr(error->message, "the template may use");
}

void run_allow(Run *run, size_t bytes) {
    run->step_limit = smaller(run->step_limit + STEPS_PER_VALUE + (int64_t)bytes * STEPS_PER_BYTE, MOST_STEPS);
    size_t memory = run->arena.limit + MEMORY_PER_VALUE + bytes * MEMORY_PER_BYTE;
    run->arena.limit = smaller((int64_t)memory, (int64_t)MOST_MIB << 20);
}

void *run_allocate(Run *run, size_t count, size_t size) {
    void *memory = arena_allocate(&run->arena, count, size);
    if (memory)
        return memory;
    size_t room = run->arena.limit - run->arena.reserved;
    if (room < 1 << 20 || (size && count > room / size))
        run_fail(run, "out of memory: the template may use %zu MiB", run->arena.limit >> 20);
    run_fail(run, "out of memory");
}
