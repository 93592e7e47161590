// Who may ask. Each check rejects the exchange if its headers, which may be NULL, fail.
#pragma once

#include "server/exchange.h"

// A web page can point a name of its own at this machine, and would then count as the server's own origin.
void guard_host(Exchange *exchange, const char *host);

// True for another origin that is allowed, whose responses need CORS headers.
bool guard_origin(Exchange *exchange, const char *origin, const char *host);

void guard_key(Exchange *exchange, const char *authorization, const char *api_key);
