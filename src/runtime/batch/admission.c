// Which choices run, what they start from, and what becomes of their sequences.
#include "base/sizes.h"
#include "private/clock.h"
#include "runtime/batch/batch.h"

// Fewer tokens than this are computed again rather than waited for or marked.
enum { FEW_TOKENS = 32, SHORTEST_STEP = 16 };

// A choice starts only if all can then grow by this many tokens, so that it is not paused again at once.
enum { HEADROOM = 32 };

// The page that a short request starts in, and the next.
enum { SPARE_PAGES_EACH = 2 };

size_t batch_cache_bytes(const Batch *batch) {
    const BatchOptions *options = &batch->options;
    return engine_cache_bytes(options->engine) +
           (options->draft_engine ? engine_cache_bytes(options->draft_engine) : 0);
}

bool batch_make_room(Batch *batch, size_t bytes) {
    while (batch_cache_bytes(batch) + bytes > batch->budget) {
        if (!drafter_evict(batch->drafter) && !prefixes_evict(&batch->prefixes))
            return false;
        batch->counters.evictions++;
    }
    return true;
}

static bool tend_spares(const Batch *batch, int wanted) {
    size_t held = batch_cache_bytes(batch);
    return engine_tend_spares(batch->options.engine, wanted, held < batch->budget ? batch->budget - held : 0);
}

bool batch_stock_up(Batch *batch) {
    bool added = tend_spares(batch, SPARE_PAGES_EACH * batch->most_active);
    if (!added)
        batch->most_active = 0;
    return added;
}

// Leaving

void batch_set_aside(Batch *batch, Choice *choice) {
    flights_cancel(&batch->flights, choice);
    int kept = 0;
    for (int i = 0; i < batch->active_count; i++) {
        Choice *other = batch->active[i];
        if (other->leader == choice)
            other->leader = NULL;
        if (other != choice)
            batch->active[kept++] = other;
    }
    batch->active_count = kept;
    keep_for_follow_up(batch, choice);
    drafter_release(batch->drafter, choice);
    choice->sequence = NULL;
    choice->leader = NULL;
    choice->is_active = false;
}

static void count_ended(Counters *counters, const Reply *reply) {
    counters->failed += failed(&reply->error);
    counters->cancelled += !failed(&reply->error) && reply->cancelled;
    counters->drafted_tokens += reply->usage.drafted_tokens;
    counters->accepted_tokens += reply->usage.accepted_tokens;
}

void batch_retire(Batch *batch, Choice *choice) {
    Reply *reply = choice->reply;
    if (choice->is_active)
        batch_set_aside(batch, choice);
    choice->is_retired = reply->has_news = true;
    if (--reply->unfinished == 0)
        count_ended(&batch->counters, reply);
}

static void end_reply(Batch *batch, Reply *reply, Finish finish) {
    for (Choice *choice = reply->choices; choice < reply->choices + reply->request.choice_count; choice++) {
        generation_end(&choice->generation, finish);
        if (!choice->is_retired)
            batch_retire(batch, choice);
    }
}

void batch_fail(Batch *batch, Reply *reply, const Error *error) {
    error_set(&reply->error, "%s", error->message);
    end_reply(batch, reply, FINISH_ERROR);
}

// Starting

static Match find_match(const Batch *batch, const Generation *generation) {
    // A token whose logits are wanted is always computed.
    Match match = {generation_tokens(generation), .count = generation_first_wanted(generation)};
    prefixes_search(&batch->prefixes, &match);
    for (int i = 0; i < batch->active_count; i++)
        if (batch->active[i]->sequence)
            match_consider(&match, batch->active[i]->sequence);
    return match;
}

// Looks for a choice that is about to compute much that this one lacks.
static void find_leader(const Batch *batch, Choice *choice, const Match *match) {
    choice->awaited = match->position;
    for (int i = 0; i < batch->active_count; i++) {
        Choice *other = batch->active[i];
        if (!other->sequence || choice_backlog(other) == 1)
            continue;
        int common = common_length(match->tokens, generation_tokens(&other->generation),
                                   (int)smaller(match->count, generation_length(&other->generation) - 1));
        int least = match->position + (other->reply == choice->reply ? 0 : FEW_TOKENS);
        if (common > sequence_length(other->sequence) && common > least && common > choice->awaited) {
            choice->leader = other;
            choice->awaited = common;
        }
    }
}

