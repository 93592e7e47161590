#include "hub/client.h"

// The options that replace the deprecated ones are newer than Ubuntu 22.04's libcurl.
#define CURL_DISABLE_DEPRECATION
#include <curl/curl.h>

#include <ctype.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "private/json_checked.h"

enum { MAX_FRUITLESS_TRIES = 4, MAX_JSON_BYTES = 64 << 20, MAX_TOKEN_BYTES = 2048, DEFAULT_TIMEOUT_SECONDS = 60 };

// The hub's file hosts refuse a request for more than 50 GB.
enum { PIECE_BYTES = 1 << 30 };

// The hub counts requests in windows of five minutes. A download sits one out, since it has progress to show.
enum { MAX_QUIET_WAIT_SECONDS = 10, MAX_WAIT_SECONDS = 301 };

// Setting up

static bool is_switched_on(const char *variable) {
    const char *value = environment_text(variable);
    return value && (strchr("1tTyY", value[0]) || strcasecmp(value, "on") == 0);
}

static bool refuse_if_offline(const char *repository, HubError *error) {
    const char *variable = environment_text("HF_HUB_OFFLINE") ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
    return !is_switched_on(variable) ||
           hub_fail(error, HUB_NOT_FOUND, "cannot download %s: %s is set", repository, variable);
}

static bool read_endpoint(Path *endpoint, HubError *error) {
    const char *value = environment_text("HF_ENDPOINT");
    if (!value)
        value = "https://huggingface.co";
    if (!has_prefix(value, "https://") && !has_prefix(value, "http://"))
        return hub_fail(error, HUB_FAILED, "HF_ENDPOINT must begin with https:// or http://");
    return path_format(endpoint, error, "%.*s", (int)strlen(value) - has_suffix(value, "/"), value);
}

// libcurl drops this header when a redirect changes the host, the port or the scheme.
static bool add_token(Client *client, HubError *error) {
    static const Place places[] = {{"HF_TOKEN_PATH", ""},
                                   {"HF_HOME", "/token"},
                                   {"XDG_CACHE_HOME", "/huggingface/token"},
                                   {"HOME", "/.cache/huggingface/token"}};
    char saved[MAX_TOKEN_BYTES] = "";
    const char *token = environment_text("HF_TOKEN");
    token = token ? token : environment_text("HUGGING_FACE_HUB_TOKEN");
    Path path, header;
    HubError unset = {0};
    if (!token && path_from_environment(&path, places, COUNT_OF(places), &unset) &&
        !read_first_line(&path, saved, sizeof saved, error))
        return false;
    token = token ? token + strspn(token, " \t\r\n") : saved;
    size_t length = 0;
    while (isgraph((unsigned char)token[length]))
        length++;
    if (length >= MAX_TOKEN_BYTES - 1 || token[length + strspn(token + length, " \t\r\n")])
        return hub_fail(error, HUB_DENIED, "the Hugging Face token is too long, or holds spaces or odd characters");
    if (length == 0)
        return true;
    if (!path_format(&header, error, "Authorization: Bearer %.*s", (int)length, token))
        return false;
    client->headers = curl_slist_append(NULL, header.text);
    return client->headers || hub_fail_memory(error);
}

// A wheel's libcurl knows only where the system that built it keeps its certificates.
static const char *certificate_file(void) {
    static const char *const bundles[] = {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                                          "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
    const char *file = environment_text("SSL_CERT_FILE");
    for (size_t i = 0; !file && i < COUNT_OF(bundles); i++)
        file = access(bundles[i], R_OK) == 0 ? bundles[i] : NULL;
    return file;
}

static bool configure(Client *client) {
    CURL *curl = client->curl;
    const char *setting = environment_text("HF_HUB_DOWNLOAD_TIMEOUT");
    long timeout = setting ? strtol(setting, NULL, 10) : 0;
    if (timeout <= 0 || timeout > INT_MAX / 1000)
        timeout = DEFAULT_TIMEOUT_SECONDS;
    long schemes = CURLPROTO_HTTPS | (has_prefix(client->endpoint.text, "http://") ? CURLPROTO_HTTP : 0);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, client->headers);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, timeout);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, timeout);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
    // These can fail: libcurl copies strings, and may have been built without an option.
    return curl_easy_setopt(curl, CURLOPT_USERAGENT, "inlay/" INLAY_VERSION) == CURLE_OK &&
           curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS, schemes) == CURLE_OK &&
           (!certificate_file() || curl_easy_setopt(curl, CURLOPT_CAINFO, certificate_file()) == CURLE_OK);
}

