#include "runtime/engine/picture_encoder.h"

#include <limits.h>
#include <stdlib.h>

typedef struct {
    PictureEncoder *running;
    const ImageEncoder *encoder;
    Picture *picture;
    const atomic_bool *cancel;
    Error *error;
} Job;

static bool load(PictureEncoder *running, Error *error) {
    const ImageEncoder *encoder = running->encoder;
    EngineOptions options = {running->options.backend, running->options.threads, .context = INT_MAX};
    return (running->layout.offsets || cache_layout_make(&running->layout, &encoder->decoder->graph, error)) &&
           (running->tower || (running->tower = engine_open(&encoder->tower, &options, error))) &&
           (running->projector || (running->projector = engine_open(&encoder->projector.graph, &options, error)));
}

void picture_encoder_close(PictureEncoder *running) {
    engine_close(running->tower);
    engine_close(running->projector);
    cache_layout_free(&running->layout);
}

static bool run_tower(const Job *job, const Image *image, float *out) {
    const ImageEncoder *encoder = job->encoder;
    const ImagePlan *plan = &job->picture->plan;
    size_t count = plan->tower_rows, width = encoder->tower_input_width;
    float *inputs = calloc(count * width + encoder->width, sizeof *inputs);
    Coordinates *coordinates = calloc(count, sizeof *coordinates);
    bool done = (inputs && coordinates) || fail_memory(job->error);
    for (size_t i = 0; done && i < count; i++)
        encoder->vision->write_row(
            encoder, &(TowerRow){plan, image, (int)i, inputs + i * width, &coordinates[i], inputs + count * width});
    Feed feed = {.count = (int)count,
                 .wanted = (int)count,
                 .logits = out,
                 .inputs = inputs,
                 .padding = plan->padding,
                 .coordinates = coordinates};
    done = done && engine_step(job->running->tower, &feed, 1, job->cancel, job->error);
    free(inputs);
    free(coordinates);
    return done;
}

static int projected_width(const ImageEncoder *encoder) {
    return graph_node(&encoder->projector.graph, encoder->projector.graph.output)->width;
}

// Rows [first, first + count) of the projector's result.
static bool run_projector(const Job *job, const float *tower_rows, int first, int count, float *out) {
    const ImageEncoder *encoder = job->encoder;
    size_t width = encoder->projector_input_width;
    Feed feed = {.count = count, .wanted = count, .logits = out};
    float *gathered = NULL;
    if (!encoder->vision->gather)
        feed.inputs = tower_rows + first * width;
    else if (!(feed.inputs = gathered = calloc(count, width * sizeof *gathered)))
        return fail_memory(job->error);
    for (int i = 0; gathered && i < count; i++)
        encoder->vision->gather(encoder, tower_rows, first + i, gathered + i * width);
    bool done = engine_step(job->running->projector, &feed, 1, job->cancel, job->error);
    free(gathered);
    return done;
}

static bool make_tokens(const Job *job, const float *tower_rows) {
    Picture *picture = job->picture;
    int count = picture->plan.token_count, across = picture->plan.grid.width;
    bool has_grid = picture->entry == IMAGE_AS_GRID_TOKENS;
    picture->bytes = (size_t)count * projected_width(job->encoder) * sizeof(float);
    picture->rows = malloc(picture->bytes);
    picture->coordinates = has_grid ? calloc(count, sizeof(Coordinates)) : NULL;
    if (!picture->rows || (has_grid && !picture->coordinates))
        return fail_memory(job->error);
    for (int i = 0; has_grid && i < count; i++)
        picture->coordinates[i] = (Coordinates){{[AXIS_DOWN] = i / across, [AXIS_ACROSS] = i % across}};
    return run_projector(job, tower_rows, 0, count, picture->rows);
}

static int shared_pages(const Picture *previous) {
    return previous ? previous->key_count / PAGE_TOKENS : 0;
}