// Later requests are likely to leave this one at its branch points, or where it left its neighbours, as after a system
// prompt. A step reads every weight, so a mark close to the one before it is not worth a step of its own.
static void place_marks(Choice *choice, const Match *match) {
    const int *points = choice->reply->request.branch_points;
    int previous = match->position;
    choice->marks[0] =
        match->common >= previous + FEW_TOKENS && match->common < points[points[0] <= 0] ? match->common : 0;
    memcpy(choice->marks + 1, points, BRANCH_POINTS * sizeof *points);
    for (int *mark = choice->marks; mark < choice->marks + MAX_MARKS; mark++) {
        if (*mark >= previous)
            previous = *mark = *mark - previous < SHORTEST_STEP ? previous : *mark;
        if (*mark == match->position)
            sequence_checkpoint(choice->sequence);
    }
}

bool batch_is_marked(const Batch *batch, const Choice *choice, int position) {
    for (int i = 0; i < MAX_MARKS; i++)
        if (choice->marks[i] == position)
            return true;
    for (int i = 0; i < batch->active_count; i++)
        if (batch->active[i]->leader == choice && batch->active[i]->awaited == position)
            return true;
    return false;
}

// The first to run is let in whatever it needs: it fails later if it does not fit.
static bool has_room_for_all(Batch *batch) {
    size_t bytes = 0;
    int running = 0;
    for (int i = 0; i < batch->active_count; i++) {
        Choice *choice = batch->active[i];
        if (!choice->sequence)
            continue;
        int ahead = (int)smaller(HEADROOM, larger(generation_room(&choice->generation) - 1, 0));
        bytes += sequence_growth(choice->sequence, choice_backlog(choice) + ahead);
        running++;
    }
    return running == 1 || batch_make_room(batch, bytes);
}

static void note_beginning(Batch *batch, Reply *reply, int cached) {
    reply->has_begun = reply->has_news = true;
    reply->usage.cached_tokens = cached;
    reply->usage.queue_seconds = seconds_now() - reply->opened_at;
    batch->counters.prompt_tokens += request_length(&reply->request);
    batch->counters.cached_tokens += cached;
}

// Gives an active choice a sequence or a leader. False if it has to wait for memory.
static bool start(Batch *batch, Choice *choice) {
    Error error = {0};
    Match match = {0};
    choice->leader = NULL;
    if (generation_start(&choice->generation, &error)) {
        match = find_match(batch, &choice->generation);
        find_leader(batch, choice, &match);
        if (!choice->leader)
            choice->sequence = prefixes_resume(&batch->prefixes, &match, batch->options.engine, &error);
    }
    if (failed(&error))
        batch_fail(batch, choice->reply, &error);
    if (!choice->sequence)
        return true;
    if (!has_room_for_all(batch)) {
        batch_set_aside(batch, choice);
        return false;
    }
    place_marks(choice, &match);
    if (!choice->reply->has_begun)
        note_beginning(batch, choice->reply, match.position);
    return true;
}

static bool can_start(const Choice *choice) {
    return !choice->sequence && (!choice->leader || sequence_length(choice->leader->sequence) >= choice->awaited);
}

static bool start_followers(Batch *batch) {
    for (int i = 0; i < batch->active_count; i++) {
        int count = batch->active_count;
        if (can_start(batch->active[i]) && !start(batch, batch->active[i]))
            return false;
        if (batch->active_count < count) // A reply failed, and took its choices away.
            i = -1;
    }
    return true;
}

static void start_waiting(Batch *batch) {
    for (Reply *reply = batch->replies; reply; reply = reply->next) {
        for (int i = 0; !reply->is_stalled && !reply->awaits_images && i < reply->request.choice_count; i++) {
            Choice *choice = &reply->choices[i];
            if (choice->is_active || choice->is_retired)
                continue;
            if (batch->active_count == batch->options.max_active)
                return;
            batch->active[batch->active_count++] = choice;
            choice->is_active = true;
            if (!start(batch, choice))
                return;
        }
    }
}

void batch_admit(Batch *batch) {
    for (Reply *reply = batch->replies; reply; reply = reply->next)
        if (reply->unfinished && (reply->cancelled || failed(&reply->error)))
            end_reply(batch, reply, failed(&reply->error) ? FINISH_ERROR : FINISH_CANCELLED);
    for (int i = batch->active_count; i-- > 0;)
        if (batch->active[i]->reply->is_stalled)
            batch_set_aside(batch, batch->active[i]);
    batch_make_room(batch, 0);
    tend_spares(batch, 0);
    if (start_followers(batch))
        start_waiting(batch);
    batch->most_active = (int)larger(batch->most_active, batch->active_count);
}
