// Windows and recurrent state: whatever a sequence has been through, its logits are those of a fresh run.
#include "support/unit.h"

#include "runtime/engine/state.h"
#include "support/play.h"

enum { CONTEXT = 32000, WIDTH = 4, WINDOW = 100, SEQUENCES = 3 };
enum { FULL = 1, WINDOWED = 2, RECURRENT = 4 };

static Sketch sketch;
static Engine *engine;
static Error error;

static Value attention(Value x, int window) {
    Value store = put(&sketch, (Node){OP_STORE, {x, x}, .store = {1, .window = window}});
    return put(&sketch, (Node){OP_ATTEND, {x, store}, .attend = {1, 1}});
}

// It forgets slowly, so that a wrong state shows for long.
static Value recurrence(Value x) {
    Convolve taps = {.taps = random_weight(&sketch, "taps", FORMAT_F32, WIDTH, 3)};
    x = put(&sketch, (Node){OP_CONVOLVE, {x}, .convolve = taps});
    Value steps = put(&sketch, (Node){OP_ACTIVATE, {random_input(&sketch, 2)}, .activation = ACTIVATION_SIGMOID});
    Value rates = put(&sketch, (Node){OP_ACTIVATE, {random_constant(&sketch, 2)}, .activation = ACTIVATION_EXP});
    rates = put(&sketch, (Node){OP_SCALE, {rates}, .factor = -0.01f});
    Value b = random_input(&sketch, 3), c = random_input(&sketch, 3), skips = random_constant(&sketch, 2);
    return put(&sketch, (Node){OP_SCAN, {x, steps, b, c, x, rates, skips}, .scan = {.group_count = 1}});
}

static Sequence *open_with(int layers) {
    sketch.seed = layers;
    Value x = random_input(&sketch, WIDTH);
    x = layers & WINDOWED ? attention(attention(x, WINDOW), 7) : x;
    x = layers & FULL ? attention(x, 0) : x;
    x = layers & RECURRENT ? recurrence(x) : x;
    engine = engine_open(sketch_finish(&sketch, x), &(EngineOptions){"cpu", 1, .context = CONTEXT}, &error);
    require(engine, &error);
    return sequence_open(engine, &error);
}

static void close_with(Sequence *sequence) {
    sequence_close(sequence);
    assert_int_equal(engine_cache_bytes(engine), 0);
    engine_close(engine);
    sketch_free(&sketch);
    sketch = (Sketch){0};
}

static int draw(int limit) {
    return (int)random_below(&sketch.seed, limit);
}

static Feed make_feed(Sequence *sequence, int count) {
    return (Feed){sequence, random_tokens(&sketch, count), count, .wanted = 1,
                  .logits = allocate(&sketch.arena, WIDTH, sizeof(float))};
}

static void assert_right(Feed feed) {
    Arena arena = {0};
    int length = sequence_length(feed.sequence) - (feed.commits ? feed.count : 0);
    int32_t *tokens = allocate(&arena, length + feed.count, sizeof *tokens);
    for (int i = 0; i < length + feed.count; i++)
        tokens[i] = i < length ? sequence_tokens(feed.sequence)[i] : feed.tokens[i - length];
    Outputs expected = play(&sketch.graph, (Prompt){tokens, length + feed.count, .wanted = 1},
                            (Manner){"cpu", 1, CUT_WHOLE, true}, &arena);
    assert_memory_equal(feed.logits, expected.values, sizeof(float) * WIDTH);
    arena_free(&arena);
}

static void extend(Sequence *sequence, int count) {
    Feed feed = make_feed(sequence, count);
    require(engine_step(engine, &feed, 1, NULL, &error) && sequence_commit(sequence, count, &error), &error);
}

static void assert_resumes(Sequence *sequence) {
    Feed feed = make_feed(sequence, 1);
    require(engine_step(engine, &feed, 1, NULL, &error), &error);
    assert_right(feed);
}

// Between a step and the next, each sequence commits all, some or none of it, and may be rewound or replaced by a fork.
static void change_at_random(Sequence **all, int index, Feed feed) {
    Sequence *sequence = all[index];
    int length = sequence_length(sequence), kept = feed.commits ? 0 : draw(2) ? feed.count : draw(feed.count + 1);
    require(sequence_commit(sequence, kept, &error), &error);
    assert_int_equal(sequence_length(sequence), length + kept);
    int position = draw(2) ? draw(length + kept + 1) : (int)larger(0, length + kept - draw(80));
    int choice = length > 2000 ? 0 : draw(7);
    if (choice == 0)
        assert_in_range(sequence_rewind(sequence, position), 0, position);
    if (choice == 1 || choice == 2)
        sequence_checkpoint(sequence);
    if (choice == 3) {
        all[index] = sequence_fork(all[draw(SEQUENCES)], &error);
        sequence_close(sequence);
    }
}

static void run_random_history(int layers) {
    Sequence *all[SEQUENCES] = {open_with(layers)};
    for (int i = 1; i < SEQUENCES; i++)
        all[i] = sequence_fork(all[0], &error);
    for (int round = 0; round < 120; round++) {
        Feed feeds[SEQUENCES];
        for (int i = 0; i < SEQUENCES; i++) {
            feeds[i] = make_feed(all[i], 1 + draw(draw(12) == 0 ? 1300 : draw(2) ? 90 : 3));
            feeds[i].commits = draw(3) == 0;
        }
        require(engine_step(engine, feeds, SEQUENCES, NULL, &error), &error);
        for (int i = 0; i < SEQUENCES; i++)
            assert_right(feeds[i]);
        for (int i = 0; i < SEQUENCES; i++)
            change_at_random(all, i, feeds[i]);
    }
    for (int i = 1; i < SEQUENCES; i++)
        sequence_close(all[i]);
    close_with(all[0]);
}

