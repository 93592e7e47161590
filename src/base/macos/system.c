#include "private/system.h"

#include <dispatch/dispatch.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libproc.h>
#include <limits.h>
#include <mach-o/getsect.h>
#include <malloc/malloc.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "private/clock.h"

// Threads

bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline) {
    double seconds = deadline - seconds_now();
    const struct timespec wait = timespec_of(seconds > 0 ? seconds : 0);
    return pthread_cond_timedwait_relative_np(condition, lock, &wait) == 0;
}

// sem_init always fails here, so a bell is one of libdispatch's semaphores.
Bell *bell_open(void) {
    return (Bell *)dispatch_semaphore_create(0);
}

void bell_close(Bell *bell) {
    dispatch_release((dispatch_semaphore_t)bell);
}

void bell_ring(Bell *bell) {
    dispatch_semaphore_signal((dispatch_semaphore_t)bell);
}

void bell_wait(Bell *bell) {
    dispatch_semaphore_wait((dispatch_semaphore_t)bell, DISPATCH_TIME_FOREVER);
}

void bell_wait_until(Bell *bell, double deadline) {
    double left = (deadline < INT_MAX ? deadline : INT_MAX) - seconds_now();
    dispatch_semaphore_wait((dispatch_semaphore_t)bell, dispatch_time(DISPATCH_TIME_NOW, (int64_t)(1e9 * left)));
}

void bell_reset(Bell *bell) {
    while (dispatch_semaphore_wait((dispatch_semaphore_t)bell, DISPATCH_TIME_NOW) == 0)
        continue;
}

// No thread is ever bound to a core.
bool allow_every_core(void) {
    return true;
}

// Memory

// The system takes no such advice.
void prefer_huge_pages(void *start, size_t size) {
    (void)start, (void)size;
}

void trim_heap(void) {
    malloc_zone_pressure_relief(NULL, 0);
}

// Files and sockets

bool file_reserve(int descriptor, size_t bytes) {
    fstore_t room = {.fst_flags = F_ALLOCATEALL, .fst_posmode = F_PEOFPOSMODE, .fst_length = (off_t)bytes};
    return (fcntl(descriptor, F_PREALLOCATE, &room) == 0 || errno != ENOSPC) &&
           ftruncate(descriptor, (off_t)bytes) == 0;
}

// Every way to flush waits.
void file_start_flush(int descriptor) {
    (void)descriptor;
}

bool socket_peer_has_closed(int socket) {
    ssize_t count = recv(socket, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT);
    return count == 0 || (count < 0 && errno == ECONNRESET);
}

// This process

void find_parent_input(char *path, size_t capacity) {
    struct vnode_fdinfowithpath input;
    bool found = proc_pidfdinfo(getppid(), STDIN_FILENO, PROC_PIDFDVNODEPATHINFO, &input, sizeof input) > 0;
    snprintf(path, capacity, "%s", found ? input.pvip.vip_path : "");
}

static Dl_info own_object(void) {
    Dl_info object = {.dli_fname = ""};
    dladdr((const void *)own_object, &object);
    return object;
}

const char *own_code_file(void) {
    return own_object().dli_fname;
}

void visit_own_code(SegmentVisitor *visit, void *context) {
    unsigned long size = 0;
    const void *start = getsegmentdata(own_object().dli_fbase, SEG_TEXT, &size);
    visit(start, size, context);
}
