// All that Inlay asks of Open MPI. It is a module of its own, so that only those who use it load it or need it.
// One thread at a time may call. No call but the first and last waits, since Open MPI waits by spinning.
#pragma once

#include <stdbool.h>

#define LINK_MODULE "libinlay_mpi.so"
#define LINK_SYMBOL "inlay_link_1"

typedef struct {
    int peer, tag, size;
} Envelope;

typedef struct Transfer Transfer;

// A transfer that has failed is NULL.
typedef struct {
    bool (*start)(int *rank, int *count);
    bool (*probe)(Envelope *envelope); // Whether a message is there to be received.
    Transfer *(*send)(Envelope envelope, const void *bytes);
    Transfer *(*receive)(Envelope envelope, void *bytes);
    bool (*has_finished)(Transfer **transfer); // It is gone once this is true.
    void (*stop)(void);
} Link;
