// Open MPI moves data only while it is being called, and has no way to sleep until a message comes. So the courier
// looks, and naps for a small share of the time that it has already waited.
#include "runtime/ranks/courier.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "private/clock.h"
#include "private/system.h"

// In seconds.
static const double SHORTEST_NAP = 20e-6, MOVING_NAP = 100e-6, COMPUTING_NAP = 1e-3, LONGEST_NAP = 20e-3;
static const double PULSE_INTERVAL = 0.25;

// Divided among the ranks, since a token meets a nap at each.
static const double NAP_SHARE = 0.125;

struct Courier {
    CourierOptions options;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t called, delivered;
    Message *outbox, *inbox; // The oldest first.
    bool is_awaited, is_closing;
    bool is_parting; // Rank 0 has said stop, so silence means nothing.
    double active_at, pulsed_at;
    int lost_rank;
    Error error;
    int silences[]; // By rank, in pulses of our own, so that time in which all were suspended does not count.
};

Message *message_new(size_t size, Error *error) {
    Message *message = size <= INT_MAX ? malloc(sizeof *message + size) : NULL;
    if (message)
        *message = (Message){.envelope.size = (int)size};
    else
        error_set(error, "out of memory for a message of %zu bytes between ranks", size);
    return message;
}

static void enqueue(Message **queue, Message *message) {
    while (*queue)
        queue = &(*queue)->next;
    *queue = message;
}

static void lose(Courier *courier, int rank, const char *cause) {
    if (!failed(&courier->error))
        courier->lost_rank = rank;
    error_set(&courier->error, "%s", cause);
}

static void advance(Courier *courier, Message *message, bool sends) {
    const Link *link = courier->options.link;
    if (message->progress == UNSTARTED) {
        message->transfer =
            sends ? link->send(message->envelope, message->bytes) : link->receive(message->envelope, message->bytes);
        message->progress = MOVING;
    }
    if (message->progress == MOVING && link->has_finished(&message->transfer))
        message->progress = MOVED;
    else if (message->progress == MOVING && !message->transfer)
        lose(courier, message->envelope.peer, "a message between it and this rank failed");
}

// Returns whether any but a pulse is still on its way.
static bool advance_all(Courier *courier, Message **queue) {
    bool sends = queue == &courier->outbox, moving = false;
    for (Message *message; (message = *queue);) {
        bool is_pulse = message->envelope.tag == TAG_PULSE;
        advance(courier, message, sends);
        moving |= message->progress != MOVED && !is_pulse;
        if (message->progress == MOVED && (sends || is_pulse)) {
            *queue = message->next;
            free(message);
        } else {
            queue = &message->next;
        }
    }
    return moving;
}

static void take_arrivals(Courier *courier) {
    for (Envelope envelope; !failed(&courier->error) && courier->options.link->probe(&envelope);) {
        Message *message = message_new(envelope.size, &(Error){0});
        if (!message) {
            lose(courier, courier->options.rank, "it is out of memory");
            return;
        }
        message->envelope = envelope;
        courier->silences[envelope.peer] = 0;
        courier->is_parting |= envelope.tag == TAG_STOP;
        if (envelope.tag != TAG_PULSE)
            courier->active_at = seconds_now();
        enqueue(&courier->inbox, message);
        advance(courier, message, false); // Or the next probe would find it again.
    }
}

// Every link that carries messages: to and from rank 0, and from each rank to the next.
static bool listens_to(int listener, int speaker) {
    return listener != speaker && (listener == 0 || speaker == 0 || listener == speaker + 1);
}

static void pulse(Courier *courier) {
    const CourierOptions *options = &courier->options;
    courier->pulsed_at = seconds_now();
    for (int peer = 0; peer < options->count; peer++) {
        Message *message = listens_to(peer, options->rank) ? message_new(0, &(Error){0}) : NULL;
        if (message) {
            message->envelope = (Envelope){peer, TAG_PULSE, 0};
            enqueue(&courier->outbox, message);
        }
        // The others wait longer, so that rank 0 is the one to tell the user.
        double patience = options->patience + (options->rank ? 2.0 : 0);
        if (listens_to(options->rank, peer) && ++courier->silences[peer] * PULSE_INTERVAL > patience)
            lose(courier, peer, "it has stopped answering");
    }
}

