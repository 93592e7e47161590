#include "server/http.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "private/system.h"
#include "server/transfer.h"

// Templates, schemas and JSON recurse.
enum { STACK_BYTES = 4 << 20 };

// libmicrohttpd limits only silence, so headers that come a byte at a time could hold a connection for ever.
typedef struct Peer {
    LIST_ENTRY(Peer) link;
    int socket;
    _Atomic double headers_due;
} Peer;

struct Http {
    Server *server;
    struct MHD_Daemon *daemon;
    pthread_mutex_t lock;
    LIST_HEAD(, Peer) peers;
};

static void on_connection(void *context, struct MHD_Connection *connection, void **slot,
                          enum MHD_ConnectionNotificationCode change) {
    Http *http = context;
    Peer *peer = *slot;
    pthread_mutex_lock(&http->lock);
    if (change == MHD_CONNECTION_NOTIFY_STARTED && (*slot = peer = calloc(1, sizeof *peer))) {
        peer->socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        peer->headers_due = seconds_now() + SILENCE_SECONDS;
        LIST_INSERT_HEAD(&http->peers, peer, link);
        bell_ring(http->server->chores);
    } else if (peer) {
        LIST_REMOVE(peer, link);
        free(peer);
        *slot = NULL;
    }
    pthread_mutex_unlock(&http->lock);
}

static void expect_headers(struct MHD_Connection *connection, double due) {
    Peer *peer = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (peer)
        peer->headers_due = due;
}

// Called for the headers, for each piece of the body, and once more.
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *bytes, size_t *length,
                                  void **slot) {
    (void)version;
    const Http *http = context;
    if (!*slot) {
        expect_headers(connection, INFINITY);
        *slot = transfer_open(http->server, connection);
        return *slot && transfer_begin(*slot, method, path) ? MHD_YES : MHD_NO;
    }
    if (!*length)
        return transfer_answer(*slot) ? MHD_YES : MHD_NO;
    transfer_receive(*slot, bytes, *length);
    *length = 0;
    return MHD_YES;
}

static void on_completion(void *context, struct MHD_Connection *connection, void **slot,
                          enum MHD_RequestTerminationCode cause) {
    (void)cause;
    const Http *http = context;
    if (*slot)
        transfer_close(*slot);
    *slot = NULL;
    expect_headers(connection, seconds_now() + SILENCE_SECONDS);
    bell_ring(http->server->chores);
}

Http *http_start(Server *server, int listener) {
    Http *http = malloc(sizeof *http);
    if (!http)
        return NULL;
    *http = (Http){.server = server, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, SILENCE_SECONDS, NULL},
        {MHD_OPTION_THREAD_STACK_SIZE, STACK_BYTES, NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, http},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completion, http},
        {MHD_OPTION_END, 0, NULL},
    };
    http->daemon = MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL,
                                    NULL, on_request, http, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (http->daemon)
        return http;
    free(http);
    return NULL;
}

double http_drop_slow(Http *http) {
    double now = seconds_now(), next = INFINITY;
    pthread_mutex_lock(&http->lock);
    for (Peer *peer = LIST_FIRST(&http->peers); peer; peer = LIST_NEXT(peer, link)) {
        double due = peer->headers_due;
        if (due < now)
            shutdown(peer->socket, SHUT_RDWR);
        else
            next = fmin(next, due);
    }
    pthread_mutex_unlock(&http->lock);
    return next;
}

void http_stop(Http *http) {
    MHD_stop_daemon(http->daemon);
    pthread_mutex_destroy(&http->lock);
    free(http);
}
