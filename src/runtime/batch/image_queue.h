// Encodes a scheduler's images on a thread of their own, oldest request first, so that other replies go on meanwhile.
#pragma once

#include "runtime/batch/reply.h"

// One that is otherwise zeroed is empty, once its first four members are set.
typedef struct {
    void (*wake)(void *context); // Called once a reply no longer awaits its images.
    void *context;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    Reply *first;
    bool is_closing;
} ImageQueue;

// A thread's function, whose argument is the queue. It returns once the queue is closed and empty.
void *image_queue_serve(void *argument);
void image_queue_close(ImageQueue *queue);

// Sets `awaits_images` and queues the reply, if any of its images is still to be encoded.
void image_queue_add(ImageQueue *queue, Reply *reply);
