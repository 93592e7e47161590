#include "support.h"

#include <inlay/inlay.h>
#include <stdio.h>
#include <stdlib.h>

#include "text/unicode.h"

Error last_refusal;

void give_up(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: not so: %s\nThe last refusal: %s\n", file, line, condition, last_refusal.message);
    abort();
}

bool succeeded(bool result, Error *error) {
    if (failed(error))
        last_refusal = *error;
    REQUIRE(result != failed(error));
    error_clear(error);
    return result;
}

bool call_succeeded(bool result) {
    if (!result) {
        error_clear(&last_refusal);
        error_set(&last_refusal, "%s", inlay_last_error());
    }
    return result;
}

static Text take_until(Text *input, const char *divider) {
    const Text all = *input;
    const char *found = all.length ? memmem(all.data, all.length, divider, strlen(divider)) : NULL;
    size_t length = found ? (size_t)(found - all.data) : all.length;
    *input = text_slice(all, found ? length + strlen(divider) : length, all.length);
    return text_slice(all, 0, length);
}

Text take_part(Text *input) {
    return take_until(input, "\n====\n");
}

Text take_line(Text *input) {
    return take_until(input, "\n");
}

json_type require_json(Text text) {
    Buffer ended = {0}; // Only the NUL tells json-c that a number is whole.
    json_tokener *parser = json_tokener_new_ex((int)text.length + 1);
    REQUIRE(parser && is_valid_text(text) && buffer_append_text(&ended, text));
    json_tokener_set_flags(parser, JSON_TOKENER_STRICT);
    json_object *value = json_tokener_parse_ex(parser, ended.data, (int)ended.length + 1);
    REQUIRE(json_tokener_get_error(parser) == json_tokener_success);
    json_type type = json_object_get_type(value);
    json_object_put(value);
    json_tokener_free(parser);
    buffer_free(&ended);
    return type;
}

uint32_t draw(uint64_t *state, uint32_t bound) {
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(*state >> 33) % bound;
}
