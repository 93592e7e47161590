#pragma once

#include "backend/reference/ops.h"

bool reference_convolve(const Row *row);
void reference_scan(const Row *row);
