#include "server/privacy.h"

#include <ctype.h>
#include <stdio.h>

#include "private/macros.h"

static bool begins_word(const char *message, const char *at) {
    return at == message || strchr(" \"'(", at[-1]);
}

// Replaces the first `length` bytes of `path`, wherever they are a whole path or a whole folder of one.
static void replace(Exchange *exchange, const char *path, size_t length, const char *name) {
    char original[sizeof exchange->failure.message], *out = exchange->failure.message;
    memcpy(original, out, sizeof original);
    size_t written = 0;
    for (const char *at = original; *at && written + 1 < sizeof original;) {
        bool found = begins_word(original, at) && strncmp(at, path, length) == 0 &&
                     (path[length - 1] == '/' || !isalnum((uint8_t)at[length]));
        written += snprintf(out + written, sizeof original - written, "%.*s", found ? INT_MAX : 1, found ? name : at);
        at += found ? length : 1;
    }
}

static void hide_path(Exchange *exchange, const char *path, const char *name) {
    size_t length = path ? strlen(path) : 0;
    while (length && path[length - 1] == '/')
        length--;
    size_t folder = length;
    while (folder && path[folder - 1] != '/')
        folder--;
    if (folder)
        replace(exchange, path, length, name);
    if (folder > 1)
        replace(exchange, path, folder, "");
    if (folder > 1 && *path == '/')
        replace(exchange, path, folder - 1, "its folder");
}

void hide_model_paths(Exchange *exchange) {
    if (!*exchange->model_path)
        return;
    const ServerSettings *settings = exchange->server->settings;
    struct {
        const char *path, *name;
    } files[] = {
        {exchange->model_path, exchange->model_name}, {settings->draft, "--draft"}, {settings->mmproj, "--mmproj"}};
    // The longest first, since one's folder may hold another's.
    for (size_t round = 0; round < COUNT_OF(files); round++) {
        size_t longest = 0;
        for (size_t i = 1; i < COUNT_OF(files); i++)
            if (!files[longest].path || (files[i].path && strlen(files[i].path) > strlen(files[longest].path)))
                longest = i;
        hide_path(exchange, files[longest].path, files[longest].name);
        files[longest].path = NULL;
    }
}

// A path may hold spaces, so it is taken to last until a colon or the message's end.
void reject_for_hub(Exchange *exchange, int status, const HubError *error) {
    char message[sizeof error->message], *out = message;
    for (const char *at = error->message; *at; *out++ = *at++) {
        if (*at != '/' || !begins_word(error->message, at))
            continue;
        for (const char *ahead = at; *ahead && strncmp(ahead, ": ", 2) != 0; ahead++)
            if (*ahead == '/' && ahead[1])
                at = ahead + 1;
    }
    *out = '\0';
    reject(exchange, status, "%s", message);
}
