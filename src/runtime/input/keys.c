#include "runtime/input/keys.h"

#include <inttypes.h>

bool key_among(const char *key, const char *const *keys) {
    while (*keys && strcmp(*keys, key) != 0)
        keys++;
    return *keys != NULL;
}

json_object *parse_options(const char *text, const char *const *keys, Error *error) {
    json_object *options = json_parse_object(text_of(text ? text : "{}"), error);
    if (!options) {
        error_add_scope(error, "the options");
        return NULL;
    }
    json_object_iter member;
    json_object_object_foreachC(options, member) {
        if (!key_among(member.key, keys)) {
            error_set(error, "unknown option \"%.100s\"", member.key);
            json_object_put(options);
            return NULL;
        }
    }
    return options;
}

bool json_get_bounded(const json_object *object, const char *key, int64_t least, int64_t most, int64_t *out,
                      Error *error) {
    if (!json_member(object, key))
        return true;
    return json_get_integer(object, key, out, error) &&
           ((*out >= least && *out <= most) ||
            fail(error, "\"%s\" must be from %" PRId64 " to %" PRId64, key, least, most));
}

bool json_get_count(const json_object *object, const char *key, int *out, Error *error) {
    int64_t count = *out;
    if (!json_get_bounded(object, key, 1, INT32_MAX, &count, error))
        return false;
    *out = (int)count;
    return true;
}
