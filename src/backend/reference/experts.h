#pragma once

#include "backend/reference/ops.h"

void reference_route(const Row *row);
bool reference_routed(const Row *row);
void reference_mix(const Row *row);
void reference_join(const Row *row);
