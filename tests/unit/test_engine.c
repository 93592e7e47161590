// Whatever a sequence has been through, its logits must be those of its tokens run straight on the backend.
#include "support/unit.h"

#include <limits.h>

#include "runtime/engine/state.h"
#include "support/play.h"

enum { CONTEXT = 1200, WIDTH = 10 };

static Sketch sketch;
static Engine *engine;
static Sequence *sequence;
static Error error;

static void open_on(Value output) {
    engine = engine_open(sketch_finish(&sketch, output), &(EngineOptions){"cpu", 2, .context = CONTEXT}, &error);
    require(engine && (sequence = sequence_open(engine, &error)), &error);
}

static int open_transformer(void **state) {
    (void)state;
    open_on(random_transformer(&sketch, FORMAT_Q8_0, 2, WIDTH));
    return 0;
}

static int close_all(void **state) {
    (void)state;
    sequence_close(sequence);
    engine_close(engine);
    sketch_free(&sketch);
    return 0;
}

static Feed make_feed(Sequence *target, int count, int wanted) {
    return (Feed){target, random_tokens(&sketch, count), count, .wanted = wanted,
                  allocate(&sketch.arena, (size_t)wanted * engine->output_width, sizeof(float))};
}

static uint8_t *kept_part(const Sequence *target, int page) {
    return BUFFER_ITEMS(&target->history.pages, Page)[page].parts[KEEP_ALL];
}

static void assert_right(Feed feed) {
    int length = sequence_length(feed.sequence);
    int32_t *tokens = allocate(&sketch.arena, length + feed.count, sizeof *tokens);
    for (int i = 0; i < length + feed.count; i++)
        tokens[i] = i < length ? sequence_tokens(feed.sequence)[i] : feed.tokens[i - length];
    Outputs expected = play(
        &sketch.graph, (Prompt){tokens, length + feed.count, feed.wanted, .whole = feed.bidirectional ? feed.count : 0},
        (Manner){"cpu", 1, CUT_WHOLE, true}, &sketch.arena);
    assert_memory_equal(feed.logits, expected.values, sizeof(float) * feed.wanted * WIDTH);
}

static void run(Sequence *target, int count) {
    Feed feed = make_feed(target, count, count);
    require(engine_step(engine, &feed, 1, NULL, &error), &error);
    assert_right(feed);
}

static void extend(Sequence *target, int count) {
    run(target, count);
    assert_true(sequence_commit(target, count, &error));
}

static void assert_refused(const Feed *feeds, int count, const atomic_bool *cancel, const char *message) {
    int length = sequence_length(sequence);
    assert_false(engine_step(engine, feeds, count, cancel, &error));
    assert_error(&error, message);
    assert_int_equal(sequence_length(sequence), length);
    assert_false(sequence_commit(sequence, 1, &error));
    assert_error(&error, "0 are pending");
}

TEST(commit_keeps_the_first_tokens) {
    Feed feed = make_feed(sequence, 70, 0);
    assert_true(engine_step(engine, &feed, 1, NULL, &error));
    assert_int_equal(sequence_length(sequence), 0);
    assert_false(sequence_commit(sequence, 71, &error));
    assert_error(&error, "70 are pending");
    assert_false(sequence_commit(sequence, -1, &error));
    assert_error(&error, "cannot commit");
    assert_true(sequence_commit(sequence, 60, &error));
    assert_int_equal(sequence_length(sequence), 60);
    assert_memory_equal(sequence_tokens(sequence), feed.tokens, 60 * sizeof(int32_t));
    run(sequence, 9); // The next step drops these.
    extend(sequence, 5);
    extend(sequence, 1);
    assert_int_equal(sequence_length(sequence), 66);
}

TEST(rewind_resumes_anywhere) {
    const int positions[] = {129, 128, 65, 64, 63, 1, 0};
    extend(sequence, 130);
    for (size_t i = 0; i < COUNT_OF(positions); i++) {
        assert_int_equal(sequence_rewind(sequence, positions[i]), positions[i]);
        extend(sequence, 3);
    }
    assert_int_equal(sequence_rewind(sequence, INT_MAX), 3);
    assert_int_equal(sequence_rewind(sequence, -1), 0);
}

TEST(a_fork_copies_only_the_page_that_it_writes) {
    extend(sequence, PAGE_TOKENS + 6);
    run(sequence, 4);
    Sequence *fork = sequence_fork(sequence, &error);
    assert_int_equal(sequence_length(fork), PAGE_TOKENS + 6);
    assert_true(sequence_commit(sequence, 4, &error));
    assert_ptr_equal(kept_part(fork, 1), kept_part(sequence, 1));
    extend(fork, 7);
    assert_ptr_equal(kept_part(fork, 0), kept_part(sequence, 0));
    assert_ptr_not_equal(kept_part(fork, 1), kept_part(sequence, 1));
    extend(sequence, 2);
    sequence_rewind(sequence, 10);
    extend(sequence, 80);
    extend(fork, 2);
    sequence_close(fork);
}

