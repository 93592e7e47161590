#include "runtime/batch/drafter.h"

#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "private/clock.h"
#include "runtime/batch/prefixes.h"

// The draft model reads a long prompt this many tokens at a time, between the streams' steps.
enum { CATCH_UP_TOKENS = 256 };

// A lookup that is this likely to be right is taken as it is, since it costs nothing.
static const double GOOD_LOOKUP = 0.7;

struct Drafter {
    Engine *engine;
    int vocabulary_size;
    Prefixes prefixes;
    Sampler *sampler;
    Choice **choices;
    Feed *feeds;
    int count;
    Buffer logits;
    double seconds; // For a round of guesses.
    double chance;  // That a guess is right, before it is known.
};

Drafter *drafter_open(Engine *engine, int vocabulary_size, int max_choices, int max_prefixes, Error *error) {
    Drafter *drafter = malloc(sizeof *drafter);
    if (drafter) {
        *drafter = (Drafter){engine,
                             vocabulary_size,
                             .prefixes.limit = max_prefixes,
                             .sampler = sampler_open(&(Sampling){0}, 0, vocabulary_size, error),
                             .choices = calloc(max_choices, sizeof(Choice *)),
                             .feeds = calloc(max_choices, sizeof(Feed)),
                             .chance = 0.7};
        if (drafter->sampler && drafter->choices && drafter->feeds)
            return drafter;
    }
    drafter_close(drafter);
    fail_memory(error);
    return NULL;
}

void drafter_close(Drafter *drafter) {
    if (!drafter)
        return;
    prefixes_free(&drafter->prefixes);
    sampler_close(drafter->sampler);
    buffer_free(&drafter->logits);
    free((void *)drafter->choices);
    free(drafter->feeds);
    free(drafter);
}

void drafter_release(Drafter *drafter, Choice *choice) {
    if (drafter)
        prefixes_keep(&drafter->prefixes, choice->draft_sequence);
    choice->draft_sequence = NULL;
}

bool drafter_evict(Drafter *drafter) {
    return drafter && prefixes_evict(&drafter->prefixes);
}

bool drafter_forget(Drafter *drafter, Choice *choice) {
    bool had_one = drafter && choice->draft_sequence;
    sequence_close(choice->draft_sequence);
    choice->draft_sequence = NULL;
    choice->lacks_draft_model = true;
    return had_one;
}

void drafter_enlist(Drafter *drafter, Choice *choice) {
    const Draft *draft = &choice->draft;
    if (drafter && !choice->lacks_draft_model && draft_limit(&choice->generation) &&
        (!draft->count || draft_chance(draft, 0) < GOOD_LOOKUP))
        drafter->choices[drafter->count++] = choice;
}

static double chance_of_all(const Draft *draft) {
    double chance = 1;
    for (int i = 0; !draft->source && i < draft->count; i++)
        chance *= draft_chance(draft, i);
    return chance;
}

static bool is_worth_a_round(const Drafter *drafter, int size, int guesses, const StepCosts *costs) {
    double gain = 0, before = size + guesses;
    for (int i = 0; i < drafter->count; i++)
        gain += chance_of_all(&drafter->choices[i]->draft) * drafter->chance;
    // The tokens gained are valued at a rate that counts half of the earlier guesses as right.
    double saved = gain * step_cost(costs, before) / (size + guesses / 2.0);
    double checking = step_cost(costs, before + drafter->count) - step_cost(costs, before);
    return drafter->count && costs->unit * (saved - checking) > drafter->seconds;
}

// The first round's feed: what the choice's sequence lacks of its tokens, once wrong guesses are gone.
static Feed catch_up(Drafter *drafter, Choice *choice, int *room) {
    const Generation *generation = &choice->generation;
    Match match = {generation_tokens(generation), .count = generation_length(generation) - 1};
    if (choice->draft_sequence) {
        match_consider(&match, choice->draft_sequence);
        sequence_rewind(choice->draft_sequence, match.position);
    } else {
        prefixes_search(&drafter->prefixes, &match);
        choice->draft_sequence = prefixes_resume(&drafter->prefixes, &match, drafter->engine, &(Error){0});
    }
    int left = match.count + 1 - match.position, count = (int)smaller(left, larger(*room, 2));
    *room -= count;
    return (Feed){choice->draft_sequence, match.tokens + match.position, count, count == left, .commits = true};
}

static bool compute(Drafter *drafter) {
    size_t width = drafter->vocabulary_size;
    int tokens = 0;
    buffer_truncate(&drafter->logits, 0);
    float *logits = buffer_extend(&drafter->logits, drafter->count * width * sizeof(float));
    for (int i = 0; logits && i < drafter->count; i++) {
        drafter->feeds[i].logits = logits + i * width;
        tokens += drafter->feeds[i].count;
    }
    double start = seconds_now();
    if (!logits || !engine_step(drafter->engine, drafter->feeds, drafter->count, NULL, &(Error){0}))
        return false;
    double seconds = seconds_now() - start;
    if (tokens <= 2 * drafter->count)
        drafter->seconds += 0.2 * (fmin(seconds, drafter->seconds ? 2 * drafter->seconds : seconds) - drafter->seconds);
    return true;
}

// Adds a guess, and is true if another may follow it.
static bool guess(Drafter *drafter, Choice *choice, const float *logits, bool is_first) {
    Draft *draft = &choice->draft;
    int32_t token;
    double offset = sampler_rank(drafter->sampler, logits, &token, 1);
    if (token >= choice->reply->request.language.vocabulary_size)
        return false;
    if (is_first) {
        draft->count = draft->source = 0;
        sequence_checkpoint(choice->draft_sequence);
    }
    draft_add(draft, token, exp(logits[token] - offset));
    drafter->chance += 0.03 * (draft_chance(draft, draft->count - 1) - drafter->chance);
    return draft->count < draft_limit(&choice->generation) && chance_of_all(draft) > 0.2;
}

// Leaves the choices that go on, with their next feeds.
static int take_guesses(Drafter *drafter, bool is_first) {
    int kept = 0, guesses = 0;
    for (int i = 0; i < drafter->count; i++) {
        Choice *choice = drafter->choices[i];
        guesses += drafter->feeds[i].wanted;
        if (!drafter->feeds[i].wanted || !guess(drafter, choice, drafter->feeds[i].logits, is_first))
            continue;
        const int32_t *last = &choice->draft.tokens[choice->draft.count - 1];
        drafter->feeds[kept] = (Feed){choice->draft_sequence, last, 1, 1, .commits = true};
        drafter->choices[kept++] = choice;
    }
    drafter->count = kept;
    return guesses;
}

void drafter_run(Drafter *drafter, int size, const StepCosts *costs) {
    if (!drafter)
        return;
    int round = 0, room = CATCH_UP_TOKENS;
    for (int guesses = 0; is_worth_a_round(drafter, size, guesses, costs); round++) {
        for (int i = 0; round == 0 && i < drafter->count; i++)
            drafter->feeds[i] = catch_up(drafter, drafter->choices[i], &room);
        if (compute(drafter))
            guesses += take_guesses(drafter, round == 0);
        else // Such as past the draft model's context.
            while (drafter->count)
                drafter_forget(drafter, drafter->choices[--drafter->count]);
    }
    // Hope returns slowly, so that it is tried again now and then.
    if (round == 0) {
        drafter->seconds *= 0.998;
        drafter->chance += 0.005 * (0.8 - drafter->chance);
    }
    drafter->count = 0;
}
