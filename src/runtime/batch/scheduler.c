#include "runtime/batch/scheduler.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/thread.h"
#include "private/system.h"
#include "runtime/batch/image_queue.h"

// The batch as it was after its latest step.
typedef struct {
    Counters counters;
    int unfinished, running, prefixes;
    size_t cache_bytes;
} Snapshot;

struct Scheduler {
    Batch *batch;
    pthread_t thread, image_thread;
    ImageQueue images;
    Bell *bell;
    atomic_bool is_called, is_closing;
    atomic_size_t budget;
    int capacity;

    pthread_mutex_t lock;
    Reply *arrivals; // The latest first.
    int arrival_count;
    int64_t accepted, refused;
    Snapshot snapshot;
};

void scheduler_wake(Scheduler *scheduler) {
    if (!atomic_exchange(&scheduler->is_called, true))
        bell_ring(scheduler->bell);
}

static void take_arrivals(Scheduler *scheduler) {
    pthread_mutex_lock(&scheduler->lock);
    Reply *in_order = NULL;
    for (Reply *reply; (reply = scheduler->arrivals); in_order = reply) {
        scheduler->arrivals = reply->next;
        reply->next = in_order;
    }
    scheduler->snapshot.unfinished += scheduler->arrival_count;
    scheduler->arrival_count = 0;
    pthread_mutex_unlock(&scheduler->lock);
    for (Reply *reply; (reply = in_order);) {
        in_order = reply->next;
        batch_add(scheduler->batch, reply);
        reply_release(reply);
    }
}

static bool is_running(const Reply *reply) {
    for (int i = 0; i < reply->request.choice_count; i++)
        if (reply->choices[i].is_active)
            return true;
    return false;
}

// The snapshot comes first, so that whoever has read a reply's end finds it counted, and its place free.
static void publish(Scheduler *scheduler) {
    Batch *batch = scheduler->batch;
    Snapshot snapshot = {batch->counters, .prefixes = batch->prefixes.count, .cache_bytes = batch_cache_bytes(batch)};
    for (const Reply *reply = batch->replies; reply; reply = reply->next) {
        snapshot.unfinished += reply->unfinished > 0;
        snapshot.running += is_running(reply);
    }
    pthread_mutex_lock(&scheduler->lock);
    scheduler->snapshot = snapshot;
    pthread_mutex_unlock(&scheduler->lock);
    batch_publish(batch);
}

static void *serve(void *argument) {
    Scheduler *scheduler = argument;
    Batch *batch = scheduler->batch;
    for (;;) {
        scheduler->is_called = false;
        bool is_closing = scheduler->is_closing;
        take_arrivals(scheduler);
        batch->budget = scheduler->budget;
        batch_admit(batch);
        publish(scheduler);
        if (is_closing)
            return NULL;
        bool worked = batch_step(batch) || batch_anticipate(batch, &scheduler->is_called) || batch_stock_up(batch);
        if (worked)
            publish(scheduler);
        else
            bell_wait(scheduler->bell);
        bell_reset(scheduler->bell);
    }
}

static void wake_for_images(void *scheduler) {
    scheduler_wake(scheduler);
}

static void stop_image_thread(Scheduler *scheduler) {
    image_queue_close(&scheduler->images);
    pthread_join(scheduler->image_thread, NULL);
}

