#include "server/guard.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <unistd.h>

#include "server/body.h"

enum { NAME_BYTES = 256 };

static bool is_listed(const char *text, json_object *list) {
    each_item (item, list) {
        const char *allowed = json_object_get_string(item);
        if (same(allowed, "*") || strcasecmp(allowed, text) == 0)
            return true;
    }
    return false;
}

// Drops the port, and an IPv6 address's brackets.
static bool split_host(const char *host, char name[NAME_BYTES]) {
    bool bracketed = *host == '[';
    size_t length = strcspn(host + bracketed, bracketed ? "]" : ":");
    const char *port = host + bracketed + length;
    if (length >= NAME_BYTES || (bracketed && *port++ != ']'))
        return false;
    snprintf(name, NAME_BYTES, "%.*s", (int)length, host + bracketed);
    return !*port || (*port == ':' && !port[1 + strspn(port + 1, "0123456789")]);
}

// Behind a container's or a router's address translation, the server cannot know which addresses are its own.
static bool is_own(const Server *server, const char *name) {
    struct in_addr four;
    struct in6_addr six;
    char machine[NAME_BYTES] = "";
    if (inet_pton(AF_INET, name, &four) == 1)
        return !server->is_loopback || ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, name, &six) == 1)
        return !server->is_loopback || IN6_IS_ADDR_LOOPBACK(&six);
    return strcasecmp(name, "localhost") == 0 || strcasecmp(name, server->settings->host) == 0 ||
           (!server->is_loopback && gethostname(machine, sizeof machine - 1) == 0 && strcasecmp(name, machine) == 0);
}

void guard_host(Exchange *exchange, const char *host) {
    char name[NAME_BYTES];
    const Server *server = exchange->server;
    if (host && !(split_host(host, name) && (is_own(server, name) || is_listed(name, server->settings->allowed_hosts))))
        reject(exchange, 403, "the Host \"%.100s\" is not this server's: --allow-host admits a name", host);
}

bool guard_origin(Exchange *exchange, const char *origin, const char *host) {
    if (!origin)
        return false;
    const char *site = strstr(origin, "://");
    if (site && host && strncmp(origin, "http", 4) == 0 && strcasecmp(site + 3, host) == 0)
        return false;
    if (is_listed(origin, exchange->server->settings->allowed_origins))
        return true;
    reject(exchange, 403, "the Origin \"%.100s\" is foreign: --allow-origin admits one", origin);
    return false;
}

static bool is_key(const char *given, const char *key) {
    return given && strlen(given) == strlen(key) && CRYPTO_memcmp(given, key, strlen(key)) == 0;
}

void guard_key(Exchange *exchange, const char *authorization, const char *api_key) {
    const char *key = exchange->server->settings->api_key;
    const char *bearer = authorization && strncasecmp(authorization, "Bearer ", 7) == 0 ? authorization + 7 : NULL;
    if (!key || rejected(exchange) || is_key(bearer, key) || is_key(api_key, key))
        return;
    reject(exchange, 401, "the API key is missing or wrong: send it as \"Authorization: Bearer KEY\" or x-api-key");
    exchange->failure.code = "invalid_api_key";
}
