// Compiled models under XDG_CACHE_HOME. The cache only saves time: an entry that is missing, damaged or cannot be
// written means compiling again.
#pragma once

#include "backend/openvino/device.h"
#include "backend/openvino/weights.h"
#include "base/mapping.h"

// NULL unless there is a sound entry. The model reads its weights from `file`, which must then outlive it.
OvCompiled *disk_cache_read(const Device *device, Digest key, Mapping *file);
void disk_cache_write(const Device *device, Digest key, const OvCompiled *compiled);
