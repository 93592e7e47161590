// What every rank but the first does: it runs its stage of each step, and passes the rows on.
#pragma once

#include "files/source.h"
#include "runtime/engine/engine.h"
#include "runtime/ranks/team.h"

// Returns once rank 0 closes its model, or says stop.
bool follow(Team *team, const Source *source, const Graph *graph, const EngineOptions *options, Error *error);
