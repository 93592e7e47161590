#pragma once

#include "backend/reference/tensors.h"

TensorOp reference_convolution, reference_window_pool;
