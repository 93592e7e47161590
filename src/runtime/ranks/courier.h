// A thread that moves this rank's messages while its other threads compute or sleep, and notices when a rank is gone.
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "mpi/link.h"

typedef enum {
    TAG_PULSE,    // The couriers' own.
    TAG_STOP,     // From rank 0: the program is over.
    TAG_MEMBER,   // To rank 0: a Member.
    TAG_QUESTION, // From rank 0: which model have you?
    TAG_IDENTITY, // To rank 0: an Identity.
    TAG_PORTION,  // From rank 0: the Portion to load.
    TAG_READY,    // To rank 0: the name of the stage's backend.
    TAG_STEP,     // To the next rank: a parcel.
    TAG_ROWS,     // From the last rank to rank 0: a step's wanted rows.
    TAG_UNLOAD,   // From rank 0.
} Tag;

typedef struct Message {
    struct Message *next;
    Envelope envelope;
    Transfer *transfer;
    enum { UNSTARTED, MOVING, MOVED } progress;
    _Alignas(max_align_t) char bytes[];
} Message;

// Its bytes are unset. It goes to courier_send or to free.
Message *message_new(size_t size, Error *error);

typedef struct Courier Courier;

typedef struct {
    const Link *link;
    int rank, count;
    int patience; // The seconds of silence after which a rank counts as gone.
    // Called once, on the courier's thread, when a rank is gone. Every receive fails from then on.
    void (*lost)(int rank, const char *cause);
} CourierOptions;

Courier *courier_open(const CourierOptions *options, Error *error);

// Sends what is left to send first. False if a rank was lost.
bool courier_close(Courier *courier);

// Takes the message over, and does not wait.
void courier_send(Courier *courier, int peer, Tag tag, Message *message);
bool courier_send_copy(Courier *courier, int peer, Tag tag, const void *bytes, size_t size, Error *error);

// Sleeps until the next message has come. The caller frees it. Those from one rank keep their order.
Message *courier_receive(Courier *courier, Error *error);

// The same, but fails unless the message has this tag and size.
Message *courier_expect(Courier *courier, Tag tag, size_t size, Error *error);

// Fails if a rank was lost.
bool courier_check(Courier *courier, Error *error);
