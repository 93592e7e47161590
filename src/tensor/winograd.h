// Winograd's transform of 3 × 3 weights, U = G g Gᵀ, at the points 0, ±1, (±2,) and infinity.
#pragma once

// `side` is 4 for F(2,3) and 6 for F(4,3). `transformed` is [side][side].
void winograd_transform(int side, const double weights[9], double *transformed);
void winograd_restore(int side, const double *transformed, double weights[9]);
