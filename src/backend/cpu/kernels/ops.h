#pragma once

#include "backend/cpu/kernels/vector.h"

extern const Kernel ISA(constant), ISA(lookup), ISA(copy), ISA(elementwise), ISA(norm), ISA(angles), ISA(rope);
extern const Kernel ISA(matmul), ISA(store), ISA(attend);

bool ISA(measure)(Pool *pool, MachineLimits *limits, Error *error);
