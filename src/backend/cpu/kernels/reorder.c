#include "tensor/reorder.h"
#include "backend/cpu/kernels/ops.h"

static void run(const Call *call) {
    const Descriptor *from = call_input(call, 0), *to = &call->node->tensor, *scaling = call_input(call, 1);
    reorder_all(&(Reordering){from, to, scaling, call->inputs[0].data - from->offset * type_bytes(from->type),
                              call->output.data - to->offset * type_bytes(to->type),
                              scaling ? (const float *)call->inputs[1].data - scaling->offset : NULL,
                              call->node->rounding});
}

const Kernel ISA(reorder) = {.run = run};
