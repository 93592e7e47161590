// The parameters of the ops that read a whole span at once, and keep nothing of it.
#pragma once

// Keys and values are ordinary values here, so each layer's take the memory of the layer before.
typedef struct {
    int head_count, kv_head_count;
    float scale; // Multiplies the scores.
} AttendSpan;

typedef enum { POOL_MEAN, POOL_FIRST, POOL_MAX } Pooling;
