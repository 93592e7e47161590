// What a model in Ollama's store has beside its weights: the SYSTEM, MESSAGE and PARAMETER lines of its Modelfile.
#pragma once

#include <json.h>

#include "hub/hub.h"

// Ollama's, for a penalty without a window.
enum { OLLAMA_REPETITION_WINDOW = 64 };

bool ollama_holds(const char *model); // Is the path one in Ollama's store?

// Adds to a request of the library the settings that it lacks, and, if it has "messages", those that go before them.
// `model` is the path that `name` was found at. Any other model leaves the request as it is.
bool modelfile_apply(const char *name, const char *model, json_object *request, HubError *error);
