#include "files/sorted.h"

#include <stdlib.h>

static int compare_names(const void *left, const void *right) {
    const Text *a = left, *b = right;
    int order = memcmp(a->data, b->data, a->length < b->length ? a->length : b->length);
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

const Text *sort_by_name(void *items, size_t count, size_t size) {
    if (count < 2)
        return NULL;
    qsort(items, count, size, compare_names);
    for (char *item = items; --count; item += size)
        if (compare_names(item, item + size) == 0)
            return (const void *)item;
    return NULL;
}

const void *find_by_name(const void *items, size_t count, size_t size, Text name) {
    return count ? bsearch(&name, items, count, size, compare_names) : NULL;
}