static void nap(Courier *courier, bool moving) {
    double seconds = NAP_SHARE * (seconds_now() - courier->active_at) / courier->options.count;
    seconds = fmax(seconds, courier->is_awaited || moving ? SHORTEST_NAP : COMPUTING_NAP);
    seconds = fmin(seconds, moving ? MOVING_NAP : LONGEST_NAP);
    condition_wait_until(&courier->called, &courier->lock, seconds_now() + seconds);
}

static bool has_delivery(const Courier *courier) {
    return courier->inbox && courier->inbox->progress == MOVED;
}

static void *serve(void *argument) {
    Courier *courier = argument;
    pthread_mutex_lock(&courier->lock);
    while (!failed(&courier->error)) {
        if (!courier->is_parting && seconds_now() - courier->pulsed_at >= PULSE_INTERVAL)
            pulse(courier);
        bool moving = advance_all(courier, &courier->outbox);
        take_arrivals(courier);
        moving |= advance_all(courier, &courier->inbox);
        if (has_delivery(courier))
            pthread_cond_signal(&courier->delivered);
        if (courier->is_closing && !moving)
            break;
        nap(courier, moving);
    }
    pthread_cond_signal(&courier->delivered);
    pthread_mutex_unlock(&courier->lock);
    if (failed(&courier->error))
        courier->options.lost(courier->lost_rank, courier->error.message);
    return NULL;
}

Courier *courier_open(const CourierOptions *options, Error *error) {
    Courier *courier = calloc(1, sizeof *courier + options->count * sizeof *courier->silences);
    if (!courier) {
        fail_memory(error);
        return NULL;
    }
    *courier = (Courier){*options, .lock = PTHREAD_MUTEX_INITIALIZER, .called = PTHREAD_COND_INITIALIZER,
                         .delivered = PTHREAD_COND_INITIALIZER, .active_at = seconds_now()};
    int status = thread_start(&courier->thread, serve, courier);
    if (status == 0)
        return courier;
    error_set(error, "cannot start a thread: %s", strerror(status));
    free(courier);
    return NULL;
}

static void free_queue(Message *message) {
    for (Message *next; message; message = next) {
        next = message->next;
        free(message);
    }
}

bool courier_close(Courier *courier) {
    pthread_mutex_lock(&courier->lock);
    courier->is_closing = true;
    pthread_cond_signal(&courier->called);
    pthread_mutex_unlock(&courier->lock);
    pthread_join(courier->thread, NULL);
    bool is_whole = !failed(&courier->error);
    free_queue(courier->outbox);
    free_queue(courier->inbox);
    free(courier);
    return is_whole;
}

void courier_send(Courier *courier, int peer, Tag tag, Message *message) {
    message->envelope.peer = peer;
    message->envelope.tag = (int)tag;
    pthread_mutex_lock(&courier->lock);
    enqueue(&courier->outbox, message);
    courier->active_at = seconds_now();
    pthread_mutex_unlock(&courier->lock);
    pthread_cond_signal(&courier->called);
}

bool courier_send_copy(Courier *courier, int peer, Tag tag, const void *bytes, size_t size, Error *error) {
    Message *message = message_new(size, error);
    if (!message)
        return false;
    if (size)
        memcpy(message->bytes, bytes, size);
    courier_send(courier, peer, tag, message);
    return true;
}

static bool check(const Courier *courier, Error *error) {
    return !failed(&courier->error) || fail(error, "rank %d is lost: %s", courier->lost_rank, courier->error.message);
}

bool courier_check(Courier *courier, Error *error) {
    pthread_mutex_lock(&courier->lock);
    bool is_whole = check(courier, error);
    pthread_mutex_unlock(&courier->lock);
    return is_whole;
}

Message *courier_receive(Courier *courier, Error *error) {
    pthread_mutex_lock(&courier->lock);
    courier->is_awaited = true;
    courier->active_at = seconds_now();
    if (!has_delivery(courier))
        pthread_cond_signal(&courier->called);
    while (!has_delivery(courier) && !failed(&courier->error))
        pthread_cond_wait(&courier->delivered, &courier->lock);
    courier->is_awaited = false;
    Message *message = check(courier, error) ? courier->inbox : NULL;
    if (message)
        courier->inbox = message->next;
    pthread_mutex_unlock(&courier->lock);
    return message;
}

Message *courier_expect(Courier *courier, Tag tag, size_t size, Error *error) {
    Message *message = courier_receive(courier, error);
    if (!message || (message->envelope.tag == (int)tag && (size_t)message->envelope.size == size))
        return message;
    error_set(error, "rank %d sent a message that this build of Inlay does not expect", message->envelope.peer);
    free(message);
    return NULL;
}
