// Cutting spans.
#pragma once

#include "graph/step.h"

static inline int span_first_wanted(const Span *span) {
    return span->count - span->ahead - span->wanted;
}

// `count` of its tokens from `first` on, for a caller that then sets `output`. It must not be bidirectional.
static inline Span span_part(const Span *span, int first, int count) {
    Span part = *span;
    part.position += first;
    part.count = count;
    part.tokens = span->tokens ? span->tokens + first : NULL;
    part.types = span->types ? span->types + first : NULL;
    part.coordinates = span->coordinates ? span->coordinates + first : NULL;
    part.state = first ? span->next_state : span->state;
    part.ahead = (int)smaller(count, larger(0, first + count - (span->count - span->ahead)));
    part.wanted = (int)larger(0, first + count - part.ahead - larger(first, span_first_wanted(span)));
    return part;
}
