#include "runtime/ranks/identity.h"

#include <xxhash.h>

#include "base/sizes.h"
#include "graph/store.h"
#include "private/json_checked.h"
#include "private/system.h"

// Files up to the first size are compared whole. Beyond it, that would have every rank read every other's layers.
enum { WHOLE_BYTES = 512 << 20, SAMPLE_BYTES = 4096, PIECE_BYTES = 4 << 20 };

static uint64_t digest_mapped(uint64_t digest, const uint8_t *bytes, size_t size) {
    for (size_t done = 0; done < size; done += PIECE_BYTES) {
        size_t piece = smaller(PIECE_BYTES, (int64_t)(size - done));
        digest = XXH3_64bits_withSeed(bytes + done, piece, digest);
        mapping_forget(bytes + done, piece);
    }
    return digest;
}

// The header, and the start, middle and end of each tensor.
static uint64_t digest_samples(uint64_t digest, const Source *source, const Mapping *file) {
    size_t header = file->size;
    for (const Tensor *tensor = source->tensors; tensor < source->tensors + source->tensor_count; tensor++) {
        size_t offset = (uintptr_t)tensor->data - (uintptr_t)file->bytes;
        if (offset >= file->size)
            continue;
        header = smaller((int64_t)header, (int64_t)offset);
        size_t size = smaller(SAMPLE_BYTES, (int64_t)tensor->bytes);
        for (int half = 0; half <= 2; half++)
            digest = XXH3_64bits_withSeed(tensor->data + (tensor->bytes - size) * half / 2, size, digest);
        mapping_forget(file->bytes, file->size);
    }
    return digest_mapped(digest, file->bytes, header);
}

static uint64_t digest_files(const Source *source, const char *config) {
    uint64_t digest = XXH3_64bits_withSeed(config, strlen(config), source->file_bytes);
    for (size_t i = 0; i < BUFFER_COUNT(&source->files, Mapping); i++) {
        const Mapping *file = &BUFFER_ITEMS(&source->files, Mapping)[i];
        digest = source->file_bytes <= WHOLE_BYTES ? digest_mapped(digest, file->bytes, file->size)
                                                   : digest_samples(digest, source, file);
    }
    return digest;
}

bool identity_find(Identity *identity, const Source *source, const Graph *graph, int context, Error *error) {
    Buffer text = {0};
    CacheLayout cache = cache_layout_measure(graph, NULL);
    graph_dump(graph, &text);
    const char *config = source->config ? print_json_checked(source->config, JSON_C_TO_STRING_SPACED) : "";
    bool written = buffer_append(&text, cache.part_bytes, sizeof cache.part_bytes) && config;
    if (written)
        *identity = (Identity){digest_files(source, config), XXH3_64bits_withSeed(text.data, text.length, context)};
    buffer_free(&text);
    return written || fail_memory(error);
}

static void digest_segment(const void *start, size_t size, void *context) {
    uint64_t *digest = context;
    *digest = XXH3_64bits_withSeed(start, size, *digest);
}

uint64_t build_digest(void) {
    uint64_t digest = 0;
    visit_own_code(digest_segment, &digest);
    return digest;
}
