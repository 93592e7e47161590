// Where the server keeps its files is no business of its clients.
#pragma once

#include "hub/hub.h"
#include "server/exchange.h"

// Rewrites the failure's message, so that it has the model's name and its files' names in place of their paths.
void hide_model_paths(Exchange *exchange);

// As reject(), with the hub's message, whose absolute paths lose their folders.
void reject_for_hub(Exchange *exchange, int status, const HubError *error);
