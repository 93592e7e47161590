// Listening, loading the named models, housekeeping and shutting down.
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <netdb.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/console.h"
#include "private/system.h"
#include "server/http.h"
#include "server/models.h"

enum { TICK_MICROSECONDS = 100000, LAST_WORDS_MICROSECONDS = 800000, STOP_SECONDS = 2 };

static Server server;

// Reading weights cannot be interrupted, and nothing is lost by leaving in the middle of it.
static void on_signal(int number) {
    if (!server.ready || server.stopping || number == SIGALRM)
        _exit(EXIT_SUCCESS);
    server.stopping = true;
    bell_ring(server.chores);
}

static void prepare_process(void) {
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static bool is_loopback(const struct sockaddr *address) {
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

// These two return the socket, or -1 after saying what is wrong.
static int listen_at(const struct addrinfo *address, const ServerSettings *settings) {
    server.is_loopback = is_loopback(address->ai_addr);
    if (!server.is_loopback && !settings->api_key && !settings->allows_no_key) {
        refuse("other machines can reach %s: set INLAY_API_KEY or --api-key, or pass --allow-no-key", settings->host);
        return -1;
    }
    int listener = socket(address->ai_family, SOCK_STREAM, 0);
    if (listener >= 0 && fcntl(listener, F_SETFD, FD_CLOEXEC) == 0 && fcntl(listener, F_SETFL, O_NONBLOCK) == 0 &&
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(listener, address->ai_addr, address->ai_addrlen) == 0 && listen(listener, MAX_CONNECTIONS) == 0)
        return listener;
    refuse("cannot listen on %s port %d: %s%s", settings->host, settings->port, strerror(errno),
           errno == EADDRINUSE ? " (stop the other server, such as Ollama's, or choose a --port)" : "");
    if (listener >= 0)
        close(listener);
    return -1;
}

static int open_listener(const ServerSettings *settings) {
    char port[16];
    snprintf(port, sizeof port, "%d", settings->port);
    struct addrinfo *found;
    int status = getaddrinfo(settings->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (status != 0) {
        refuse("cannot listen on %s: %s", settings->host, gai_strerror(status));
        return -1;
    }
    const struct addrinfo *address = found; // Clients try IPv4 whatever else a name has.
    while (address->ai_family != AF_INET && address->ai_next)
        address = address->ai_next;
    int listener = listen_at(address, settings);
    freeaddrinfo(found);
    return listener;
}

static void announce(int listener) {
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    if (getsockname(listener, (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    note(strchr(host, ':') ? "listening on http://[%s]:%s" : "listening on http://%s:%s", host, port);
}

// An idle server sleeps until something falls due, and a busy one does its chores once a tick.
static void rest(double due) {
    usleep(TICK_MICROSECONDS);
    bell_wait_until(server.chores, due);
    bell_reset(server.chores);
}

static void keep_house(Http *http) {
    for (int64_t trimmed_after = 0; !server.stopping;) {
        double due = http_drop_slow(http);
        bool unloaded = models_unload_expired(server.models);
        int64_t answered = 0;
        for (int status = 0; status < MAX_STATUS; status++)
            answered += server.responses[status];
        // Each thread's allocator would otherwise keep the most that it ever held.
        if (unloaded || (server.exchanges == 0 && answered != trimmed_after)) {
            trim_heap();
            trimmed_after = answered;
        }
        rest(fmin(due, models_next_expiry(server.models)));
    }
    // Requests in progress get to say why they end.
    for (int waited = 0; server.exchanges && waited < LAST_WORDS_MICROSECONDS; waited += TICK_MICROSECONDS)
        usleep(TICK_MICROSECONDS);
}

static int serve(int listener) {
    Http *http = http_start(&server, listener);
    if (!http)
        return refuse("cannot start the HTTP server: %s", strerror(errno));
    Exchange start = {.server = &server, .socket = -1};
    models_load_named(&start);
    if (rejected(&start)) {
        server.stopping = true;
    } else {
        server.ready = true;
        announce(listener);
        keep_house(http);
        alarm(STOP_SECONDS);
    }
    http_stop(http);
    return rejected(&start) ? refuse("%s", start.failure.message) : EXIT_SUCCESS;
}

int server_run(const ServerSettings *settings) {
    server.settings = settings;
    prepare_process();
    // The bell is never closed, since a signal may come at any time.
    if (!(server.chores = bell_open()) || !(server.models = models_open(settings)))
        return refuse("out of memory");
    int listener = open_listener(settings);
    int status = listener < 0 ? EXIT_REFUSED : serve(listener);
    models_close(server.models);
    alarm(0);
    return status;
}
