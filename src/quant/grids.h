// The points that the IQ1, IQ2 and IQ3 formats choose from. Each byte of a point is one weight's level, from 0 up.
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t iq1[2048], iq2_xxs[256], iq2_xs[512], iq2_s[1024]; // Eight weights of three levels.
    uint64_t iq3_xxs[256], iq3_s[512];                          // Four weights of eight levels.
} Grids;

const Grids *grids(void);
