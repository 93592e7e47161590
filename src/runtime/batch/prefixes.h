// Sequences that no reply is using, kept for the requests that will begin as they do.
#pragma once

#include "base/buffer.h"
#include "runtime/engine/engine.h"

enum { MAX_PREFIXES = 128 };

typedef struct {
    Sequence *sequence;
    int64_t used_at;
    Buffer expected; // int32_t: what the next request is likely to begin with instead, or nothing.
} Prefix;

// Zeroed but for the limit, it is empty.
typedef struct {
    int limit; // Up to MAX_PREFIXES.
    int count;
    int64_t clock;
    Prefix items[MAX_PREFIXES];
} Prefixes;

// The search for the sequence from which some tokens can go on furthest.
typedef struct {
    const int32_t *tokens;
    int count;
    Sequence *sequence; // NULL if none is of use.
    int position;       // From which it can resume.
    int common;         // The most tokens that any sequence has in common, whether or not it can resume there.
} Match;

int common_length(const int32_t *a, const int32_t *b, int most);

void match_consider(Match *match, Sequence *sequence);
void prefixes_search(const Prefixes *prefixes, Match *match);

// A new sequence that holds the match's tokens up to its position. A prefix that it makes needless is dropped.
Sequence *prefixes_resume(Prefixes *prefixes, const Match *match, Engine *engine, Error *error);

// Takes the sequence, which may be NULL. The result is NULL if it was not worth keeping, and is otherwise valid until
// the next change.
Prefix *prefixes_keep(Prefixes *prefixes, Sequence *sequence);

// Gives up the prefix that was last kept or used, or NULL.
Sequence *prefixes_take_latest(Prefixes *prefixes);

// Drops the least useful one. False if there is none.
bool prefixes_evict(Prefixes *prefixes);
void prefixes_free(Prefixes *prefixes);
