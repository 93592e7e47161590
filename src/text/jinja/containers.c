// Lists and dicts.
#include <xxhash.h>

#include "text/jinja/value.h"

enum { SMALL_DICT = 16 };

List list_view(const List *list, size_t start, size_t count, int64_t step) {
    if (!count)
        return (List){0};
    int64_t offset = (int64_t)start * list->stride;
    return (List){.items = list->items ? list->items + offset : NULL,
                  .count = count,
                  .first = list->first + offset,
                  .stride = count > 1 ? list->stride * step : 1};
}

void list_append(Run *run, List *list, Value item) {
    run_charge(run, 1);
    if (!list->spare) {
        size_t spare = list->count + 2;
        Value *items = RUN_NEW(run, Value, list->count + spare);
        for (size_t i = 0; i < list->count; i++)
            items[i] = list_at(list, i);
        *list = (List){items, list->count, .stride = 1, .spare = spare};
    }
    list->items[list->count++] = item;
    list->spare--;
}

List list_concatenate(Run *run, List *left, const List *right) {
    List joined = *left;
    left->spare = 0;
    for (size_t i = 0; i < right->count; i++)
        list_append(run, &joined, list_at(right, i));
    return joined;
}

// Equal keys must agree, and 1, 1.0 and true are equal.
static uint64_t hash_of(Run *run, Value key) {
    if (key.kind == VALUE_STRING) {
        run_charge_bytes(run, key.string->text.length);
        return XXH3_64bits(key.string->text.data, key.string->text.length);
    }
    double number = value_is_number(key) ? value_expect_real(run, key) + 0.0 : 0;
    return XXH3_64bits(&number, sizeof number);
}

// The place in the table that holds the key, or would.
static uint32_t *find_place(Run *run, const Dict *dict, Value key) {
    size_t mask = 2 * dict->capacity - 1, at = hash_of(run, key) & mask;
    while (dict->table[at] && !value_equal(run, dict->entries[dict->table[at] - 1].key, key))
        at = (at + 1) & mask;
    return &dict->table[at];
}

static Entry *find_entry(Run *run, const Dict *dict, Value key) {
    if (!value_can_be_key(key))
        value_refuse(run, key, "something that can be a key");
    if (dict->table) {
        uint32_t number = *find_place(run, dict, key);
        return number ? &dict->entries[number - 1] : NULL;
    }
    for (size_t i = 0; i < dict->count; i++) {
        Value other = dict->entries[i].key;
        bool differs = key.kind == VALUE_STRING && other.kind == VALUE_STRING &&
                       key.string->text.length != other.string->text.length;
        if (!differs && value_equal(run, other, key))
            return &dict->entries[i];
    }
    return NULL;
}

Value dict_get(Run *run, const Dict *dict, Value key) {
    const Entry *entry = find_entry(run, dict, key);
    return entry ? entry->value : (Value){0};
}

static void grow(Run *run, Dict *dict) {
    Dict grown = {.capacity = dict->capacity ? 2 * dict->capacity : 2};
    grown.entries = RUN_NEW(run, Entry, grown.capacity);
    if (grown.capacity > SMALL_DICT)
        grown.table = RUN_NEW(run, uint32_t, 2 * grown.capacity);
    dict_update(run, &grown, dict);
    *dict = grown;
}

void dict_set(Run *run, Dict *dict, Value key, Value value) {
    Entry *entry = find_entry(run, dict, key);
    if (entry) {
        entry->value = value;
        return;
    }
    if (dict->count == dict->capacity)
        grow(run, dict);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a dict with room has entries.
    dict->entries[dict->count++] = (Entry){key, value};
    if (dict->table)
        *find_place(run, dict, key) = dict->count;
}

void dict_set_named(Run *run, Dict *dict, const char *name, Value value) {
    dict_set(run, dict, value_of_text(run, text_of(name)), value);
}

void dict_update(Run *run, Dict *dict, const Dict *other) {
    for (size_t i = 0; i < other->count; i++)
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a dict with a count has entries.
        dict_set(run, dict, other->entries[i].key, other->entries[i].value);
}

List dict_view(Run *run, const Dict *dict, ValueKind kind) {
    List list = {0};
    for (size_t i = 0; i < dict->count; i++) {
        const Entry *entry = &dict->entries[i];
        if (kind == VALUE_ITEMS) {
            List pair = {0};
            list_append(run, &pair, entry->key);
            list_append(run, &pair, entry->value);
            list_append(run, &list, value_of_list(run, VALUE_TUPLE, pair));
        } else {
            list_append(run, &list, kind == VALUE_KEYS ? entry->key : entry->value);
        }
    }
    return list;
}
