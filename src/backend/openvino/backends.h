// Both take over the plan, whatever happens.
#pragma once

#include "backend/backend.h"
#include "backend/openvino/plan.h"

Backend *openvino_open_model(Plan plan, Error *error);
Backend *openvino_open_tensors(Plan plan, Error *error);
