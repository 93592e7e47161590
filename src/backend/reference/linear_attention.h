#pragma once

#include "backend/reference/ops.h"

bool reference_linear_attend(const Row *row);
