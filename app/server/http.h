// Connections and their requests, on libmicrohttpd, with a thread for each.
#pragma once

#include "server/exchange.h"

enum { MAX_CONNECTIONS = 1024 };

typedef struct Http Http;

Http *http_start(Server *server, int listener); // Takes the socket over. NULL if it cannot start.
void http_stop(Http *http);

// Closes connections whose headers are overdue, and returns when the next will be, or INFINITY.
double http_drop_slow(Http *http);
