// One row of each op that reads a whole span.
#pragma once

#include "backend/reference/ops.h"

// False if memory runs out.
bool reference_attend_span(const Evaluation *evaluation, const Node *node, Place place, float *out);
void reference_pool(const Evaluation *evaluation, const Node *node, Place place, float *out);
