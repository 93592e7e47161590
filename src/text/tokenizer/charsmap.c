// | trie's size in bytes, u32 | the trie, in units of u32 | replacements, each ending in a NUL |
#include "text/tokenizer/charsmap.h"

#include "text/unicode.h"

// Hugging Face looks up a grapheme cluster of up to this many bytes as a whole, and a longer one by character.
enum { UNIT_BYTES = 4, LONGEST_CLUSTER = 5 };

typedef struct {
    Text units, replacements;
} Charsmap;

// 0 past the end.
static uint32_t unit_at(Text units, size_t index) {
    uint32_t unit = 0;
    if (index < units.length / UNIT_BYTES)
        memcpy(&unit, units.data + index * UNIT_BYTES, UNIT_BYTES);
    return unit;
}

static Charsmap parts_of(Text table) {
    size_t end = UNIT_BYTES + (size_t)unit_at(table, 0);
    return (Charsmap){text_slice(table, UNIT_BYTES, end), text_slice(table, end, table.length)};
}

bool charsmap_check(Text table, Error *error) {
    bool fits = UNIT_BYTES + (size_t)unit_at(table, 0) < table.length && table.data[table.length - 1] == '\0';
    return (fits && is_valid_text(parts_of(table).replacements)) || fail(error, "the precompiled charsmap is damaged");
}

// A unit: | is a value: 1 | offset: 21 | offset is scaled by 256: 1 | has a value: 1 | label: 8 |
static size_t offset_of(uint32_t unit) {
    return (size_t)(unit >> 10) << (unit & 0x200 ? 8 : 0);
}

// The replacement for the shortest key that begins `text`, or NULL.
static const char *find_replacement(const Charsmap *map, Text text) {
    size_t node = offset_of(unit_at(map->units, 0));
    for (size_t i = 0; i < text.length && text.data[i]; i++) {
        node ^= (uint8_t)text.data[i];
        uint32_t unit = unit_at(map->units, node);
        if ((unit & 0x800000FF) != (uint8_t)text.data[i])
            break;
        node ^= offset_of(unit);
        if (unit & 0x100) {
            size_t start = unit_at(map->units, node) & 0x7FFFFFFF;
            bool is_sound = start < map->replacements.length && !is_continuation(map->replacements.data[start]);
            return is_sound ? map->replacements.data + start : NULL;
        }
    }
    return NULL;
}

static size_t cluster_end(Text text, size_t at) {
    int32_t state = 0, point = next_point(text, &at);
    for (size_t next = at; next < text.length; at = next) {
        int32_t following = next_point(text, &next);
        bool is_plain_ascii = (point | following) < 0x80 && point != '\r';
        if (is_plain_ascii || utf8proc_grapheme_break_stateful(point, following, &state))
            break;
        point = following;
    }
    return at;
}

void charsmap_apply(Text table, Text text, size_t most, Buffer *out) {
    Charsmap map = parts_of(table);
    size_t copied = 0;
    for (size_t at = 0, cluster = 0; at < text.length && out->length <= most;) {
        const char *replacement = NULL;
        size_t end = at + point_length(text.data[at]);
        bool may_be_whole = false;
        if (at == cluster) {
            cluster = cluster_end(text, at);
            may_be_whole = cluster > end && cluster - at <= LONGEST_CLUSTER;
        }
        if (may_be_whole && (replacement = find_replacement(&map, text_slice(text, at, cluster))))
            end = cluster;
        else
            replacement = find_replacement(&map, text_slice(text, at, end));
        if (replacement) {
            buffer_append_text(out, text_slice(text, copied, at));
            buffer_append_text(out, text_of(replacement));
            copied = end;
        }
        at = end;
    }
    buffer_append_text(out, text_slice(text, copied, text.length));
}
