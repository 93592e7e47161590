// The two places where models lie by name.
#pragma once

#include "hub/name.h"

// These give false with no error where the model is not there.
bool cache_find(const RepositoryName *name, Path *model, HubError *error);
bool ollama_find(const char *name, Path *model, HubError *error);

// The files in which Ollama keeps a Modelfile's lines. Each is empty where it has none of that kind.
typedef struct {
    Path system, parameters, messages;
} ModelfileParts;

bool ollama_find_parts(const char *name, const char *model, ModelfileParts *parts, HubError *error);

bool cache_list(HubList *list, HubError *error);
bool ollama_list(HubList *list, HubError *error);

// Copies the name and the path. A name that is already there is left out, as hub_find() gives the first.
bool list_add(HubList *list, HubModel model, HubError *error);
