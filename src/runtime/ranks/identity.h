// Digests by which ranks tell that they have the same code and the same model.
#pragma once

#include "files/source.h"
#include "graph/graph.h"

typedef struct {
    uint64_t files;
    uint64_t settings; // Whatever else shapes the graph and the cache.
} Identity;

// Of a large model it reads the headers, and a few pages of each tensor.
bool identity_find(Identity *identity, const Source *source, const Graph *graph, int context, Error *error);

uint64_t build_digest(void);
