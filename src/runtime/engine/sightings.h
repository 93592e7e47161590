// Where a sequence's pictures lie, and what each makes of the spans from there on. A zeroed list is empty.
#pragma once

#include "runtime/engine/gallery.h"

typedef struct {
    Buffer items;
} Sightings;

// Notes the pictures, which are encoded, among tokens that go at `position`. Each must have all its tokens in a row.
bool sightings_add(Sightings *sightings, Gallery *gallery, const int32_t *tokens, int position, int count,
                   Error *error);
bool sightings_copy(const Sightings *sightings, int length, Sightings *copy, Error *error);
void sightings_truncate(Sightings *sightings, int length);

// How many of `count` tokens from `position` may share a span: all text, or all of one picture. `whole` is set if they
// must, since they see each other.
int sightings_stretch(const Sightings *sightings, int position, int count, bool *whole);

// Gives such a span its picture's rows, positions or keys. `width` is the decoder's.
void sightings_apply(const Sightings *sightings, int width, Span *span);
