// Tokens that a generation is likely to choose next, and how likely. A step checks them all for little more than the
// price of one, and since the generation still makes every choice, they never change a result.
#pragma once

#include "runtime/batch/step_costs.h"
#include "runtime/generation/generation.h"

enum { MAX_DRAFT = 23, MAX_STEP_DRAFTS = 64 };

// Guesses of one kind come true about equally often.
enum { LOOKUP_KINDS = 6, MODEL_KINDS = 4, GUESS_KINDS = LOOKUP_KINDS + MODEL_KINDS };

// A zeroed one is ready to use.
typedef struct {
    int32_t tokens[MAX_DRAFT];
    uint8_t kinds[MAX_DRAFT];
    int count; // Of the guesses.
    int used;  // Those that the step checks.

    int source; // Where the guesses were copied from, or 0.
    int cursor; // Where the last good copy broke off, or 0.
    float hits[GUESS_KINDS], trials[GUESS_KINDS];
} Draft;

// The most tokens that are worth drafting for it.
int draft_limit(const Generation *generation);

// Guesses that the generation goes on as it did where its last tokens occurred before.
void draft_by_lookup(Draft *draft, const Generation *generation);

// Adds a draft model's guess, which it gave this probability.
void draft_add(Draft *draft, int32_t token, double probability);

// That guess `index` is right, if those before it are.
double draft_chance(const Draft *draft, int index);

// Sets each draft's `used` so that a step of `size` other tokens gives the most tokens for its time. In a recurrent
// model, a wrong guess means computing the right ones again.
void drafts_choose(Draft *const *drafts, int count, int size, const StepCosts *costs, bool recurrent);

// Learns from the tokens that followed, whether or not the guesses were used.
void draft_learn(Draft *draft, const int32_t *chosen, int count);
