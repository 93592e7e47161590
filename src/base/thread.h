#pragma once

#include <pthread.h>
#include <signal.h>

// As pthread_create, but the thread blocks signals, which leaves them to the program's own threads.
static inline int thread_start(pthread_t *thread, void *(*function)(void *), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS); // A mapped file raises it in the thread that reads, and it would kill if it were blocked.
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = pthread_create(thread, NULL, function, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}