static CURLcode curl_start;

static void start_curl(void) {
    curl_start = curl_global_init(CURL_GLOBAL_DEFAULT);
}

bool client_open(Client *client, const char *repository, const HubWatcher *watcher, HubError *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *client = (Client){.repository = repository, .watcher = watcher ? *watcher : (HubWatcher){0}};
    if (!refuse_if_offline(repository, error) || !read_endpoint(&client->endpoint, error) ||
        (!is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") && !add_token(client, error)))
        return false;
    errno = 0;
    pthread_once(&once, start_curl);
    client->curl = curl_start == CURLE_OK ? curl_easy_init() : NULL;
    return (client->curl && configure(client)) ||
           hub_fail(error, HUB_FAILED, "cannot start libcurl%s", errno == ENOMEM ? ": out of memory" : "");
}

void client_close(Client *client) {
    curl_easy_cleanup(client->curl);
    curl_slist_free_all(client->headers);
}

// Progress

bool client_report(Client *client, HubError *error) {
    return !client->watcher.report || client->watcher.report(client->watcher.context, &client->progress) ||
           hub_fail(error, HUB_CANCELLED, "the download of %s was cancelled", client->repository);
}

bool client_wait(Client *client, int tenths_of_a_second, HubError *error) {
    bool good = true;
    client->progress.waiting = true;
    for (int i = 0; i < tenths_of_a_second && (good = client_report(client, error)); i++)
        usleep(100 * 1000);
    client->progress.waiting = false;
    return good;
}

// One request

// What the last response, after any redirects, said about itself.
typedef struct {
    char code[64], reason[256], rate_limit[128];
    Path next_query;
} Headers;

typedef struct {
    Client *client;
    const char *subject; // For messages.
    Sink *sink;
    HubError *error;
    bool started; // Some of the body has come.
    Headers headers;
    char fault[CURL_ERROR_SIZE];
} Request;

static long response_status(const Request *request) {
    long status = 0;
    curl_easy_getinfo(request->client->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static void keep_text(const char *data, size_t size, char *value, size_t capacity) {
    for (; size && isspace((unsigned char)*data); size--)
        data++;
    while (size && isspace((unsigned char)data[size - 1]))
        size--;
    snprintf(value, capacity, "%.*s", (int)size, data);
}

static void keep_header(const char *line, size_t size, const char *name, char *value, size_t capacity) {
    if (size >= strlen(name) && strncasecmp(line, name, strlen(name)) == 0)
        keep_text(line + strlen(name), size - strlen(name), value, capacity);
}

// Only the link's query is used: a mirror may name the hub that it copies, which must not get the token.
static void keep_next_query(const char *links, Path *query) {
    const char *relation = strstr(links, "rel=\"next\""), *link = NULL;
    relation = relation ? relation : strstr(links, "rel=next");
    for (const char *at = links; relation && at < relation; at++)
        link = *at == '<' ? at : link;
    const char *mark = link ? strpbrk(link, "?>") : NULL;
    if (mark && *mark == '?')
        keep_text(mark + 1, strcspn(mark + 1, ">"), query->text, sizeof query->text);
}

static size_t on_header(const char *line, size_t one, size_t size, void *context) {
    Headers *headers = &((Request *)context)->headers;
    if (size > strlen("HTTP/") && has_prefix(line, "HTTP/"))
        *headers = (Headers){0};
    keep_header(line, size, "x-error-code:", headers->code, sizeof headers->code);
    keep_header(line, size, "x-error-message:", headers->reason, sizeof headers->reason);
    keep_header(line, size, "ratelimit:", headers->rate_limit, sizeof headers->rate_limit);
    Path links = {""};
    keep_header(line, size, "link:", links.text, sizeof links.text);
    keep_next_query(links.text, &headers->next_query);
    return one * size;
}

static size_t on_body(const char *data, size_t one, size_t size, void *context) {
    Request *request = context;
    Sink *sink = request->sink;
    long status = response_status(request);
    if (status != 200 && status != 206) {
        // A proxy explains itself in the body. A page of HTML is no use in a message.
        if (!request->headers.reason[0] && !memchr(data, '<', size))
            keep_text(data, size, request->headers.reason, sizeof request->headers.reason);
        return 0;
    }
    bool range_ignored = !request->started && status == 200 && sink->length > 0;
    request->started = true;
    if (range_ignored && !sink->clear(sink, request->error))
        return 0;
    return sink->write(sink, data, size, request->error) ? one * size : 0;
}

static int on_progress(void *context, curl_off_t expected, curl_off_t received, curl_off_t to_send, curl_off_t sent) {
    (void)expected, (void)received, (void)to_send, (void)sent;
    Request *request = context;
    return !client_report(request->client, request->error);
}

static CURLcode set_range(CURL *curl, const Sink *sink) {
    char range[48];
    if (sink->size > sink->length + PIECE_BYTES)
        snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, sink->length, sink->length + PIECE_BYTES - 1);
    else if (sink->size > PIECE_BYTES)
        snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, sink->length, sink->size - 1);
    else
        snprintf(range, sizeof range, "%" PRIu64 "-", sink->length);
    return curl_easy_setopt(curl, CURLOPT_RANGE, sink->length || sink->size > PIECE_BYTES ? range : NULL);
}

static CURLcode perform(Request *request, const Path *url) {
    CURL *curl = request->client->curl;
    request->started = false;
    request->headers = (Headers){0};
    if (curl_easy_setopt(curl, CURLOPT_URL, url->text) != CURLE_OK || set_range(curl, request->sink) != CURLE_OK) {
        hub_out_of_memory(request->error);
        return CURLE_OUT_OF_MEMORY;
    }
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, request);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, request);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, request);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, request->fault);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    return code;
}

