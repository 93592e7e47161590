// One run of a graph: a few spans of tokens, each from its own sequence.
#pragma once

#include <stdatomic.h>

#include "graph/store.h"

// Only a step of one span that cannot be split has more, and even then kernels see no more rows at once.
enum { MAX_STEP_TOKENS = 512 };

typedef struct {
    int32_t along[AXIS_COUNT];
} Coordinates;

typedef struct {
    const int32_t *tokens;
    int position, count;
    int wanted;           // Of its last tokens.
    float *output;        // [wanted][the graph's output width]
    const Page *pages;    // The sequence's, from position 0. Those that the span writes are its own.
    bool bidirectional;   // Each token also sees the span's later ones.
    const float *state;   // The recurrent state before the span: zeros at position 0.
    float *next_state;    // After it. It is unset, or else the same memory.
    int first_row;        // Among ROWS_TOKENS; step_add sets it.
    const float *inputs;  // [count][OP_INPUT's width], or NULL.
    const int32_t *types; // Of each token; NULL for all 0.
    int padding;          // In OP_ATTEND_SPAN, this many of the last tokens see only the ones before them all.
    int ahead;            // This many of the last tokens are there only to be seen. The wanted ones come before them.
    const Coordinates *coordinates; // Of each token, for RoPE in place of its position. May be NULL.
    int rope_shift;                 // Added to either.
    const Page *image_pages;        // The keys and values of the image that the span sees, if any.
    int image_keys;
} Span;

// Whose token a row belongs to.
typedef struct {
    const Span *span;
    int position;
    int token_row; // The token's row among ROWS_TOKENS.
} Place;

typedef struct {
    Span spans[MAX_STEP_TOKENS];
    int span_count;
    // By kind of rows.
    Place *places[ROWS_WANTED + 1];
    int row_counts[ROWS_WANTED + 1];
    int capacity; // In tokens.
    const CacheLayout *cache;
    const atomic_bool *cancel; // May be NULL.
} Step;

// The most wanted rows that a step of this graph may have. It bounds the memory of wide outputs.
int step_wanted_limit(const Graph *graph);

// Gives an empty step, which may be zeroed, room for `tokens`, and for MAX_STEP_TOKENS at least.
bool step_reserve(Step *step, int tokens, Error *error);
void step_free(Step *step);

void step_begin(Step *step, const CacheLayout *cache, const atomic_bool *cancel);
void step_add(Step *step, Span span);

// False, with an error, once the step is cancelled.
bool step_continues(const Step *step, Error *error);

static inline const float *span_state(const Span *span, const Node *node) {
    return span->state + node->state_offset;
}

static inline float *span_next_state(const Span *span, const Node *node) {
    return span->next_state + node->state_offset;
}

static inline int32_t place_token(Place place) {
    return place.span->tokens[place.position - place.span->position];
}

// The row of the table that the token looks up.
static inline int place_lookup(Place place, const Lookup *lookup) {
    if (lookup->by_image)
        return place.span->image_keys > 0;
    if (lookup->by_type)
        return place.span->types ? place.span->types[place.position - place.span->position] : 0;
    return lookup->by_position ? place.position : place_token(place);
}

// NULL where the span gives no floats.
static inline const float *place_input(Place place, int width) {
    return place.span->inputs ? place.span->inputs + (size_t)(place.position - place.span->position) * width : NULL;
}

// How many of the span's tokens its token `index` sees in OP_ATTEND_SPAN.
static inline int span_visible_count(const Span *span, int index) {
    return index < span->count - span->padding ? span->count : span->count - span->padding;
}

// One past the last position that the token sees.
static inline int place_visible_end(Place place, const Store *store) {
    if (store->image_size)
        return place.span->image_keys;
    return place.span->bidirectional ? place.span->position + place.span->count : place.position + 1;
}

// The position that RoPE turns this pair by.
static inline int place_rope_position(Place place, const Rope *rope, int pair) {
    const Span *span = place.span;
    if (!span->coordinates || !rope->axes)
        return span->rope_shift + place.position;
    return span->rope_shift + span->coordinates[place.position - span->position].along[rope->axes[pair]];
}

static inline const Page *span_pages(const Span *span, const Store *store) {
    return store->image_size ? span->image_pages : span->pages;
}

static inline const Page *place_page(Place place, const Store *store, int position) {
    return &span_pages(place.span, store)[position / PAGE_TOKENS];
}

// Where the output of a wanted row goes.
static inline float *place_output(Place place, int width) {
    const Span *span = place.span;
    return span->output +
           (size_t)(place.position - (span->position + span->count - span->ahead - span->wanted)) * width;
}
