// What POSIX lacks. src/base/linux/ and src/base/macos/ each supply it, to the library and to the programs.
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

// Threads

// As pthread_cond_wait, but false once seconds_now() has passed the deadline.
bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline);

// Wakes one waiting thread. Unlike a condition, it may be rung from a signal handler.
typedef struct Bell Bell;

Bell *bell_open(void); // NULL without memory.
void bell_close(Bell *bell);
void bell_ring(Bell *bell);
void bell_wait(Bell *bell);                        // For a ring since the last wait or reset.
void bell_wait_until(Bell *bell, double deadline); // Or until seconds_now() passes it, which may be INFINITY.
void bell_reset(Bell *bell);

// Lifts the calling thread's affinity mask.
bool allow_every_core(void);

// Memory

void prefer_huge_pages(void *start, size_t size);

// Has malloc give back to the system what it can.
void trim_heap(void);

// Files and sockets

// Gives a file its size and takes the disk's room at once, so that a full one is found out early. Sets errno.
bool file_reserve(int descriptor, size_t bytes);

// Starts writing a file's changes to the disk, where the system can, and does not wait.
void file_start_flush(int descriptor);

bool socket_peer_has_closed(int socket);

// This process

// The path of the parent process's standard input, or "".
void find_parent_input(char *path, size_t capacity);

// The program or library that holds this code.
const char *own_code_file(void);

// Shows `visit` each of that file's segments that are loaded read-only.
typedef void SegmentVisitor(const void *start, size_t size, void *context);
void visit_own_code(SegmentVisitor *visit, void *context);
