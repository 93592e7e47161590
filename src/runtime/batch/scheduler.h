// A thread that drives a batch. Any thread may call these.
#pragma once

#include "runtime/batch/batch.h"

typedef struct Scheduler Scheduler;

// Takes the batch, even if it fails. `capacity` bounds the replies that have not ended.
Scheduler *scheduler_open(Batch *batch, int capacity, size_t budget, Error *error);
// Its replies have all ended or been cancelled.
void scheduler_close(Scheduler *scheduler);

bool scheduler_is_full(Scheduler *scheduler);
// False if it is full.
bool scheduler_submit(Scheduler *scheduler, Reply *reply);
void scheduler_count_refusal(Scheduler *scheduler);

// Makes it look at its replies again. Safe in a signal handler.
void scheduler_wake(Scheduler *scheduler);

size_t scheduler_budget(Scheduler *scheduler);
void scheduler_set_budget(Scheduler *scheduler, size_t bytes);

// Appends a JSON object.
void scheduler_describe(Scheduler *scheduler, Buffer *out);
