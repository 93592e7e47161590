// A layer that attends to an image is gated by zeros for a token that sees none, so a step without images can skip it.
#pragma once

#include "graph/step.h"

// Marks the values that such a step computes. Of the others, a row op's must be zeros, and the rest are never read.
// `needed` is zeroed, and indexed by Value.
void find_needed_without_images(const Graph *graph, bool *needed);

bool step_sees_images(const Step *step);
