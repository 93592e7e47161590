// What goes into the next step: a token for every stream, some of the prompts, and drafts if there is no prompt.
#include "base/sizes.h"
#include "graph/step.h"
#include "runtime/batch/batch.h"

// Short prompts go first, except that the oldest does in one step of this many.
enum { STEPS_FOR_THE_OLDEST = 4 };

// A prompt that is scored has logits for every token, so a step takes only this many of one such prompt.
enum { MOST_SCORED_TOKENS = 64 };

// A recurrent model's stream lags after a wrong guess, and catches up in its next step.
static bool is_streaming(const Choice *choice) {
    return choice->sequence && choice->generation.chosen_count && choice_backlog(choice) <= MAX_DRAFT + 1;
}

static void add_turn(Batch *batch, Choice *choice, int count, bool is_prompt) {
    Turn *turn = &batch->turns[batch->turn_count++];
    turn->choice = choice;
    turn->start = sequence_length(choice->sequence);
    turn->end = turn->start + count;
    turn->is_prompt = is_prompt;
    turn->chosen_count = 0;
    turn->earlier_seconds = 0;
    error_clear(&turn->error);
    choice->draft.count = choice->draft.used = 0;
    choice->is_planned = true;
}

static Choice *next_prompt(const Batch *batch, bool oldest) {
    Choice *next = NULL;
    for (int i = 0; i < batch->active_count; i++) {
        Choice *choice = batch->active[i];
        if (choice->sequence && !choice->is_planned &&
            (!next || (!oldest && choice_backlog(choice) < choice_backlog(next))))
            next = choice;
    }
    return next;
}

// A checkpoint can be taken only between steps.
static int count_to_mark(const Batch *batch, const Choice *choice, int most) {
    int start = sequence_length(choice->sequence), count = 1;
    if (!engine_needs_checkpoints(batch->options.engine))
        return most;
    while (count < most && !batch_is_marked(batch, choice, start + count))
        count++;
    return count;
}

// An image whose tokens see each other would be computed again by each step that ends inside it.
static int count_past_image(const Choice *choice, int count) {
    const int32_t *tokens = generation_tokens(&choice->generation) + sequence_length(choice->sequence);
    int end = count, most = (int)smaller(choice_backlog(choice), count + MAX_STEP_TOKENS / 2);
    while (end < most && tokens[end] < 0 && tokens[end] == tokens[count - 1])
        end++;
    return end;
}

static void add_prompts(Batch *batch) {
    bool someone_waits = batch->turn_count + batch->flights.count > 0,
         oldest = batch->counters.steps % STEPS_FOR_THE_OLDEST == 0;
    int used = 0, room = someone_waits ? batch->chunk : MAX_STEP_TOKENS;
    for (Choice *choice; used < room && (choice = next_prompt(batch, oldest)); oldest = false) {
        int backlog = choice_backlog(choice), left = room - used;
        // A prompt that this step completes must not wait for much of a long one.
        if (someone_waits && backlog > left)
            left = (int)smaller(left, batch->chunk - used);
        bool scores = generation_is_scoring(&choice->generation);
        if (scores)
            left = (int)smaller(left, MOST_SCORED_TOKENS);
        if (left <= 0)
            break;
        // Equal parts, since a short last one would read all the weights for a few tokens.
        int part = (int)divide_up(backlog, divide_up(backlog, left));
        int count = count_to_mark(batch, choice, count_past_image(choice, part));
        add_turn(batch, choice, count, true);
        used += count;
        someone_waits |= count == backlog;
        if (scores || (count < backlog && 2 * count > left))
            break;
    }
}

static void add_drafts(Batch *batch) {
    int count = 0, size = 0;
    for (Turn *turn = batch->turns; turn < batch->turns + batch->turn_count; turn++) {
        size += turn->end - turn->start;
        if (turn->is_prompt)
            return;
    }
    for (Turn *turn = batch->turns; turn < batch->turns + batch->turn_count; turn++) {
        if (turn->end - turn->start > 1)
            continue;
        draft_by_lookup(&turn->choice->draft, &turn->choice->generation);
        batch->drafts[count++] = &turn->choice->draft;
        drafter_enlist(batch->drafter, turn->choice);
    }
    drafter_run(batch->drafter, size, &batch->costs);
    drafts_choose(batch->drafts, count, size, &batch->costs, batch->options.sizes.state > 0);
}

static Feed feed_of(Turn *turn) {
    const Choice *choice = turn->choice;
    const int32_t *tokens = generation_tokens(&choice->generation) + turn->start;
    int count = turn->end - turn->start, drafted = choice->draft.used;
    if (drafted) {
        turn->tokens[0] = tokens[0];
        memcpy(turn->tokens + 1, choice->draft.tokens, drafted * sizeof *tokens);
    }
    int wanted = (int)larger(0, turn->end - generation_first_wanted(&choice->generation));
    // A prompt's part is committed after the step, so that cancelling it loses nothing else.
    return (Feed){choice->sequence, drafted ? turn->tokens : tokens, count + drafted, wanted + drafted,
                  .commits = !turn->is_prompt && !drafted};
}

// Across several ranks, the streams are shared out among the steps that are under way.
static int streams_a_step(const Batch *batch) {
    int count = 0;
    for (int i = 0; i < batch->active_count; i++)
        count += is_streaming(batch->active[i]);
    return (int)divide_up(count, batch->flights.depth);
}

static void choose_turns(Batch *batch, bool drafts) {
    int most = streams_a_step(batch);
    batch->turn_count = 0;
    for (int i = 0; i < batch->active_count; i++) {
        Choice *choice = batch->active[i];
        choice->is_planned = choice->is_in_flight || is_streaming(choice);
        if (is_streaming(choice) && !choice->is_in_flight && batch->turn_count < most)
            add_turn(batch, choice, choice_backlog(choice), false);
    }
    add_prompts(batch);
    if (drafts && batch->turn_count)
        add_drafts(batch);
}

// The youngest gives way. One that runs alone has nobody to wait for.
static void relieve(Batch *batch) {
    Choice *youngest = NULL;
    int running = 0;
    for (int i = 0; i < batch->active_count; i++) {
        youngest = batch->active[i]->sequence ? batch->active[i] : youngest;
        running += batch->active[i]->sequence != NULL;
    }
    if (running > 1) {
        batch_set_aside(batch, youngest);
        batch->counters.pauses++;
    } else if (youngest && !drafter_forget(batch->drafter, youngest)) {
        Error error = {0};
        error_set(&error, "out of memory: the cache of %d tokens needs more than the budget of %zu bytes",
                  generation_length(&youngest->generation), batch->budget);
        batch_fail(batch, youngest->reply, &error);
    }
}

// Guesses and respellings are extras, which give way where memory is short.
int batch_plan(Batch *batch) {
    for (bool has_extras = true;; has_extras = false) {
        choose_turns(batch, has_extras);
        for (batch->feed_count = 0; batch->feed_count < batch->turn_count; batch->feed_count++)
            batch->feeds[batch->feed_count] = feed_of(&batch->turns[batch->feed_count]);
        if (has_extras)
            add_respellings(batch);
        size_t growth = 0;
        int size = 0;
        for (const Feed *feed = batch->feeds; feed < batch->feeds + batch->feed_count; feed++) {
            growth += sequence_growth(feed->sequence, feed->count);
            size += feed->count;
        }
        if (!size || batch_make_room(batch, growth))
            return size;
        for (int i = 0; i < batch->active_count; i++)
            drop_respelling(batch->active[i]);
        if (!has_extras)
            relieve(batch);
    }
}
