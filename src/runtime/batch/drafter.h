// Guesses from a second, smaller model, for choices whose lookup has found nothing likely.
#pragma once

#include "runtime/batch/reply.h"

// Every function but the first takes NULL, and then does nothing.
typedef struct Drafter Drafter;

Drafter *drafter_open(Engine *engine, int vocabulary_size, int max_choices, int max_prefixes, Error *error);
void drafter_close(Drafter *drafter);

// Guesses for the choices enlisted since the last run, for as long as that is likely to save more time than it takes.
// They will be checked in a step of `size` other tokens. A failure only means fewer guesses.
void drafter_enlist(Drafter *drafter, Choice *choice);
void drafter_run(Drafter *drafter, int size, const StepCosts *costs);

// Keeps the choice's sequence for later requests.
void drafter_release(Drafter *drafter, Choice *choice);

// These free memory, and are false if there was none to free: an idle sequence, or the choice's for good.
bool drafter_evict(Drafter *drafter);
bool drafter_forget(Drafter *drafter, Choice *choice);
