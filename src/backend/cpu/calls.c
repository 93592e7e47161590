#include "backend/cpu/calls.h"

size_t call_prepared_bytes(const Kernel *kernel, const Call *call) {
    return kernel->prepared_bytes ? padded(kernel->prepared_bytes(call)) : 0;
}

size_t call_scratch_bytes(const Kernel *kernel, const Call *call) {
    if (kernel->scratch_bytes)
        return padded(kernel->scratch_bytes(call));
    return call->node->quantised ? padded(call->node->width * sizeof(float)) : 0;
}
