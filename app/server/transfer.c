#include "server/transfer.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "server/body.h"
#include "server/guard.h"
#include "server/models.h"
#include "server/routes.h"

enum { MAX_BODY_BYTES = 64 << 20, BLOCK_BYTES = 16 << 10 };
enum { KEEP_ALIVE_SECONDS = 2, LINGER_SECONDS = 2 };

struct Transfer {
    Exchange exchange;
    struct MHD_Connection *connection;
    const Route *route;
    Writer body;
    size_t sent; // Of the exchange's output.
    bool is_cross_origin, is_preflight, left_body_unread;
};

static const char *header(const Transfer *transfer, const char *name) {
    return MHD_lookup_connection_value(transfer->connection, MHD_HEADER_KIND, name);
}

// Jobs

static void end_job(Exchange *exchange) {
    if (exchange->job)
        exchange->job->close(exchange);
    exchange->job = NULL;
    models_release(exchange);
}

static void advance_job(Exchange *exchange) {
    bool goes_on = exchange_is_wanted(exchange) && exchange->job->advance(exchange);
    if (exchange->out.failed)
        reject_for_memory(exchange);
    if (rejected(exchange) && exchange->streams)
        exchange->job->fail(exchange);
    if (rejected(exchange) || !goes_on)
        end_job(exchange);
}

static ssize_t read_stream(void *context, uint64_t position, char *bytes, size_t capacity) {
    (void)position;
    Transfer *transfer = context;
    Exchange *exchange = &transfer->exchange;
    Writer *out = &exchange->out;
    if (transfer->sent == out->length) {
        writer_clear(out);
        transfer->sent = 0;
    }
    for (double due = seconds_now() + KEEP_ALIVE_SECONDS; !out->length && exchange->job;) {
        if (seconds_now() < due || out->failed)
            advance_job(exchange);
        else
            exchange->job->keep_alive(exchange);
    }
    if (out->failed || !out->length)
        return out->failed ? MHD_CONTENT_READER_END_WITH_ERROR : MHD_CONTENT_READER_END_OF_STREAM;
    size_t length = out->length - transfer->sent < capacity ? out->length - transfer->sent : capacity;
    memcpy(bytes, out->data + transfer->sent, length);
    transfer->sent += length;
    return (ssize_t)length;
}

// Responses

static bool add_header(struct MHD_Response *response, const char *name, const char *value) {
    return !value || !*value || MHD_add_response_header(response, name, value) == MHD_YES;
}

static bool add_cors_headers(const Transfer *transfer, struct MHD_Response *response) {
    return add_header(response, "Access-Control-Allow-Origin", header(transfer, "Origin")) &&
           add_header(response, "Vary", "Origin") &&
           add_header(response, "Access-Control-Allow-Headers", header(transfer, "Access-Control-Request-Headers"));
}

static bool add_headers(const Transfer *transfer, struct MHD_Response *response, int status) {
    const Exchange *exchange = &transfer->exchange;
    for (const char *const *pair = exchange->headers; pair && *pair; pair += 2)
        if (!add_header(response, pair[0], pair[1]))
            return false;
    return add_header(response, "Content-Type", exchange->content_type ? exchange->content_type : "application/json") &&
           add_header(response, "Cache-Control", "no-store") &&
           add_header(response, "X-Content-Type-Options", "nosniff") &&
           add_header(response, "X-Accel-Buffering", exchange->streams ? "no" : NULL) &&
           add_header(response, "Retry-After", status == 503 || status == 429 ? "1" : NULL) &&
           add_header(response, "WWW-Authenticate", status == 401 ? "Bearer" : NULL) &&
           (!transfer->is_cross_origin || add_cors_headers(transfer, response));
}

static bool respond(Transfer *transfer) {
    Exchange *exchange = &transfer->exchange;
    Writer *out = &exchange->out;
    if (out->failed)
        reject_for_memory(exchange);
    if (rejected(exchange)) {
        exchange->streams = false;
        exchange->content_type = NULL;
        writer_free(out);
        emit_failure(exchange);
    }
    if (!exchange->streams)
        end_job(exchange);
    struct MHD_Response *response =
        exchange->streams
            ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES, read_stream, transfer, NULL)
            : MHD_create_response_from_buffer(out->length, out->data, MHD_RESPMEM_PERSISTENT);
    if (!response)
        return false;
    int status = rejected(exchange) ? exchange->failure.status : 200;
    exchange->server->responses[status]++;
    bool queued = add_headers(transfer, response, status) &&
                  MHD_queue_response(transfer->connection, status, response) == MHD_YES;
    MHD_destroy_response(response);
    return queued;
}

