#include "support/play.h"

#include "backend/backend.h"
#include "backend/page_trailer.h"

enum { MOST_CROWDED = 90, MOST_NEIGHBOUR = 9, PAGE_ALIGNMENT = 64 };

typedef struct {
    Page *pages;
    float *states[2];
    int position;
} Track;

typedef struct {
    Prompt prompt;
    Manner manner;
    CacheLayout layout;
    Arena arena;
    uint64_t seed;
    Track own, before, after;
    Outputs outputs;
    Step step;
} Player;

static void *make_block(Player *player, size_t bytes, bool dirty) {
    uint8_t *memory = allocate(&player->arena, bytes + PAGE_ALIGNMENT + sizeof(PageTrailer), 1);
    return memset(memory + -(uintptr_t)memory % PAGE_ALIGNMENT, dirty ? 0xff : 0, bytes);
}

static Track make_track(Player *player) {
    int count = (int)divide_up(player->prompt.count, PAGE_TOKENS);
    Track track = {.pages = allocate(&player->arena, count, sizeof *track.pages)};
    for (int i = 0; i < count; i++)
        for (int rule = 0; rule < RETENTION_COUNT; rule++)
            track.pages[i].parts[rule] =
                make_block(player, player->layout.part_bytes[rule], player->manner.dirty_pages);
    track.states[0] = make_block(player, player->layout.state_bytes, false);
    track.states[1] = make_block(player, player->layout.state_bytes, player->manner.dirty_pages);
    return track;
}

// A span that starts at an odd position updates its state in place.
static void add_span(Player *player, Track *track, Span span) {
    float *state = track->states[0];
    if (track->position % 2 == 0) {
        track->states[0] = track->states[1];
        track->states[1] = state;
    }
    span.position = track->position;
    span.pages = track->pages;
    span.state = state;
    span.next_state = track->states[0];
    step_add(&player->step, span);
    track->position += span.count;
}

static int next_count(Player *player, int step_number) {
    int left = player->prompt.count - player->prompt.whole - player->own.position;
    if (left == 0)
        return player->prompt.whole;
    switch (player->manner.cut) {
    case CUT_GROWING:
        return (int)smaller(left, step_number);
    case CUT_LAST_ALONE:
        return (int)larger(1, smaller(left - 1, MAX_STEP_TOKENS));
    case CUT_CROWDED:
        return (int)smaller(left, 1 + random_below(&player->seed, smaller(MOST_CROWDED, player->prompt.count / 2 + 1)));
    default:
        return (int)smaller(left, MAX_STEP_TOKENS);
    }
}

// A neighbour has its own positions, and now and then a NaN.
static void add_neighbour(Player *player, Track *track) {
    int count = (int)smaller(random_below(&player->seed, MOST_NEIGHBOUR + 1), player->prompt.count - track->position);
    if (player->manner.cut != CUT_CROWDED || count == 0)
        return;
    int32_t *tokens = allocate(&player->arena, count, sizeof *tokens);
    for (int i = 0; i < count; i++)
        tokens[i] = (int32_t)random_below(&player->seed, NAN_TOKEN + 1);
    float *output = allocate(&player->arena, (size_t)count * player->outputs.width, sizeof *output);
    int wanted = (int)random_below(&player->seed, count + 1);
    add_span(player, track, (Span){tokens, .count = count, .wanted = wanted, .output = output});
}

static void add_own(Player *player, int count) {
    Prompt prompt = player->prompt;
    int position = player->own.position, end_row = position + count - (prompt.count - prompt.wanted);
    int wanted = (int)larger(0, smaller(count, end_row));
    if (player->manner.cut == CUT_CROWDED && wanted)
        wanted = 1 + (int)random_below(&player->seed, wanted);
    for (int row = end_row - wanted; row < end_row; row++)
        player->outputs.given[row] = true;
    float *output = wanted ? output_row(player->outputs, end_row - wanted) : NULL;
    bool whole = position >= prompt.count - prompt.whole;
    add_span(player, &player->own,
             (Span){prompt.tokens + position, .count = count, .wanted = wanted, .output = output,
                    .bidirectional = whole, .padding = whole ? prompt.padding : 0});
}

Outputs play(const Graph *graph, Prompt prompt, Manner manner, Arena *arena) {
    Error error = {0};
    int width = graph_node(graph, graph->output)->width;
    Player player = {prompt, manner, .seed = (uint64_t)prompt.count + width};
    player.outputs = (Outputs){prompt.wanted, width, allocate(arena, (size_t)prompt.wanted * width, sizeof(float)),
                               allocate(arena, prompt.wanted, sizeof(bool))};
    Backend *backend = backend_open(manner.backend, graph, manner.threads, &error);
    require(backend && cache_layout_make(&player.layout, graph, &error), &error);
    require(step_reserve(&player.step, prompt.whole + 2 * MOST_NEIGHBOUR, &error), &error);
    player.own = make_track(&player);
    player.before = make_track(&player);
    player.after = make_track(&player);
    for (int number = 1; player.own.position < prompt.count; number++) {
        step_begin(&player.step, &player.layout, NULL);
        add_neighbour(&player, &player.before);
        add_own(&player, next_count(&player, number));
        add_neighbour(&player, &player.after);
        require(backend->run(backend, &player.step, &error), &error);
    }
    backend->close(backend);
    cache_layout_free(&player.layout);
    step_free(&player.step);
    arena_free(&player.arena);
    return player.outputs;
}
