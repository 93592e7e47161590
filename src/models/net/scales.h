// Which quantised safetensors open, and the scales that F8 and NVFP4 weights keep in tensors of their own.
#pragma once

#include "models/net/net.h"

bool require_known_quantisation(const Source *source, Error *error);

// Inputs and caches are not held as F8 here, so the scales for that are rightly left over.
bool is_spare_scale(const Source *source, const Tensor *tensor);

// As bind_matrices, whatever the float type.
Weight *bind_any_matrices(Block b, const NamedTensor *found, int count, int64_t rows, int64_t columns);

// As bind_matrices, but with any such scales. The weight must then keep its columns, and never be transposed.
Weight *bind_scaled_matrices(Block b, const NamedTensor *found, int count, int64_t rows, int64_t columns);
