#include "backend/cpu/residency.h"

#include <stdlib.h>

typedef struct {
    Call *call;
    size_t bytes; // That holding its matrices takes.
    double reads; // Of each byte, by a token.
} Candidate;

static const Kernel *kernel_of(const InstructionSet *set, const Call *call) {
    return set->ops[call->node->op];
}

CallBytes calls_bytes(const InstructionSet *set, const Call *calls, int count) {
    CallBytes bytes = {0};
    for (const Call *call = calls; call < calls + count; call++) {
        bytes.prepared += call_prepared_bytes(kernel_of(set, call), call);
        bytes.scratch = larger((int64_t)bytes.scratch, (int64_t)call_scratch_bytes(kernel_of(set, call), call));
    }
    return bytes;
}

static size_t held_bytes(const InstructionSet *set, const Call *calls, int count) {
    CallBytes bytes = calls_bytes(set, calls, count);
    return bytes.prepared + bytes.scratch * pool_thread_count(calls->pool);
}

static Candidate map_call(const InstructionSet *set, Call *call) {
    const Node *node = call->node;
    size_t resident = call_prepared_bytes(kernel_of(set, call), call);
    call->mapped = true;
    return (Candidate){call, resident - call_prepared_bytes(kernel_of(set, call), call),
                       node->op == OP_ROUTED ? (double)node->routed.slots / node->routed.count : 1};
}

static int most_read_first(const void *first, const void *second) {
    const Candidate *a = first, *b = second;
    if (a->reads != b->reads)
        return a->reads > b->reads ? -1 : 1;
    return (a->call > b->call) - (a->call < b->call);
}

bool choose_resident(const InstructionSet *set, Call *calls, int count, size_t fixed, size_t budget,
                     Footprint *footprint, Error *error) {
    Candidate *candidates = malloc(count * sizeof *candidates);
    if (!candidates)
        return fail_memory(error);
    const size_t most = fixed + held_bytes(set, calls, count);
    for (int i = 0; i < count; i++)
        candidates[i] = map_call(set, &calls[i]);
    size_t held = fixed + held_bytes(set, calls, count);
    *footprint = (Footprint){.least = smaller((int64_t)held, (int64_t)most)};
    qsort(candidates, count, sizeof *candidates, most_read_first);
    for (const Candidate *next = candidates; next < candidates + count; next++) {
        next->call->mapped = most > budget && held + next->bytes > budget;
        *(next->call->mapped ? &footprint->mapped : &held) += next->bytes;
    }
    footprint->held = fixed + held_bytes(set, calls, count);
    free(candidates);
    return true;
}
