// Gives a compiled part's inputs what they stand for in a step.
#pragma once

#include "backend/openvino/compiled.h"
#include "backend/openvino/mirror.h"

typedef struct {
    const Plan *plan;
    const Step *step; // With one span, unless the plan takes batches.
    Sizes sizes;      // None is ANY_SIZE.
    float **values;   // By Value, for those that pass between parts.
    const Mirrors *mirrors;
    const Mirror *mirror;
} Feeds;

bool feed_ports(const Feeds *feeds, Compiled *compiled, Error *error);