TEST(random_histories_give_the_same_bytes) {
    static const int kinds[] = {WINDOWED, RECURRENT, FULL | WINDOWED, FULL | WINDOWED | RECURRENT};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        run_random_history(kinds[i]);
}

TEST(spare_pages_are_used_first_and_stay_within_their_room) {
    Sequence *sequence = open_with(FULL);
    const Stock *stock = &engine->cache.parts[KEEP_ALL];
    while (engine_tend_spares(engine, 9, 5 * stock->block_bytes))
        continue;
    assert_int_equal(stock->spare_count, 5);
    Feed feed = make_feed(sequence, 2 * PAGE_TOKENS);
    require(engine_step(engine, &feed, 1, NULL, &error), &error);
    assert_right(feed);
    assert_int_equal(stock->spare_count, 3);
    assert_false(engine_tend_spares(engine, 9, stock->block_bytes));
    assert_int_equal(stock->spare_count, 1);
    close_with(sequence);
}

TEST(a_window_holds_only_its_pages) {
    Sequence *sequence = open_with(WINDOWED);
    size_t page = engine->cache.layout.part_bytes[KEEP_WINDOW];
    Feed feed = make_feed(sequence, 1000);
    require(engine_step(engine, &feed, 1, NULL, &error), &error);
    assert_int_equal(engine_cache_bytes(engine), (16 - (500 - WINDOW) / PAGE_TOKENS) * page);
    assert_true(sequence_commit(sequence, 1000, &error));
    assert_int_equal(engine_cache_bytes(engine), 2 * page);
    assert_int_equal(sequence_rewind(sequence, 14 * PAGE_TOKENS + WINDOW), 14 * PAGE_TOKENS + WINDOW);
    assert_resumes(sequence);
    assert_int_equal(sequence_rewind(sequence, 14 * PAGE_TOKENS + WINDOW - 1), 0);
    close_with(sequence);
}

TEST(memory_is_bounded_and_checkpoints_thin_with_age) {
    Sequence *sequence = open_with(WINDOWED | RECURRENT);
    while (sequence_length(sequence) < CONTEXT) {
        extend(sequence, 250);
        assert_in_range(engine_cache_bytes(engine), 1, cache_sizes(&sketch.graph, CONTEXT).most);
    }
    for (int distance = 1000; distance < CONTEXT; distance += 1000) {
        Sequence *fork = sequence_fork(sequence, &error);
        assert_in_range(CONTEXT - sequence_rewind(fork, CONTEXT - distance), distance, 2 * distance + 1250);
        sequence_close(fork);
    }
    assert_true(sequence_rewind(sequence, CONTEXT / 2) > 0);
    assert_resumes(sequence);
    close_with(sequence);
}

TEST(asked_checkpoints_outlast_a_long_reply) {
    for (int layers = WINDOWED; layers <= RECURRENT; layers *= 2) {
        Sequence *sequence = open_with(layers);
        for (int turn = 0; turn < 12; turn++) {
            extend(sequence, 300);
            sequence_checkpoint(sequence);
        }
        extend(sequence, 20000);
        assert_int_equal(sequence_rewind(sequence, 3600), 3600);
        assert_resumes(sequence);
        assert_int_equal(sequence_rewind(sequence, 3300), 3300);
        assert_resumes(sequence);
        close_with(sequence);
    }
}

TEST(forks_and_checkpoints_copy_no_state) {
    Sequence *sequence = open_with(RECURRENT);
    extend(sequence, 10);
    sequence_checkpoint(sequence);
    Sequence *fork = sequence_fork(sequence, &error);
    assert_int_equal(engine_cache_bytes(engine), engine->cache.layout.state_bytes);
    sequence_close(fork);
    close_with(sequence);
}

TEST(a_failed_step_keeps_the_state_or_a_checkpoint) {
    Sequence *sequence = open_with(RECURRENT);
    extend(sequence, 10);
    sequence_checkpoint(sequence);
    extend(sequence, 5);
    Feed feed = make_feed(sequence, 1);
    feed.tokens = (int32_t[]){NAN_TOKEN};
    for (int commits = 0; commits < 2; commits++) {
        feed.commits = commits;
        assert_false(engine_step(engine, &feed, 1, NULL, &error));
        assert_error(&error, "not finite");
        assert_int_equal(sequence_length(sequence), commits ? 10 : 15);
        assert_resumes(sequence);
    }
    close_with(sequence);
}

TEST(a_bidirectional_span_is_committed_whole) {
    Sequence *sequence = open_with(WINDOWED);
    Feed feed = make_feed(sequence, 9);
    feed.bidirectional = true;
    require(engine_step(engine, &feed, 1, NULL, &error), &error);
    assert_false(sequence_commit(sequence, 4, &error));
    assert_error(&error, "4 of 9 tokens");
    assert_true(sequence_commit(sequence, 9, &error));
    close_with(sequence);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_histories_give_the_same_bytes),
        cmocka_unit_test(spare_pages_are_used_first_and_stay_within_their_room),
        cmocka_unit_test(a_window_holds_only_its_pages),
        cmocka_unit_test(memory_is_bounded_and_checkpoints_thin_with_age),
        cmocka_unit_test(asked_checkpoints_outlast_a_long_reply),
        cmocka_unit_test(forks_and_checkpoints_copy_no_state),
        cmocka_unit_test(a_failed_step_keeps_the_state_or_a_checkpoint),
        cmocka_unit_test(a_bidirectional_span_is_committed_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
