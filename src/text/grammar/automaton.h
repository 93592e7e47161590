// Deterministic automata over Unicode characters. Each function gives NULL after a failure, and takes NULL too.
#pragma once

#include "text/grammar/workspace.h"

enum { LAST_POINT = 0x10FFFF, FIRST_SURROGATE = 0xD800, LAST_SURROGATE = 0xDFFF };
enum { MAX_AUTOMATON_STATES = 60000, UNREACHABLE = INT32_MAX };

typedef struct {
    int32_t first, last;
} Points;

typedef struct {
    int32_t first, last, target;
} Edge;

// It starts in state 0. A state's edges are in order, hold no surrogate, and lead only where a text can end.
typedef struct {
    int32_t count;
    const int32_t *starts; // State s has the edges from starts[s] up to starts[s + 1].
    const Edge *edges;
    const int32_t *shortest; // The fewest characters from each state to an end, or UNREACHABLE.
} Automaton;

static inline const Edge *edges_end(const Automaton *automaton, int32_t state) {
    return automaton->edges + automaton->starts[state + 1];
}

// The state's first edge that holds `point` or lies above it, or the end of its edges.
const Edge *edge_from(const Automaton *automaton, int32_t state, int32_t point);
// The next state, or -1.
int32_t automaton_step(const Automaton *automaton, int32_t state, int32_t point);
bool automaton_matches(const Automaton *automaton, Text text);

// Builds an automaton whose states are runs of bytes. `expand` adds one state's edges, in order, with explore_edge,
// and says whether a text may end there.
typedef struct Explorer Explorer;
typedef bool Expand(Explorer *explorer, Text state, void *context);
const Automaton *explore(Workspace *workspace, Text start, Expand *expand, void *context);
void explore_edge(Explorer *explorer, int32_t first, int32_t last, Text target);
#define BYTES_OF(value) ((Text){(const char *)&(value), sizeof(value)})

const Automaton *automaton_both(Workspace *workspace, const Automaton *a, const Automaton *b);
const Automaton *automaton_complement(Workspace *workspace, const Automaton *automaton);
const Automaton *automaton_of_texts(Workspace *workspace, const Text *texts, size_t count);
// The texts after which `delimiter` would be its own first occurrence.
const Automaton *automaton_before(Workspace *workspace, Text delimiter);
// The texts in which an ECMAScript regular expression finds a match.
const Automaton *automaton_of_pattern(Workspace *workspace, Text pattern);

// At [n * count + s], for n up to `least`: the length of the shortest way from s to an end that has n or more.
const int32_t *automaton_lengths(Workspace *workspace, const Automaton *automaton, int32_t least);
