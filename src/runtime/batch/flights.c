// Across several ranks, a step's logits come back long after this rank's part of it is done. Its turns wait here
// meanwhile, and the next steps take other choices, so that every rank has a step to work on.
#include <stdlib.h>

#include "runtime/batch/batch.h"

struct Flight {
    Turn turn;
    Feed feed;
    int64_t step;
    double left_at;
};

bool flights_open(Batch *batch) {
    Flights *flights = &batch->flights;
    flights->depth = engine_rank_count(batch->options.engine);
    if (flights->depth == 1)
        return true;
    flights->items = calloc(batch->options.max_active, sizeof(Flight));
    flights->logits = calloc(flights->depth, sizeof(Buffer));
    return flights->items && flights->logits;
}

void flights_close(Flights *flights) {
    for (int i = 0; flights->logits && i < flights->depth; i++)
        buffer_free(&flights->logits[i]);
    free(flights->logits);
    free(flights->items);
}

// Turns that want no logits are settled at once, so that a prompt's next part can follow.
static void take_off(Batch *batch, double began_at) {
    Flights *flights = &batch->flights;
    Buffer *held = &flights->logits[batch->counters.steps % flights->depth], spare = *held;
    *held = batch->logits;
    batch->logits = spare;
    int kept = 0;
    for (int i = 0; i < batch->turn_count; i++) {
        if (batch->feeds[i].wanted) {
            flights->items[flights->count++] =
                (Flight){batch->turns[i], batch->feeds[i], batch->counters.steps, began_at};
            batch->turns[i].choice->is_in_flight = true;
        } else {
            batch->turns[kept] = batch->turns[i];
            batch->feeds[kept++] = batch->feeds[i];
        }
    }
    batch->turn_count = kept;
}

static void land(Batch *batch, const Flight *flight, double began_at) {
    Turn *turn = &batch->turns[batch->turn_count];
    Feed *feed = &batch->feeds[batch->turn_count++];
    *turn = flight->turn;
    *feed = flight->feed;
    turn->earlier_seconds = began_at - flight->left_at;
    turn->choice->is_in_flight = false;
    if (!sequence_await(feed->sequence, &turn->error) && turn->choice->draft.used) {
        error_clear(&turn->error);
        batch_run_alone(batch, turn, feed);
    }
}

static bool is_all_in_flight(const Batch *batch) {
    for (int i = 0; i < batch->active_count; i++)
        if (batch->active[i]->sequence && !batch->active[i]->is_in_flight)
            return false;
    return true;
}

static void remove_flights(Flights *flights, int first, int count) {
    flights->count -= count;
    memmove(flights->items + first, flights->items + first + count, (flights->count - first) * sizeof(Flight));
}

void flights_exchange(Batch *batch, bool has_started, double began_at) {
    Flights *flights = &batch->flights;
    if (has_started && flights->depth > 1)
        take_off(batch, began_at);
    if (!flights->count)
        return;
    int64_t due =
        !has_started || is_all_in_flight(batch) ? flights->items[0].step : batch->counters.steps + 1 - flights->depth;
    int count = 0;
    while (count < flights->count && flights->items[count].step <= due)
        land(batch, &flights->items[count++], began_at);
    remove_flights(flights, 0, count);
}

void flights_cancel(Flights *flights, Choice *choice) {
    for (int i = 0; choice->is_in_flight && i < flights->count; i++) {
        if (flights->items[i].turn.choice != choice)
            continue;
        sequence_await(choice->sequence, &(Error){0});
        sequence_rewind(choice->sequence, sequence_length(choice->sequence));
        remove_flights(flights, i, 1);
        choice->is_in_flight = false;
    }
}
