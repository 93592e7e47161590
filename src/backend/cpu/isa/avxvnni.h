// AVX2 with the 256-bit VNNI of Alder Lake and later. lanes.h says what each part does.
#pragma once

#include "backend/cpu/isa/avx2_vectors.h"

// Ten dot products under way hide the instruction's latency.
enum { TILE_STRIPS = 2, TILE_TOKENS = 5, STREAMED_TOKENS = 5, FLOAT_TOKENS = 3, PANEL_GROUPS = 16 };

// AVX-512 has the same instruction in another encoding, and so can test this set.
#ifdef VNNI_AS_EVEX
#define VNNI_DOT "vpdpbusd"
#else
#define VNNI_DOT "%{vex%} vpdpbusd"
#endif
#include "backend/cpu/isa/vnni_dot.h"
