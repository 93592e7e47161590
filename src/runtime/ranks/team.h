// The processes that mpirun started together. A process joins once, and then there is one team.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "runtime/ranks/courier.h"

enum { MAX_RANK_NAME = 64 };

typedef struct {
    uint64_t build; // A digest of the library's code.
    int64_t memory;
    char host[MAX_RANK_NAME];
} Member;

typedef struct {
    int rank, count;
    int threads;       // This rank's part of its machine's cores.
    Courier *courier;  // NULL if there is only one rank.
    Member *members;   // By rank. Only rank 0 knows the others.
    atomic_bool taken; // A model is loaded across the ranks.
    bool is_dismissed; // Rank 0 has said stop.
} Team;

typedef struct {
    int64_t memory; // The budget; 0 for this rank's part of 3/4 of its machine's.
    int patience;   // As in CourierOptions.
} TeamOptions;

// On rank 0 it fails if any rank has another build. team_leave follows in any case.
bool team_join(const TeamOptions *options, Error *error);
void team_leave(void);

// NULL unless this process has joined.
Team *team_find(void);

// Sleeps until this rank has left, or fails when another is lost.
bool team_watch(Error *error);

int64_t team_memory(const Team *team); // Of the ranks that this one knows.

// Sends an empty message from rank 0 to every other.
bool team_tell_all(Team *team, Tag tag, Error *error);

// On rank 0, receives `size` bytes from every other rank into its place in `answers`.
bool team_gather(Team *team, Tag tag, void *answers, size_t size, Error *error);
