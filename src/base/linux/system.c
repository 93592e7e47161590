#include "private/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "private/clock.h"

// Threads

bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline) {
    const struct timespec until = timespec_of(deadline);
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until) == 0;
}

struct Bell {
    sem_t rings;
};

Bell *bell_open(void) {
    Bell *bell = malloc(sizeof *bell);
    if (bell)
        sem_init(&bell->rings, 0, 0);
    return bell;
}

void bell_close(Bell *bell) {
    sem_destroy(&bell->rings);
    free(bell);
}

void bell_ring(Bell *bell) {
    sem_post(&bell->rings);
}

void bell_wait(Bell *bell) {
    sem_wait(&bell->rings);
}

void bell_wait_until(Bell *bell, double deadline) {
    const struct timespec until = timespec_of(deadline < INT_MAX ? deadline : INT_MAX);
    sem_clockwait(&bell->rings, CLOCK_MONOTONIC, &until);
}

void bell_reset(Bell *bell) {
    while (sem_trywait(&bell->rings) == 0)
        continue;
}

bool allow_every_core(void) {
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    return sched_setaffinity(0, sizeof all, &all) == 0;
}

// Memory

void prefer_huge_pages(void *start, size_t size) {
    madvise(start, size, MADV_HUGEPAGE);
}

void trim_heap(void) {
    malloc_trim(0);
}

// Files and sockets

bool file_reserve(int descriptor, size_t bytes) {
    return (fallocate(descriptor, 0, 0, (off_t)bytes) == 0 || errno == EOPNOTSUPP || errno == EINTR) &&
           ftruncate(descriptor, (off_t)bytes) == 0;
}

void file_start_flush(int descriptor) {
    sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
}

bool socket_peer_has_closed(int socket) {
    return poll(&(struct pollfd){socket, POLLRDHUP, 0}, 1, 0) > 0;
}

// This process

void find_parent_input(char *path, size_t capacity) {
    char link[64];
    snprintf(link, sizeof link, "/proc/%d/fd/0", (int)getppid());
    ssize_t length = readlink(link, path, capacity - 1);
    path[length < 0 ? 0 : length] = '\0';
}

static int find_own_object(struct dl_phdr_info *object, size_t size, void *found) {
    (void)size;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        if (segment->p_type == PT_LOAD &&
            (uintptr_t)find_own_object - object->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            *(struct dl_phdr_info *)found = *object;
            return 1;
        }
    }
    return 0;
}

static struct dl_phdr_info own_object(void) {
    struct dl_phdr_info object = {.dlpi_name = ""};
    dl_iterate_phdr(find_own_object, &object);
    return object;
}

const char *own_code_file(void) {
    const char *name = own_object().dlpi_name;
    return *name ? name : "/proc/self/exe";
}

void visit_own_code(SegmentVisitor *visit, void *context) {
    const struct dl_phdr_info object = own_object();
    for (int i = 0; i < object.dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object.dlpi_phdr[i];
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
        const void *start = (const void *)(object.dlpi_addr + segment->p_vaddr);
        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W))
            visit(start, segment->p_filesz, context);
    }
}
