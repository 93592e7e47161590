// What this processor offers, and how much of it this process may use.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    FEATURE_AVX2 = 1,      // With FMA and F16C.
    FEATURE_AVX512 = 2,    // With BW, DQ, VL and VNNI.
    FEATURE_BF16 = 4,      // AVX-512's.
    FEATURE_FAST_BF16 = 8, // It beats widening to f32, which on Intel's processors it does not.
    FEATURE_NEON_DOT = 16,
    FEATURE_I8MM = 32,
    FEATURE_AVX_VNNI = 64,
} Feature;

unsigned processor_features(void);

// Physical cores within the affinity mask and the cgroup's quota.
int usable_cores(void);

int64_t usable_memory(void); // In bytes, within the cgroup's limit.

// Kernels round to nearest and treat subnormals as zero, whatever the calling program chose.
uint64_t float_mode_enter(void); // Returns the mode to restore.
void float_mode_restore(uint64_t mode);

// For the body of a spin loop.
void processor_relax(void);
