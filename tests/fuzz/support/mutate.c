// For targets that read JSON: changes whole values, since nearly every change of bytes is only a syntax error.
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "support.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

static const char *const literals[] = {
    "null",
    "true",
    "false",
    "0",
    "1",
    "2",
    "3",
    "-1",
    "7",
    "16",
    "64",
    "255",
    "4096",
    "65536",
    "16777216",
    "2147483647",
    "2147483648",
    "-2147483648",
    "4294967297",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "0.5",
    "-0.0",
    "1e-30",
    "1e30",
    "1e308",
    "1e999",
    "\"\"",
    "\"a\"",
    "\" \"",
    "\"\\u0000\"",
    "\"é界🙂\"",
    "[]",
    "{}",
    "[null]",
    "[[]]",
    "[{}]",
    "[0,0]",
};

static Buffer words; // Of Text: the dictionary's lines, with their quotes.

// libFuzzer does not share its dictionary.
int LLVMFuzzerInitialize(const int *count, char ***arguments) {
    static Mapping file;
    for (int i = 1; i < *count; i++)
        if (text_starts_with(text_of((*arguments)[i]), text_of("-dict=")))
            REQUIRE(mapping_open(&file, (*arguments)[i] + strlen("-dict="), &last_refusal));
    for (Text rest = mapping_text(&file); rest.length;) {
        Text word = take_line(&rest);
        buffer_append(&words, &word, sizeof word);
    }
    return 0;
}

static Text any_word(uint64_t *state) {
    return words.length ? BUFFER_ITEMS(&words, Text)[draw(state, BUFFER_COUNT(&words, Text))] : text_of("\"a\"");
}

// What begins at `start` and ends before the first of `stops` outside brackets and strings, or with its container.
static Text stretch(Text text, size_t start, const char *stops) {
    size_t end = start;
    bool is_quoted = false;
    for (int depth = 0; end < text.length; end++) {
        char byte = text.data[end];
        if (is_quoted && byte == '\\' && end + 1 < text.length)
            end++;
        else if (byte == '"')
            is_quoted = !is_quoted;
        else if (!is_quoted && (byte == '[' || byte == '{'))
            depth++;
        else if (!is_quoted && (byte == ']' || byte == '}' ? depth-- == 0 : !depth && strchr(stops, byte)))
            break;
    }
    return text_slice(text, start, end);
}

// A stretch after one of `marks`. Each part is as likely as another, since the long ones are tables.
static Text any_stretch(Text text, const char *marks, const char *stops, uint64_t *state) {
    Text part = text;
    for (uint32_t seen = 1; text.length; seen++) {
        Text next = take_part(&text);
        part = draw(state, seen) == 0 ? next : part;
    }
    for (size_t start = part.length ? draw(state, part.length) : 0, i = 0; i < part.length; i++)
        if (strchr(marks, part.data[(start + i) % part.length]))
            return stretch(part, (start + i) % part.length + 1, stops);
    return part;
}

static Text any_value(Text text, uint64_t *state) {
    return any_stretch(text, ":[,", ",:", state);
}

static Text new_value(Text text, uint64_t *state) {
    uint32_t kind = draw(state, 4);
    return kind == 0   ? any_word(state)
           : kind == 1 ? any_value(text, state)
                       : text_of(literals[draw(state, COUNT_OF(literals))]);
}

// Puts the result in `out`, or gives 0 if it is too long. It frees `added`.
static size_t replace(Text text, Text old, Buffer *added, uint8_t *out, size_t most) {
    Buffer result = {0};
    buffer_append_text(&result, text_slice(text, 0, old.data - text.data));
    buffer_append_text(&result, buffer_text(added));
    buffer_append_text(&result, text_slice(text, old.data + old.length - text.data, text.length));
    size_t size = result.length <= most ? result.length : 0;
    memcpy(out, buffer_text(&result).data, size);
    buffer_free(&result);
    buffer_free(added);
    return size;
}

#define WHOLE(text) (int)(text).length, (text).data

// Makes the member in `added` the first of some object.
static Text place_member(Text text, Buffer *added, uint64_t *state) {
    Text members = any_stretch(text, "{", "", state);
    buffer_print(added, "%s", members.length ? "," : "");
    return text_slice(members, 0, 0);
}

static void mutate_inside(Text value, Buffer *added) {
    enum { GROWTH = 32 };
    Text inside = text_trim(value);
    bool is_string = inside.length > 1 && inside.data[0] == '"';
    inside = text_slice(inside, is_string, inside.length - is_string);
    buffer_append(added, "\"", is_string);
    uint8_t *bytes = buffer_extend(added, inside.length + GROWTH);
    REQUIRE(bytes);
    memcpy(bytes, inside.data, inside.length);
    buffer_truncate(added, is_string + LLVMFuzzerMutate(bytes, inside.length, inside.length + GROWTH));
    buffer_append(added, "\"", is_string);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    uint64_t state = seed;
    const Text text = {(const char *)data, size}, word = any_word(&state), value = new_value(text, &state);
    Text old = any_value(text, &state);
    Buffer added = {0};
    uint32_t kind = draw(&state, 16);
    if (kind < 3)
        return LLVMFuzzerMutate(data, size, most);
    if (kind < 7) {
        buffer_append_text(&added, value);
    } else if (kind < 10) {
        buffer_print(&added, "%.*s:%.*s", WHOLE(word), WHOLE(value));
        old = place_member(text, &added, &state);
    } else if (kind < 13) {
        mutate_inside(old, &added);
    } else if (kind == 13) {
        buffer_print(&added, "[%.*s,%.*s]", WHOLE(old), WHOLE(value));
    } else if (kind == 14) {
        buffer_print(&added, "{%.*s:%.*s}", WHOLE(word), WHOLE(old));
    } else if ((old = any_stretch(text, ",", ",", &state)).data > text.data) {
        old = (Text){old.data - 1, old.length + 1};
    }
    return replace(text, old, &added, data, most);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other_data, size_t other_size,
                                 uint8_t *out, size_t most, unsigned seed) {
    uint64_t state = seed;
    const Text text = {(const char *)data, size}, other = {(const char *)other_data, other_size};
    Buffer added = {0};
    uint32_t kind = draw(&state, 3);
    if (kind == 0)
        return 0; // libFuzzer would otherwise spend half its time here.
    buffer_append_text(&added, kind == 1 ? any_value(other, &state) : any_stretch(other, "{,", ",", &state));
    return replace(text, kind == 1 ? any_value(text, &state) : place_member(text, &added, &state), &added, out, most);
}
