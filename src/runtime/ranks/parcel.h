// A step as it goes from rank to rank: what the cache did before it, its spans and tokens, and a row for each token.
#pragma once

#include "runtime/engine/cache.h"
#include "runtime/ranks/courier.h"

typedef struct {
    int position, count, wanted, ahead, rope_shift;
    int bidirectional, has_coordinates;
} ParcelSpan;

typedef struct {
    int change_count, span_count, token_count, coordinate_count;
} ParcelSizes;

// The parts of a message.
typedef struct {
    ParcelSizes *sizes;
    CacheChange *changes;
    ParcelSpan *spans;
    int32_t *tokens;
    Coordinates *coordinates;
    float *rows;
} Parcel;

Parcel parcel_in(Message *message);

// Both leave the rows, of this width, unset.
Message *parcel_pack(const Step *step, const Buffer *changes, int width, Error *error);
Message *parcel_forward(Message *message, int width, Error *error);

// Takes the next span off the front of the parcel. It lacks its pages, states and output.
Span parcel_take_span(Parcel *parcel, int width);