static bool make_pages(const Job *job, const Picture *previous) {
    Picture *picture = job->picture;
    int earlier = previous ? previous->key_count : 0, shared = shared_pages(previous);
    size_t bytes = job->running->layout.part_bytes[KEEP_IMAGE];
    picture->key_count = earlier + picture->plan.projected_rows;
    int count = (int)divide_up(picture->key_count, PAGE_TOKENS);
    if (!(picture->pages = calloc(count, sizeof(Page))))
        return fail_memory(job->error);
    picture->bytes = (count - shared) * bytes;
    uint8_t *own = aligned_alloc(64, picture->bytes);
    if (!own)
        return fail_memory(job->error);
    memset(own, 0, picture->bytes);
    for (int i = 0; i < count; i++)
        picture->pages[i].parts[KEEP_IMAGE] =
            i < shared ? previous->pages[i].parts[KEEP_IMAGE] : own + (i - shared) * bytes;
    if (earlier % PAGE_TOKENS)
        memcpy(own, previous->pages[shared].parts[KEEP_IMAGE], bytes);
    return true;
}

static void store_row(const Job *job, const float *row, int position) {
    const Graph *graph = &job->encoder->decoder->graph;
    const Page *page = &job->picture->pages[position / PAGE_TOKENS];
    for (Value value = 1; value <= graph_size(graph); value++) {
        const Store *store = &graph_node(graph, value)->store;
        if (graph_node(graph, value)->op != OP_STORE || !store->image_size)
            continue;
        for (StoredKind kind = STORED_KEY; kind <= STORED_VALUE; kind++)
            for (int head = 0; head < store->head_count; head++, row += store->image_size)
                store_write(store, store_head(&job->running->layout, store, page, head), position % PAGE_TOKENS, kind,
                            row);
    }
}

static bool make_keys(const Job *job, const float *tower_rows, const Picture *previous) {
    int total = job->picture->plan.projected_rows;
    size_t width = projected_width(job->encoder);
    float *rows = calloc(MAX_STEP_TOKENS, width * sizeof *rows);
    bool done = rows ? make_pages(job, previous) : fail_memory(job->error);
    for (int first = 0; done && first < total; first += MAX_STEP_TOKENS) {
        int count = (int)smaller(total - first, MAX_STEP_TOKENS);
        done = run_projector(job, tower_rows, first, count, rows);
        for (int i = 0; done && i < count; i++)
            store_row(job, rows + i * width, job->picture->key_count - total + first + i);
    }
    free(rows);
    return done;
}

bool picture_encode(PictureEncoder *running, Picture *picture, const Image *resized, const Picture *previous,
                    const atomic_bool *cancel, Error *error) {
    const ImageEncoder *encoder = running->encoder;
    Job job = {running, encoder, picture, cancel, error};
    bool as_keys = picture->entry == IMAGE_AS_KEYS;
    float *tower_rows = calloc(picture->plan.tower_rows, encoder->tower_output_width * sizeof *tower_rows);
    picture->lookups = calloc(picture->plan.token_count, sizeof *picture->lookups);
    if (picture->lookups && as_keys)
        picture->lookups[0] = encoder->placeholder;
    bool done = ((tower_rows && picture->lookups) || fail_memory(error)) && load(running, error) &&
                run_tower(&job, resized, tower_rows) &&
                (as_keys ? make_keys(&job, tower_rows, previous) : make_tokens(&job, tower_rows));
    free(tower_rows);
    if (!done)
        picture_free_encoding(picture, previous);
    return done;
}

void picture_free_encoding(Picture *picture, const Picture *previous) {
    if (picture->pages)
        free(picture->pages[shared_pages(previous)].parts[KEEP_IMAGE]);
    free(picture->pages);
    free(picture->lookups);
    free(picture->rows);
    free(picture->coordinates);
    picture->pages = NULL;
    picture->lookups = NULL;
    picture->rows = NULL;
    picture->coordinates = NULL;
}