static int start_threads(Scheduler *scheduler) {
    scheduler->images =
        (ImageQueue){wake_for_images, scheduler, PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    int status = thread_start(&scheduler->image_thread, image_queue_serve, &scheduler->images);
    if (status == 0 && (status = thread_start(&scheduler->thread, serve, scheduler)) != 0)
        stop_image_thread(scheduler);
    return status;
}

static void free_scheduler(Scheduler *scheduler) {
    batch_close(scheduler->batch);
    bell_close(scheduler->bell);
    pthread_mutex_destroy(&scheduler->lock);
    free(scheduler);
}

Scheduler *scheduler_open(Batch *batch, int capacity, size_t budget, Error *error) {
    Scheduler *scheduler = malloc(sizeof *scheduler);
    Bell *bell = scheduler ? bell_open() : NULL;
    if (!bell) {
        free(scheduler);
        batch_close(batch);
        fail_memory(error);
        return NULL;
    }
    *scheduler =
        (Scheduler){batch, .bell = bell, .budget = budget, .capacity = capacity, .lock = PTHREAD_MUTEX_INITIALIZER};
    int status = start_threads(scheduler);
    if (status == 0)
        return scheduler;
    error_set(error, "cannot start a thread: %s", strerror(status));
    free_scheduler(scheduler);
    return NULL;
}

void scheduler_close(Scheduler *scheduler) {
    stop_image_thread(scheduler);
    scheduler->is_closing = true;
    scheduler_wake(scheduler);
    pthread_join(scheduler->thread, NULL);
    free_scheduler(scheduler);
}

static bool is_full(const Scheduler *scheduler) {
    return scheduler->snapshot.unfinished + scheduler->arrival_count >= scheduler->capacity;
}

bool scheduler_is_full(Scheduler *scheduler) {
    pthread_mutex_lock(&scheduler->lock);
    bool full = is_full(scheduler);
    pthread_mutex_unlock(&scheduler->lock);
    return full;
}

bool scheduler_submit(Scheduler *scheduler, Reply *reply) {
    pthread_mutex_lock(&scheduler->lock);
    bool accepted = !is_full(scheduler);
    if (accepted) {
        image_queue_add(&scheduler->images, reply);
        reply->references++;
        reply->next = scheduler->arrivals;
        scheduler->arrivals = reply;
        scheduler->arrival_count++;
        scheduler->accepted++;
    }
    pthread_mutex_unlock(&scheduler->lock);
    scheduler_wake(scheduler);
    return accepted;
}

void scheduler_count_refusal(Scheduler *scheduler) {
    pthread_mutex_lock(&scheduler->lock);
    scheduler->refused++;
    pthread_mutex_unlock(&scheduler->lock);
}

size_t scheduler_budget(Scheduler *scheduler) {
    return scheduler->budget;
}

void scheduler_set_budget(Scheduler *scheduler, size_t bytes) {
    scheduler->budget = bytes;
    scheduler_wake(scheduler);
}

void scheduler_describe(Scheduler *scheduler, Buffer *out) {
    pthread_mutex_lock(&scheduler->lock);
    const Snapshot *now = &scheduler->snapshot;
    const Counters *counters = &now->counters;
    const struct {
        const char *name;
        uint64_t value;
    } metrics[] = {
        {"running", now->running},
        {"waiting", now->unfinished + scheduler->arrival_count - now->running},
        {"cache_bytes", now->cache_bytes},
        {"budget", scheduler->budget},
        {"idle_prefixes", now->prefixes},
        {"requests", scheduler->accepted},
        {"refused", scheduler->refused},
        {"cancelled", counters->cancelled},
        {"failed", counters->failed},
        {"prompt_tokens", counters->prompt_tokens},
        {"cached_tokens", counters->cached_tokens},
        {"completion_tokens", counters->completion_tokens},
        {"drafted_tokens", counters->drafted_tokens},
        {"accepted_tokens", counters->accepted_tokens},
        {"computed_tokens", counters->computed_tokens},
        {"steps", counters->steps},
        {"step_nanoseconds", (uint64_t)(1e9 * counters->step_seconds)},
        {"evictions", counters->evictions},
        {"pauses", counters->pauses},
    };
    pthread_mutex_unlock(&scheduler->lock);
    for (size_t i = 0; i < COUNT_OF(metrics); i++)
        buffer_print(out, "%c\"%s\":%" PRIu64, i ? ',' : '{', metrics[i].name, metrics[i].value);
    buffer_print(out, "}");
}
