// The Modelfile of the exchange's model, if that is from Ollama's store.
#pragma once

#include "server/exchange.h"

// Rewrites a request for the library. False with a failure.
bool add_modelfile(Exchange *exchange, Writer *request);

// What it makes of a request with no messages, to release. NULL with a failure.
json_object *modelfile_defaults(Exchange *exchange);
