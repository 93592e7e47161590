// For a caller that takes turns with another library's threads.
#pragma once

#include "base/pool.h"

// Until the next job, the pool's threads sleep rather than spin.
void pool_rest(Pool *pool);
