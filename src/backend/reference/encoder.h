// The ops that read a whole span.
#pragma once

#include "backend/reference/ops.h"

bool reference_attend_span(const Row *row);
void reference_pool(const Row *row);
