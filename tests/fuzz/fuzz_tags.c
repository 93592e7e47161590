// A descriptor as it is printed, such as "f32 2x3x8 aBc16b". Printed again, it must name the same layout.
#include <stdlib.h>

#include "support/support.h"

static bool parse(const char *text, Descriptor *out, Error *error) {
    Type type = INLAY_F32;
    while (type < INLAY_U8 && !text_starts_with(text_of(text), text_of(type_name(type))))
        type++;
    int64_t sizes[MAX_RANK + 1];
    int rank = 0;
    char *at = strchrnul(text, ' ');
    while (rank <= MAX_RANK && *at == (rank ? 'x' : ' '))
        sizes[rank++] = strtoll(at + 1, &at, 10);
    return descriptor_from_tag(out, type, rank, sizes, *at ? at + 1 : NULL, error);
}

// Each element has a place of its own in the buffer, which is the same in both.
static void compare_places(const Descriptor *descriptor, const Descriptor *again) {
    enum { MOST_BYTES = 1 << 12 };
    bool taken[MOST_BYTES] = {0};
    const int64_t bytes = (int64_t)descriptor_bytes(descriptor);
    REQUIRE(bytes == (int64_t)descriptor_bytes(again));
    if (bytes > MOST_BYTES || descriptor_count(descriptor) == 0)
        return;
    int64_t index[MAX_RANK] = {0};
    do {
        int64_t offset = descriptor_offset(descriptor, index);
        REQUIRE(offset >= 0 && (offset + 1) * type_bytes(descriptor->type) <= bytes && !taken[offset]);
        REQUIRE(offset == descriptor_offset(again, index));
        taken[offset] = true;
    } while (index_next(index, descriptor->padded, descriptor->rank));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    Descriptor descriptor, again;
    Error error = {0};
    REQUIRE(text);
    if (succeeded(parse(text, &descriptor, &error), &error) && descriptor_is_placed(&descriptor)) {
        REQUIRE(succeeded(descriptor_check(&descriptor, &error), &error));
        REQUIRE(succeeded(parse(descriptor_text(&descriptor).text, &again, &error), &error));
        REQUIRE(descriptor_equal(&descriptor, &again) && descriptor_hash(&descriptor) == descriptor_hash(&again));
        compare_places(&descriptor, &again);
    }
    free(text);
    return 0;
}