// Requests

Transfer *transfer_open(Server *server, struct MHD_Connection *connection) {
    Transfer *transfer = calloc(1, sizeof *transfer);
    if (!transfer)
        return NULL;
    transfer->connection = connection;
    transfer->exchange.server = server;
    transfer->exchange.socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    server->exchanges++;
    return transfer;
}

static void check_size(Exchange *exchange, uint64_t bytes) {
    if (bytes > MAX_BODY_BYTES)
        reject(exchange, 413, "the body is larger than %d MiB", MAX_BODY_BYTES >> 20);
}

bool transfer_begin(Transfer *transfer, const char *method, const char *path) {
    Exchange *exchange = &transfer->exchange;
    const char *host = header(transfer, "Host"), *length = header(transfer, "Content-Length");
    exchange->dialect = dialect_of(path, header(transfer, "anthropic-version") != NULL);
    guard_host(exchange, host);
    transfer->is_cross_origin = guard_origin(exchange, header(transfer, "Origin"), host);
    transfer->is_preflight = transfer->is_cross_origin && same(method, "OPTIONS");
    if (!transfer->is_preflight)
        transfer->route = route_find(exchange, method, path);
    if (transfer->route && !transfer->route->needs_no_key)
        guard_key(exchange, header(transfer, "Authorization"), header(transfer, "x-api-key"));
    check_size(exchange, length ? strtoull(length, NULL, 10) : 0);
    const char *encoding = header(transfer, "Content-Encoding");
    if (encoding && strcasecmp(encoding, "identity") != 0)
        reject(exchange, 415, "the Content-Encoding \"%.20s\" is not supported", encoding);
    if (!rejected(exchange))
        return true;
    transfer->left_body_unread = length || header(transfer, "Transfer-Encoding");
    return respond(transfer);
}

// libmicrohttpd cannot answer in the middle of a body, so the rest of a refused one is read and dropped.
void transfer_receive(Transfer *transfer, const char *bytes, size_t length) {
    Exchange *exchange = &transfer->exchange;
    check_size(exchange, transfer->body.length + length);
    if (exchange_hold(exchange, length))
        writer_add(&transfer->body, bytes, length);
    if (transfer->body.failed)
        reject_for_memory(exchange);
}

bool transfer_answer(Transfer *transfer) {
    Exchange *exchange = &transfer->exchange;
    // The time that a handler takes is not the client's silence.
    MHD_set_connection_option(transfer->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    if (!rejected(exchange) && transfer->route && same(transfer->route->method, "POST"))
        body_parse(exchange, &transfer->body);
    writer_free(&transfer->body);
    if (!rejected(exchange) && transfer->route)
        transfer->route->handle(exchange);
    while (exchange->job && !exchange->streams)
        advance_job(exchange);
    MHD_set_connection_option(transfer->connection, MHD_CONNECTION_OPTION_TIMEOUT, (unsigned)SILENCE_SECONDS);
    return respond(transfer);
}

// Closing a socket with unread bytes resets it, and a client that is still sending would lose the refusal.
static void linger(const Exchange *exchange) {
    char dropped[BLOCK_BYTES];
    shutdown(exchange->socket, SHUT_WR);
    for (double due = seconds_now() + LINGER_SECONDS; seconds_now() < due && !exchange->server->stopping;)
        if (poll(&(struct pollfd){exchange->socket, POLLIN, 0}, 1, PATIENCE_MILLISECONDS) > 0 &&
            recv(exchange->socket, dropped, sizeof dropped, 0) <= 0)
            break;
}

void transfer_close(Transfer *transfer) {
    Exchange *exchange = &transfer->exchange;
    end_job(exchange);
    if (transfer->left_body_unread)
        linger(exchange);
    json_object_put(exchange->body);
    writer_free(&exchange->out);
    writer_free(&transfer->body);
    exchange->server->held_bytes -= exchange->held_bytes;
    exchange->server->exchanges--;
    free(transfer);
}
