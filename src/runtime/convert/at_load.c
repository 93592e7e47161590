#include "runtime/convert/at_load.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "private/system.h"
#include "runtime/convert/writer.h"

static bool fail_folder(const Quantised *quantised, Error *error) {
    return fail(error, "cannot keep %zu MB of quantised weights in %s (TMPDIR names another folder): %s",
                quantised->file.size / 1000000 + 1, quantised->folder, strerror(errno));
}

static bool is_small(const PlannedTensor *tensor) {
    return !mix_governs(tensor);
}

static bool write_all_but(Quantised *quantised, bool (*skips)(const PlannedTensor *), Error *error) {
    Pool *pool = writer_pool_open(quantised->threads, error);
    if (!pool)
        return false;
    Writer writer = {&quantised->plan.text, quantised->descriptor, quantised->folder, .skips = skips};
    while (!writer_is_done(&writer) && writer_step(&writer, pool, error))
        continue;
    pool_close(pool);
    return !failed(error);
}

// /tmp is often held in memory, and /var/tmp is not.
static bool open_file(Quantised *quantised, Error *error) {
    Arena *arena = &quantised->plan.text.arena;
    const char *chosen = getenv("TMPDIR");
    quantised->folder = arena_copy(arena, text_of(chosen && *chosen ? chosen : "/var/tmp"));
    char *path = quantised->folder ? arena_print(arena, "%s/inlay-XXXXXX", quantised->folder) : NULL;
    if (!path)
        return fail_memory(error);
    quantised->descriptor = mkostemp(path, O_CLOEXEC);
    if (quantised->descriptor < 0 || unlink(path) != 0 ||
        ftruncate(quantised->descriptor, (off_t)quantised->file.size) != 0)
        return fail_folder(quantised, error);
    void *bytes = mmap(NULL, quantised->file.size, PROT_READ, MAP_SHARED, quantised->descriptor, 0);
    if (bytes == MAP_FAILED)
        return fail_folder(quantised, error);
    quantised->file.bytes = bytes;
    return true;
}

Quantised *quantised_open(const Source *original, const Mix *mix, int threads, Error *error) {
    Quantised *quantised = malloc(sizeof *quantised);
    if (!quantised) {
        fail_memory(error);
        return NULL;
    }
    *quantised = (Quantised){.descriptor = -1, .threads = threads};
    Blueprint *blueprint = &quantised->plan.text;
    Buffer header = {0};
    MixOptions options = {.from_folder = !source_is_gguf(original)};
    bool opened = transcribe(&quantised->plan, original, error) &&
                  (mix_apply(mix, blueprint, options, error) || fail_in(error, "%s", original->path)) &&
                  blueprint_lay_out(blueprint, &header, &quantised->file.size, error) && open_file(quantised, error) &&
                  write_all_but(quantised, mix_governs, error) &&
                  blueprint_view(blueprint, original->path, quantised->file.bytes, &quantised->source, error);
    buffer_free(&header);
    if (opened)
        return quantised;
    quantised_close(quantised);
    return NULL;
}

bool quantised_fill(Quantised *quantised, Error *error) {
    return (file_reserve(quantised->descriptor, quantised->file.size) || fail_folder(quantised, error)) &&
           write_all_but(quantised, is_small, error);
}

void quantised_close(Quantised *quantised) {
    if (!quantised)
        return;
    mapping_close(&quantised->file);
    if (quantised->descriptor >= 0)
        close(quantised->descriptor);
    arena_free(&quantised->source.arena);
    transcription_free(&quantised->plan);
    free(quantised);
}
