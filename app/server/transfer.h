// Carries one exchange: from its headers, through its body and its handler, to its response's last byte.
#pragma once

#include <microhttpd.h>

#include "server/exchange.h"

enum { SILENCE_SECONDS = 30 };

typedef struct Transfer Transfer;

Transfer *transfer_open(Server *server, struct MHD_Connection *connection); // NULL without memory.

// A false result closes the connection.
bool transfer_begin(Transfer *transfer, const char *method, const char *path);
void transfer_receive(Transfer *transfer, const char *bytes, size_t length);
bool transfer_answer(Transfer *transfer);

void transfer_close(Transfer *transfer);
