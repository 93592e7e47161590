// Plain loops over floats, summed in double: the oracle for passes and for other backends.
#pragma once

#include "backend/backend.h"

Backend *reference_open(const Graph *graph, Error *error);