TEST(random_histories_give_the_same_bytes) {
    Sequence *all[] = {sequence_fork(sequence, &error), sequence_fork(sequence, &error),
                       sequence_fork(sequence, &error)};
    for (int round = 0; round < 40; round++) {
        Feed feeds[COUNT_OF(all)];
        Sequence *fork = sequence_fork(all[random_below(&sketch.seed, 3)], &error);
        sequence_close(all[round % 3]);
        all[round % 3] = fork;
        sequence_rewind(all[random_below(&sketch.seed, 3)], (int)random_below(&sketch.seed, 200));
        for (size_t i = 0; i < COUNT_OF(all); i++)
            feeds[i] = make_feed(all[i], 1 + (int)random_below(&sketch.seed, 40), 1);
        assert_true(engine_step(engine, feeds, COUNT_OF(all), NULL, &error));
        for (size_t i = 0; i < COUNT_OF(all); i++) {
            assert_right(feeds[i]);
            assert_true(sequence_commit(all[i], (int)random_below(&sketch.seed, feeds[i].count + 1), &error));
        }
    }
    for (size_t i = 0; i < COUNT_OF(all); i++)
        sequence_close(all[i]);
}

TEST(feeds_may_be_longer_than_a_step) {
    Feed feeds[] = {make_feed(sequence_fork(sequence, &error), 3, 2), make_feed(sequence, CONTEXT, 700),
                    make_feed(sequence_fork(sequence, &error), MAX_STEP_TOKENS + 1, 1)};
    assert_true(engine_step(engine, feeds, COUNT_OF(feeds), NULL, &error));
    for (size_t i = 0; i < COUNT_OF(feeds); i++)
        assert_right(feeds[i]);
    sequence_close(feeds[0].sequence);
    sequence_close(feeds[2].sequence);
}

TEST(a_bidirectional_feed_is_never_split) {
    extend(sequence, 20);
    Sequence *other = sequence_fork(sequence, &error);
    for (int count = 300; count <= 600; count += 300) {
        Feed feeds[] = {make_feed(other, 290, 1), make_feed(sequence, count, count)};
        feeds[1].bidirectional = true;
        require(engine_step(engine, feeds, COUNT_OF(feeds), NULL, &error), &error);
        assert_right(feeds[0]);
        assert_right(feeds[1]);
    }
    sequence_close(other);
}

TEST(an_encoder_packs_whole_feeds_without_sequences) {
    Value x = random_input(&sketch, WIDTH);
    open_on(put(&sketch, (Node){OP_ATTEND_SPAN, {x, x, x}, .attend_span = {2, 2, 1}}));
    Feed feeds[] = {make_feed(NULL, 5, 5), make_feed(NULL, 500, 1), make_feed(NULL, 20, 2), make_feed(NULL, 700, 700),
                    make_feed(NULL, 1, 1)};
    require(engine_step(engine, feeds, COUNT_OF(feeds), NULL, &error), &error);
    for (const Feed *feed = feeds; feed < feeds + COUNT_OF(feeds); feed++) {
        Outputs expected = play(&sketch.graph, (Prompt){feed->tokens, feed->count, feed->wanted, .whole = feed->count},
                                (Manner){"cpu", 1, CUT_WHOLE, true}, &sketch.arena);
        assert_memory_equal(feed->logits, expected.values, sizeof(float) * feed->wanted * WIDTH);
    }
}

TEST(floats_replace_lookups) {
    enum { COUNT = MAX_STEP_TOKENS + 9 };
    const Weight *table = random_weight(&sketch, "types", FORMAT_F32, 2, WIDTH);
    const Weight *floats = random_weight(&sketch, "floats", FORMAT_F32, COUNT, WIDTH);
    Value types = put(&sketch, (Node){OP_LOOKUP, .lookup = {table, .by_type = true}});
    open_on(put(&sketch, (Node){OP_INPUT, {types}, .input_width = WIDTH}));
    Feed feeds[] = {make_feed(NULL, 2, 2), make_feed(sequence, COUNT, COUNT)};
    feeds[0].types = (int32_t[]){0, 1};
    feeds[1].inputs = (const void *)floats->data;
    require(engine_step(engine, feeds, COUNT_OF(feeds), NULL, &error), &error);
    assert_memory_equal(feeds[0].logits, table->data, weight_bytes(table));
    assert_memory_equal(feeds[1].logits, floats->data, weight_bytes(floats));
    sequence_rewind(sequence, 0);
    feeds[0].types = (int32_t[]){0, 2};
    assert_refused(feeds, 1, NULL, "token type 2 is outside");
}