// How long the hub asks to be left alone, or 0. Its RateLimit header, such as "api";r=0;t=55, comes with every answer.
static long seconds_asked(const Request *request, long status) {
    const char *remaining = strstr(request->headers.rate_limit, "r="),
               *reset = strstr(request->headers.rate_limit, "t=");
    if (status == 429 && remaining && reset && strtol(remaining + 2, NULL, 10) == 0)
        return (long)(strtoul(reset + 2, NULL, 10) % INT_MAX) + 1; // It is rounded down.
    curl_off_t seconds = 0;
    curl_easy_getinfo(request->client->curl, CURLINFO_RETRY_AFTER, &seconds);
    return status >= 400 && seconds > 0 ? (long)seconds : 0;
}

static bool may_pass(const Request *request, CURLcode code, long status) {
    const HubProgress *progress = &request->client->progress;
    long asked = seconds_asked(request, status);
    if (asked > (progress->file ? MAX_WAIT_SECONDS : MAX_QUIET_WAIT_SECONDS))
        return false;
    if (code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_OPERATION_TIMEDOUT)
        return status != 0 || progress->received; // A host that never answered is not worth the wait.
    return status >= 500 || status == 408 || (status == 429 && asked) || code == CURLE_PARTIAL_FILE ||
           code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR || code == CURLE_GOT_NOTHING || code == CURLE_HTTP2 ||
           code == CURLE_HTTP2_STREAM;
}

static void explain_status(const Request *request, long status) {
    const Client *client = request->client;
    const Headers *headers = &request->headers;
    const char *repository = client->repository, *colon = headers->reason[0] ? ": " : "";
    HubError *error = request->error;
    long seconds = seconds_asked(request, status);
    if (strcmp(headers->code, "GatedRepo") == 0)
        client_refuse_gated(client, error);
    else if (strcmp(headers->code, "RevisionNotFound") == 0)
        hub_error_set(error, HUB_NOT_FOUND, "%s has no main branch, or its latest commit was just removed", repository);
    else if (strcmp(headers->code, "EgressLimitReached") == 0)
        hub_error_set(error, HUB_DENIED, "your account has used up its download allowance%s%s", colon, headers->reason);
    else if (status == 429 && seconds > 0)
        hub_error_set(error, HUB_BUSY, "the hub's rate limit is reached: try again in %ld seconds", seconds);
    else if (status == 429)
        hub_error_set(error, HUB_BUSY, "the hub's rate limit is reached: try again in a few minutes");
    else if (status == 401 && client->headers && strcmp(headers->code, "RepoNotFound") != 0)
        hub_error_set(error, HUB_DENIED, "the hub refused your token for %s: check HF_TOKEN", repository);
    else if (status == 401 || (status == 404 && !client->progress.file))
        hub_error_set(error, HUB_NOT_FOUND,
                      "%s is not on the hub, or is private and needs an HF_TOKEN that can read it", repository);
    else
        hub_error_set(error, status == 403 ? HUB_DENIED : HUB_FAILED, "cannot download %s: the hub answered %ld%s%s",
                      request->subject, status, colon, headers->reason);
}

