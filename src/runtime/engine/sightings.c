#include "runtime/engine/sightings.h"

typedef struct {
    Picture *picture;
    int position, end;
    int rope_shift; // Of the tokens before it.
} Sighting;

static int count_of(const Sightings *sightings) {
    return (int)BUFFER_COUNT(&sightings->items, Sighting);
}

static const Sighting *item(const Sightings *sightings, int index) {
    return index >= 0 && index < count_of(sightings) ? &BUFFER_ITEMS(&sightings->items, Sighting)[index] : NULL;
}

// The index of the last that starts at or before the position, or -1.
static int latest(const Sightings *sightings, int position) {
    int index = count_of(sightings) - 1;
    while (index >= 0 && item(sightings, index)->position > position)
        index--;
    return index;
}

// A grid takes only as many RoPE positions as its longer side.
static int shift_after(const Sighting *sighting) {
    if (!sighting || !sighting->picture->coordinates)
        return 0;
    const ImagePlan *plan = &sighting->picture->plan;
    return sighting->rope_shift + (int)larger(plan->grid.width, plan->grid.height) - plan->token_count;
}

// Takes the reference over.
static bool append(Sightings *sightings, Sighting sighting, Error *error) {
    if (buffer_append(&sightings->items, &sighting, sizeof sighting)) {
        picture_count_holder(sighting.picture, 1);
        return true;
    }
    sightings->items.failed = false;
    picture_release(sighting.picture);
    return fail_memory(error);
}

bool sightings_add(Sightings *sightings, Gallery *gallery, const int32_t *tokens, int position, int count,
                   Error *error) {
    for (int i = 0; i < count; i++, position++) {
        const Sighting *last = item(sightings, count_of(sightings) - 1);
        if (last && position < last->end && tokens[i] != last->picture->token)
            return fail(error, "the image at position %d has %d tokens, but only %d were given", last->position,
                        last->end - last->position, position - last->position);
        if (tokens[i] >= 0 || (last && position < last->end))
            continue;
        Picture *picture = gallery_find(gallery, tokens[i], error);
        if (!picture ||
            !append(sightings, (Sighting){picture, position, position + picture->plan.token_count, shift_after(last)},
                    error))
            return false;
    }
    return true;
}

bool sightings_copy(const Sightings *sightings, int length, Sightings *copy, Error *error) {
    for (int i = 0, last = latest(sightings, length - 1); i <= last; i++) {
        picture_share(item(sightings, i)->picture);
        if (!append(copy, *item(sightings, i), error))
            return false;
    }
    return true;
}

void sightings_truncate(Sightings *sightings, int length) {
    int kept = latest(sightings, length - 1) + 1;
    for (int i = kept; i < count_of(sightings); i++) {
        picture_count_holder(item(sightings, i)->picture, -1);
        picture_release(item(sightings, i)->picture);
    }
    buffer_truncate(&sightings->items, kept * sizeof(Sighting));
}

int sightings_stretch(const Sightings *sightings, int position, int count, bool *whole) {
    int index = latest(sightings, position);
    const Sighting *current = item(sightings, index), *next = item(sightings, index + 1);
    bool inside = current && position < current->end;
    *whole = inside && current->picture->entry == IMAGE_AS_MUTUAL_TOKENS;
    return inside || next ? (int)smaller(count, (inside ? current->end : next->position) - position) : count;
}

void sightings_apply(const Sightings *sightings, int width, Span *span) {
    const Sighting *sighting = item(sightings, latest(sightings, span->position));
    if (!sighting)
        return;
    const Picture *picture = sighting->picture;
    span->image_pages = picture->pages;
    span->image_keys = picture->key_count;
    span->rope_shift = shift_after(sighting);
    if (span->position >= sighting->end)
        return;
    size_t first = span->position - sighting->position;
    span->tokens = picture->lookups + first;
    span->inputs = picture->rows ? picture->rows + first * width : NULL;
    if (picture->coordinates) {
        span->coordinates = picture->coordinates + first;
        span->rope_shift = sighting->position + sighting->rope_shift;
    }
    // Where a feed ends inside the picture, the rest is computed all the same, and again with the next feed.
    if (picture->entry == IMAGE_AS_MUTUAL_TOKENS) {
        span->bidirectional = true;
        span->ahead = sighting->end - span->position - span->count;
        span->count += span->ahead;
    }
}
