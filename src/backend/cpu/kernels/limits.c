// Measures the machine: arithmetic that touches no memory, and reads that do no arithmetic.
#include "backend/cpu/kernels/ops.h"
#include "base/memory.h"
#include "private/clock.h"

enum { CHAINS = 12, LOOPS = 1 << 18, ITEMS_PER_THREAD = 32, TRIES = 3 };
enum { READ_ITEM_BYTES = 4 << 20, READ_ITEMS = 128, MOST_STREAMS = 8, READ_AHEAD = 2048 };

#define PEAK_TASK(name, INSTRUCTION)                                    \
    static void name(const void *job, int first, int end, int worker) { \
        (void)job, (void)worker;                                        \
        volatile Floats opaque = splat(0);                              \
        Floats operand = opaque, sums[CHAINS];                          \
        unrolled_for (int c = 0; c < CHAINS; c++)                       \
            sums[c] = opaque;                                           \
        for (int64_t i = 0; i < (int64_t)(end - first) * LOOPS; i++)    \
            unrolled_for (int c = 0; c < CHAINS; c++)                   \
                INSTRUCTION(sums[c], operand);                          \
        unrolled_for (int c = 0; c < CHAINS; c++)                       \
            opaque = sums[c];                                           \
    }

PEAK_TASK(integer_peak, PEAK_INTEGER)
PEAK_TASK(float_peak, PEAK_FLOAT)
#ifdef NATIVE_BFLOATS
PEAK_TASK(bfloat_peak, PEAK_BFLOAT)
#endif

typedef struct {
    uint8_t *memory;
    int streams;
} ReadJob;

static void fill(const void *argument, int first, int end, int worker) {
    (void)worker;
    const ReadJob *job = argument;
    memset(job->memory + (size_t)first * READ_ITEM_BYTES, 1, (size_t)(end - first) * READ_ITEM_BYTES);
}

static void read_streams(const void *argument, int first, int end, int worker) {
    (void)worker;
    const ReadJob job = *(const ReadJob *)argument;
    // A little short of a power of two, to spread the streams over the cache's sets.
    size_t length = (size_t)(end - first) * READ_ITEM_BYTES / job.streams - (size_t)5 * ALIGNMENT;
    const uint8_t *start = job.memory + (size_t)first * READ_ITEM_BYTES;
    for (size_t offset = 0; offset < length; offset += ALIGNMENT) {
        for (int stream = 0; stream < job.streams; stream++) {
            const uint8_t *line = start + stream * length + offset;
            prefetch(beyond(line, READ_AHEAD));
            (void)*(const volatile uint8_t *)line;
        }
    }
}

// Items a second, at best.
static double rate(Pool *pool, Task *task, const void *job, int items) {
    double best = 0;
    for (int i = 0; i < TRIES; i++) {
        double start = seconds_now();
        pool_run(pool, task, job, items);
        double now = items / (seconds_now() - start);
        best = now > best ? now : best;
    }
    return best;
}

static double operations(Pool *pool, Task *task, int products_a_lane) {
    return rate(pool, task, NULL, ITEMS_PER_THREAD * pool_thread_count(pool)) * LOOPS * CHAINS * LANES * 2 *
           products_a_lane;
}

bool ISA(measure)(Pool *pool, MachineLimits *limits, Error *error) {
    const size_t size = (size_t)READ_ITEMS * READ_ITEM_BYTES;
    ReadJob job = {memory_reserve(size), 1};
    if (!job.memory)
        return fail_memory(error);
    pool_run(pool, fill, &job, READ_ITEMS);
    *limits = (MachineLimits){0};
    for (; job.streams <= MOST_STREAMS; job.streams *= 2) {
        double bytes = rate(pool, read_streams, &job, READ_ITEMS) * READ_ITEM_BYTES;
        limits->read_bytes = bytes > limits->read_bytes ? bytes : limits->read_bytes;
    }
    memory_release(job.memory, size);
    limits->int8_operations = operations(pool, integer_peak, 4);
#ifdef TOKEN_PAIRS
    limits->int8_operations *= 2;
#endif
    limits->bf16_operations = limits->float_operations = operations(pool, float_peak, 1);
#ifdef NATIVE_BFLOATS
    limits->bf16_operations = operations(pool, bfloat_peak, 2);
#endif
    return true;
}
