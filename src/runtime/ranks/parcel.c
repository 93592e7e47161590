#include "runtime/ranks/parcel.h"

#include <stdlib.h>

static size_t description_bytes(const ParcelSizes *sizes) {
    return sizeof *sizes + sizes->change_count * sizeof(CacheChange) + sizes->span_count * sizeof(ParcelSpan) +
           sizes->token_count * sizeof(int32_t) + sizes->coordinate_count * sizeof(Coordinates);
}

static Message *parcel_new(const ParcelSizes *sizes, int width, Error *error) {
    Message *message = message_new(description_bytes(sizes) + sizeof(float) * sizes->token_count * width, error);
    if (message)
        memcpy(message->bytes, sizes, sizeof *sizes);
    return message;
}

Parcel parcel_in(Message *message) {
    Parcel parcel = {.sizes = (void *)message->bytes};
    parcel.changes = (void *)(parcel.sizes + 1);
    parcel.spans = (void *)(parcel.changes + parcel.sizes->change_count);
    parcel.tokens = (void *)(parcel.spans + parcel.sizes->span_count);
    parcel.coordinates = (void *)(parcel.tokens + parcel.sizes->token_count);
    parcel.rows = (void *)(parcel.coordinates + parcel.sizes->coordinate_count);
    return parcel;
}

Message *parcel_pack(const Step *step, const Buffer *changes, int width, Error *error) {
    const Span *end = step->spans + step->span_count;
    ParcelSizes sizes = {(int)BUFFER_COUNT(changes, CacheChange), step->span_count, step->row_counts[ROWS_TOKENS], 0};
    for (const Span *span = step->spans; span < end; span++)
        sizes.coordinate_count += span->coordinates ? span->count : 0;
    Message *message = parcel_new(&sizes, width, error);
    if (!message)
        return NULL;
    Parcel parcel = parcel_in(message);
    memcpy(parcel.changes, changes->data, changes->length);
    for (const Span *span = step->spans; span < end; span++) {
        *parcel.spans++ = (ParcelSpan){
            span->position,           span->count, span->wanted, span->ahead, span->rope_shift, span->bidirectional,
            span->coordinates != NULL};
        memcpy(parcel.tokens, span->tokens, span->count * sizeof(int32_t));
        parcel.tokens += span->count;
        if (span->coordinates) {
            memcpy(parcel.coordinates, span->coordinates, span->count * sizeof(Coordinates));
            parcel.coordinates += span->count;
        }
    }
    return message;
}

Message *parcel_forward(Message *message, int width, Error *error) {
    const ParcelSizes *sizes = parcel_in(message).sizes;
    Message *next = parcel_new(sizes, width, error);
    if (next)
        memcpy(next->bytes, message->bytes, description_bytes(sizes));
    return next;
}

Span parcel_take_span(Parcel *parcel, int width) {
    const ParcelSpan *packed = parcel->spans++;
    Span span = {.tokens = parcel->tokens,
                 .position = packed->position,
                 .count = packed->count,
                 .wanted = packed->wanted,
                 .bidirectional = packed->bidirectional,
                 .inputs = parcel->rows,
                 .ahead = packed->ahead,
                 .coordinates = packed->has_coordinates ? parcel->coordinates : NULL,
                 .rope_shift = packed->rope_shift};
    parcel->tokens += span.count;
    parcel->coordinates += span.coordinates ? span.count : 0;
    parcel->rows += (size_t)span.count * width;
    return span;
}
