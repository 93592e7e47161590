#include "runtime/batch/prefixes.h"

#include <math.h>

#include "base/sizes.h"

int common_length(const int32_t *a, const int32_t *b, int most) {
    enum { STRIDE = 64 };
    int common = 0;
    while (common + STRIDE <= most && memcmp(a + common, b + common, STRIDE * sizeof *a) == 0)
        common += STRIDE;
    while (common < most && a[common] == b[common])
        common++;
    return common;
}

void match_consider(Match *match, Sequence *sequence) {
    int common =
        common_length(match->tokens, sequence_tokens(sequence), (int)smaller(match->count, sequence_length(sequence)));
    int position = common > match->position ? sequence_resumable(sequence, common) : 0;
    match->common = (int)larger(match->common, common);
    if (position > match->position) {
        match->sequence = sequence;
        match->position = position;
    }
}

void prefixes_search(const Prefixes *prefixes, Match *match) {
    for (int i = 0; i < prefixes->count; i++)
        match_consider(match, prefixes->items[i].sequence);
}

static Sequence *take(Prefixes *prefixes, Prefix *prefix) {
    Sequence *sequence = prefix->sequence;
    buffer_free(&prefix->expected);
    *prefix = prefixes->items[--prefixes->count];
    return sequence;
}

static Prefix *holder_of(Prefixes *prefixes, const Sequence *sequence) {
    for (int i = 0; i < prefixes->count; i++)
        if (prefixes->items[i].sequence == sequence)
            return &prefixes->items[i];
    return NULL;
}

Sequence *prefixes_resume(Prefixes *prefixes, const Match *match, Engine *engine, Error *error) {
    if (!match->sequence)
        return sequence_open(engine, error);
    Prefix *prefix = holder_of(prefixes, match->sequence);
    int length = sequence_length(match->sequence);
    // A sequence that grows may lose the checkpoint at which this one ends.
    if (prefix && match->position == length && !engine_needs_checkpoints(engine))
        return take(prefixes, prefix);
    // Sharing a system prompt says little about whether the conversation after it is alive.
    if (prefix && 2 * match->position >= length)
        prefix->used_at = ++prefixes->clock;
    Sequence *fork = sequence_fork(match->sequence, error);
    if (fork)
        sequence_rewind(fork, match->position);
    return fork;
}

static bool covers(Sequence *sequence, const Sequence *other) {
    Match match = {sequence_tokens(other), .count = sequence_length(other)};
    match_consider(&match, sequence);
    return match.position == match.count;
}

Prefix *prefixes_keep(Prefixes *prefixes, Sequence *sequence) {
    if (!sequence || !sequence_length(sequence)) {
        sequence_close(sequence);
        return NULL;
    }
    for (int i = prefixes->count; i-- > 0;) {
        Prefix *prefix = &prefixes->items[i];
        // Where only checkpoints can be resumed from, a longer sequence may lack those that this one's repeat needs.
        bool same_use =
            !sequence_needs_checkpoints(sequence) || sequence_length(sequence) == sequence_length(prefix->sequence);
        if (same_use && covers(sequence, prefix->sequence)) {
            sequence_close(take(prefixes, prefix));
        } else if (same_use && covers(prefix->sequence, sequence)) {
            prefix->used_at = ++prefixes->clock;
            sequence_close(sequence);
            return NULL;
        }
    }
    if (prefixes->count == prefixes->limit)
        prefixes_evict(prefixes);
    prefixes->items[prefixes->count] = (Prefix){sequence, .used_at = ++prefixes->clock};
    return &prefixes->items[prefixes->count++];
}

Sequence *prefixes_take_latest(Prefixes *prefixes) {
    Prefix *latest = NULL;
    for (Prefix *prefix = prefixes->items; prefix < prefixes->items + prefixes->count; prefix++)
        if (!latest || prefix->used_at > latest->used_at)
            latest = prefix;
    return latest ? take(prefixes, latest) : NULL;
}

// A long conversation outlives the short requests that come after it, but not for ever.
static double staleness(const Prefixes *prefixes, const Prefix *prefix) {
    return (double)(prefixes->clock - prefix->used_at + 1) / sqrt(1 + sequence_length(prefix->sequence));
}

bool prefixes_evict(Prefixes *prefixes) {
    Prefix *stalest = NULL;
    for (Prefix *prefix = prefixes->items; prefix < prefixes->items + prefixes->count; prefix++)
        if (!stalest || staleness(prefixes, prefix) > staleness(prefixes, stalest))
            stalest = prefix;
    if (stalest)
        sequence_close(take(prefixes, stalest));
    return stalest != NULL;
}

void prefixes_free(Prefixes *prefixes) {
    while (prefixes->count)
        sequence_close(take(prefixes, prefixes->items));
}