TEST(wide_outputs_take_more_steps) {
    enum { WIDE = 40000 };
    Value x = random_input(&sketch, WIDE);
    const Weight *table = graph_node(&sketch.graph, x)->lookup.table;
    open_on(x);
    Feed feed = make_feed(sequence, engine->wanted_limit + 5, engine->wanted_limit + 2);
    assert_true(feed.count < MAX_STEP_TOKENS && engine_step(engine, &feed, 1, NULL, &error));
    for (int i = 0; i < feed.wanted; i++)
        assert_int_equal(memcmp((const void *)(feed.logits + (size_t)i * WIDE),
                                weight_row(table, feed.tokens[i + 3], NULL), WIDE * sizeof(float)),
                         0);
}

static bool (*backend_run)(Backend *backend, const Step *step, Error *error);
static atomic_bool cancelled;

static bool run_then_cancel(Backend *backend, const Step *step, Error *own_error) {
    bool done = backend_run(backend, step, own_error);
    cancelled = true;
    return done;
}

TEST(a_cancelled_feed_leaves_nothing) {
    extend(sequence, 10);
    backend_run = engine->backend->run;
    engine->backend->run = run_then_cancel;
    Feed feed = make_feed(sequence, 2 * MAX_STEP_TOKENS, 1);
    assert_refused(&feed, 1, &cancelled, "cancelled");
    extend(sequence, 3);
}

TEST(bad_feeds_are_refused) {
    extend(sequence, 10);
    Feed good = make_feed(sequence, 2, 1), long_feed = make_feed(sequence, CONTEXT - 9, 0);
    assert_refused(&good, 0, NULL, "at least one span");
    assert_refused((Feed[]){good, good}, 2, NULL, "distinct");
    assert_refused(&long_feed, 1, NULL, "1201 tokens do not fit in the context of 1200");
    assert_refused(&(Feed){sequence, good.tokens, .count = 0}, 1, NULL, "0 of 0 tokens");
    assert_refused(&(Feed){sequence, good.tokens, 2, 3, .logits = good.logits}, 1, NULL, "3 of 2 tokens");
    assert_refused(&(Feed){sequence, (int32_t[]){1, -1}, 2, 1, .logits = good.logits}, 1, NULL, "token -1 is outside");
    assert_refused(&(Feed){sequence, (int32_t[]){NAN_TOKEN + 1}, 1, 1, .logits = good.logits}, 1, NULL,
                   "outside the vocabulary");
    assert_refused(&(Feed){sequence, (int32_t[]){1, NAN_TOKEN, 2}, 3, 1, .logits = good.logits}, 1, NULL, "not finite");
    Engine *other = engine_open(&sketch.graph, &(EngineOptions){"reference", 0, .context = CONTEXT}, &error);
    Feed foreign = make_feed(sequence_open(other, &error), 1, 1);
    assert_refused((Feed[]){good, foreign}, 2, NULL, "of one model");
    sequence_close(foreign.sequence);
    engine_close(other);
    extend(sequence, 1);
}

TEST(a_table_of_positions_bounds_the_context) {
    Value x = random_input(&sketch, WIDTH);
    Value position = put(
        &sketch, (Node){OP_LOOKUP, .lookup = {random_weight(&sketch, "p", FORMAT_F16, 8, WIDTH), .by_position = true}});
    open_on(put(&sketch, (Node){OP_ADD, .inputs = {x, position}}));
    extend(sequence, 8);
    Feed feed = make_feed(sequence, 1, 1);
    assert_refused(&feed, 1, NULL, "the context of 8");
}

TEST(bad_options_are_refused) {
    assert_null(engine_open(&sketch.graph, &(EngineOptions){"abacus", 1, .context = CONTEXT}, &error));
    assert_error(&error, "unknown backend 'abacus'");
    assert_null(engine_open(&sketch.graph, &(EngineOptions){"cpu:abacus", 1, .context = CONTEXT}, &error));
    assert_error(&error, "cpu:portable");
    assert_null(engine_open(&sketch.graph, &(EngineOptions){"cpu", -1, .context = CONTEXT}, &error));
    assert_error(&error, "-1 threads");
}

#define ON_TRANSFORMER(test) cmocka_unit_test_setup_teardown(test, open_transformer, close_all)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_TRANSFORMER(commit_keeps_the_first_tokens),
        ON_TRANSFORMER(rewind_resumes_anywhere),
        ON_TRANSFORMER(a_fork_copies_only_the_page_that_it_writes),
        ON_TRANSFORMER(random_histories_give_the_same_bytes),
        ON_TRANSFORMER(feeds_may_be_longer_than_a_step),
        ON_TRANSFORMER(a_bidirectional_feed_is_never_split),
        ON_TRANSFORMER(a_cancelled_feed_leaves_nothing),
        ON_TRANSFORMER(bad_feeds_are_refused),
        ON_TRANSFORMER(bad_options_are_refused),
        cmocka_unit_test_teardown(an_encoder_packs_whole_feeds_without_sequences, close_all),
        cmocka_unit_test_teardown(floats_replace_lookups, close_all),
        cmocka_unit_test_teardown(wide_outputs_take_more_steps, close_all),
        cmocka_unit_test_teardown(a_table_of_positions_bounds_the_context, close_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
