#pragma once

#include <pthread.h>
#include <signal.h>

// As pthread_create, but the thread blocks every signal, which leaves signals to the program's own threads.
static inline int thread_start(pthread_t *thread, void *(*function)(void *), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = pthread_create(thread, NULL, function, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}
