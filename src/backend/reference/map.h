#pragma once

#include "backend/reference/tensors.h"

TensorOp reference_map, reference_pad;