void client_refuse_gated(const Client *client, HubError *error) {
    hub_error_set(error, HUB_DENIED, "%s is gated: accept its terms at https://huggingface.co/%s, and %s",
                  client->repository, client->repository,
                  client->headers ? "check that your token may read gated repositories" : "set HF_TOKEN");
}

static bool get(Request *request, const Path *url) {
    Sink *sink = request->sink;
    uint64_t furthest = sink->length;
    for (int tries = 1;; tries++) {
        CURLcode code = perform(request, url);
        long status = response_status(request);
        if (request->error->status != HUB_OK)
            return false;
        bool is_answered = code == CURLE_OK && (status == 200 || status == 206), advanced = sink->length > furthest;
        if (is_answered && !(status == 206 && advanced && sink->length < sink->size))
            return true;
        if (advanced) {
            furthest = sink->length;
            tries = !is_answered;
        }
        if (is_answered)
            continue;
        if (may_pass(request, code, status) && tries < MAX_FRUITLESS_TRIES) {
            int asked = (int)seconds_asked(request, status);
            if (!client_wait(request->client, asked ? 10 * asked : 1 << 2 * (tries - 1), request->error))
                return false;
        } else if (status >= 400 || code == CURLE_OK) {
            explain_status(request, status);
            return false;
        } else {
            return hub_fail(request->error, HUB_FAILED, "cannot download %s: %s", request->subject,
                            request->fault[0] ? request->fault : curl_easy_strerror(code));
        }
    }
}

// Files

static bool escape_path(const char *path, Path *escaped, HubError *error) {
    char *end = escaped->text;
    if (3 * strlen(path) >= sizeof escaped->text)
        return hub_fail(error, HUB_FAILED, "too long a file name: %.200s...", path);
    for (*end = '\0'; *path; path++) {
        unsigned char byte = *path;
        bool plain = byte < 128 && (isalnum(byte) || strchr("/-._~", byte));
        end += plain ? snprintf(end, 2, "%c", byte) : snprintf(end, 4, "%%%02X", byte);
    }
    return true;
}

bool client_get_file(Client *client, const char *commit, const char *path, Sink *sink, HubError *error) {
    Path escaped, url;
    Request request = {.client = client, .subject = path, .sink = sink, .error = error};
    return escape_path(path, &escaped, error) &&
           path_format(&url, error, "%s/%s/resolve/%s/%s", client->endpoint.text, client->repository, commit,
                       escaped.text) &&
           get(&request, &url);
}

// JSON

typedef struct {
    Sink sink;
    char *text;
} TextSink;

static bool text_write(Sink *sink, const char *data, size_t size, HubError *error) {
    TextSink *self = (TextSink *)sink;
    if (sink->length + size > MAX_JSON_BYTES)
        return hub_fail(error, HUB_FAILED, "the hub's answer is over the limit of %d MiB", MAX_JSON_BYTES >> 20);
    char *grown = realloc(self->text, sink->length + size + 1);
    if (!grown)
        return hub_fail_memory(error);
    memcpy(grown + sink->length, data, size);
    sink->length += size;
    grown[sink->length] = '\0';
    self->text = grown;
    return true;
}

static bool text_clear(Sink *sink, HubError *error) {
    (void)error;
    sink->length = 0;
    return true;
}

json_object *client_get_json(Client *client, const char *route, Path *query, HubError *error) {
    Path url;
    TextSink body = {.sink = {.write = text_write, .clear = text_clear}};
    Request request = {.client = client, .subject = client->repository, .sink = &body.sink, .error = error};
    bool fetched = path_format(&url, error, "%s/api/models/%s/%s%s%s", client->endpoint.text, client->repository, route,
                               query->text[0] ? "?" : "", query->text) &&
                   get(&request, &url);
    ParsedJson parsed = parse_json_checked(body.text, fetched ? body.sink.length : 0, JSON_TOKENER_DEFAULT_DEPTH, 0);
    json_object *value = parsed.value;
    free(body.text);
    if (parsed.lacks_memory)
        hub_out_of_memory(error);
    if (!value)
        hub_error_set(error, HUB_FAILED, "the hub's answer about %s is not JSON: check HF_ENDPOINT and any proxy",
                      client->repository);
    *query = request.headers.next_query;
    return value;
}
