// A model's graph, recorded from its files, and the facts about it.
#pragma once

#include "files/source.h"
#include "graph/graph.h"
#include "models/embedder.h"

typedef struct {
    Graph graph;              // Plain nodes, before any pass. Its output is the logits.
    Arena arena;              // Holds what the nodes point to, but for the weights' bytes, which lie in the Source.
    const char *architecture; // GGUF's name for it.
    const struct Architecture *recorded_from;
    int layer_count, width;
    int vocabulary_size;
    int output_width;    // Of the logits, which is the vocabulary's size, or of an embedding or a score.
    int trained_context; // The longest sequence that the model was made for.
    int context;         // The longest that this graph serves: give it to engine_open.
    int64_t parameter_count;
    Embedder embedder;
} Model;

// `context` is the configured one, or 0 for the trained one; more than that is refused. It reads no matrices, but
// checks every tensor's presence, shape and type, and that none is left over. The source must outlive the model. After
// a failure there is nothing to free.
bool model_record(Model *model, const Source *source, int context, Error *error);
// The same for a folder, with net/transcript.h's notes.
struct Transcript;
bool model_transcribe(Model *model, const Source *folder, struct Transcript *transcript, Error *error);

void model_free(Model *model);
