#include "hub/name.h"

#include <stdio.h>
#include <string.h>

static const char *skip_host(const char *text) {
    static const char *const hosts[] = {"hf.co/", "huggingface.co/", "https://hf.co/", "https://huggingface.co/"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        if (has_prefix(text, hosts[i]))
            return text + strlen(hosts[i]);
    return text;
}

// The end of the owner or name at `text`, or NULL where there is none.
static const char *skip_part(const char *text) {
    size_t length = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-");
    bool valid = length > 0 && length <= MAX_NAME_PART && !strchr(".-", text[0]) && !strchr(".-", text[length - 1]);
    return valid ? text + length : NULL;
}

bool repository_name_parse(const char *text, RepositoryName *name) {
    text = skip_host(text);
    const char *slash = skip_part(text);
    const char *end = slash && *slash == '/' ? skip_part(slash + 1) : NULL;
    if (!end)
        return false;
    bool tagged = end[0] == ':' && end[1];
    if (!tagged && *end && strcmp(end, "/") != 0)
        return false;
    snprintf(name->repository, sizeof name->repository, "%.*s", (int)(end - text), text);
    name->tag = tagged && strcmp(end, ":latest") != 0 ? end + 1 : NULL;
    // The cache writes the slash as two dashes, so a name with them could stand for another.
    return !strstr(name->repository, "--") && !strstr(name->repository, "..");
}
