// The parameters of attention and its positions: through the cache, or for an encoder within whole spans.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum { AXIS_TIME, AXIS_DOWN, AXIS_ACROSS, AXIS_COUNT } Axis;

typedef struct {
    int head_size;
    int pair_count;           // Columns past 2 × pair_count in a head are left alone.
    bool neighbours;          // Pair i is columns (2i, 2i + 1), or else (i, i + pair_count).
    const float *frequencies; // Radians a position, one for each pair. Layers that share the array share the work.
    float magnitude;          // Multiplies sine and cosine.
    const uint8_t *axes;      // The Axis that each pair turns by, where a token has coordinates. May be NULL.
} Rope;

typedef enum { CACHE_F16, CACHE_Q8 } CacheType;

typedef struct {
    int head_count; // Of keys and values.
    int window;     // A token sees this many positions, its own included; 0 for all.
    int image_size; // If not 0, it has no inputs: an image encoder fills it with keys and values of this size.
    CacheType type;
    bool latent; // Each value equals the first columns of its key, and so need not be kept.
    // graph_add works these out.
    int index; // Among the graph's stores.
    int key_size, value_size;
} Store;

typedef struct {
    int head_count;
    float scale; // Multiplies the scores.
    float cap;   // If not 0, a score then becomes cap × tanh(score / cap).
} Attend;

// Keys and values are ordinary values here, so each layer's take the memory of the layer before.
typedef struct {
    int head_count, kv_head_count;
    float scale; // Multiplies the scores.
} AttendSpan;

typedef enum { POOL_MEAN, POOL_FIRST, POOL_MAX } Pooling;
