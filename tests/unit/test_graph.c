// The ops' rules, the reading of weights, and the memory plan.
#include "support/unit.h"

#include "graph/memory_plan.h"
#include "support/sketch.h"

static Sketch sketch;

static int clear(void **state) {
    (void)state;
    sketch_free(&sketch);
    return 0;
}

static void assert_refused(Node node, const char *message) {
    Error error = {0};
    int size = graph_size(&sketch.graph);
    assert_int_equal(graph_add(&sketch.graph, node, &error), NO_VALUE);
    assert_error(&error, message);
    assert_int_equal(graph_size(&sketch.graph), size);
}

static Weight *weight(FormatId format, int rows, int columns) {
    return random_weight(&sketch, "w", format, rows, columns);
}

TEST(inputs_are_checked) {
    Value x = random_input(&sketch, 8), wanted = put(&sketch, (Node){OP_WANTED, .inputs = {x}});
    Value store = put(&sketch, (Node){OP_STORE, {x, x}, .store = {.head_count = 2}});
    assert_refused((Node){OP_ADD, .inputs = {x}}, "add: input 1 is not valid");
    assert_refused((Node){OP_ADD, .inputs = {x, store + 1}}, "input 1 is not valid");
    assert_refused((Node){OP_ADD, .inputs = {-1, x}}, "input 0 is not valid");
    assert_refused((Node){OP_SCALE, .inputs = {x, x}}, "input 1 is not valid");
    assert_refused((Node){OP_ADD, .inputs = {x, store}}, "input 1 is a store");
    assert_refused((Node){OP_ADD, .inputs = {x, wanted}}, "different rows");
    assert_refused((Node){OP_WANTED, .inputs = {wanted}}, "a row for every token");
}

TEST(the_first_error_stays) {
    Error error = {"earlier"};
    assert_int_equal(graph_add(&sketch.graph, (Node){OP_CONSTANT, .weight = weight(FORMAT_F32, 1, 2)}, &error),
                     NO_VALUE);
    assert_string_equal(error.message, "earlier");
}

TEST(widths_are_checked) {
    Value x = random_input(&sketch, 8), other = random_constant(&sketch, 3);
    assert_refused((Node){OP_CONSTANT, .weight = weight(FORMAT_F32, 2, 2)}, "not a vector");
    assert_refused((Node){OP_MULTIPLY, .inputs = {x, other}}, "is 3 wide, expected 8");
    assert_refused((Node){OP_NORM, {x}, .norm = {.span = 3}}, "the span (3) does not divide 8");
    assert_refused((Node){OP_NORM, {x}, .norm = {.span = 0}}, "the span (0)");
    assert_refused((Node){OP_NORM, {x, other}, .norm = {.span = 4}}, "the gain is 3 wide");
    assert_refused((Node){OP_NORM, {x, NO_VALUE, other}, .norm = {.span = 4}}, "the bias is 3 wide");
    assert_refused((Node){OP_SLICE, {x}, .slice = {5, 4}}, "do not lie within 8");
    assert_refused((Node){OP_SLICE, {x}, .slice = {-1, 4}}, "do not lie within 8");
    assert_refused((Node){OP_SLICE, {x}, .slice = {2, 0}}, "the width is outside");
    assert_refused((Node){OP_QUANTISE, .inputs = {x}}, "(32) does not divide 8");
}

TEST(matmuls_are_checked) {
    Value x = random_input(&sketch, 32);
    Projection good = {weight(FORMAT_F32, 4, 32), NULL}, taller = {weight(FORMAT_F32, 5, 32), NULL};
    Projection narrow = {weight(FORMAT_F32, 4, 31), NULL}, quantised = {weight(FORMAT_Q8_0, 4, 32), NULL};
    Projection short_bias = {good.weight, weight(FORMAT_F32, 1, 3)},
               square_bias = {good.weight, weight(FORMAT_F32, 2, 2)};
    assert_refused((Node){OP_MATMUL, {x}, .matmul = {.count = 0}}, "0 projections");
    assert_refused((Node){OP_MATMUL, {x}, .matmul = {{good}, 1, .gated = true}}, "1 projections");
    assert_refused((Node){OP_MATMUL, {x}, .matmul = {{narrow}, .count = 1}}, "w is 31 wide, expected 32");
    assert_refused((Node){OP_MATMUL, {x}, .matmul = {{short_bias}, .count = 1}}, "is 3 wide, expected 4");
    assert_refused((Node){OP_MATMUL, {x}, .matmul = {{good, taller}, 2, .gated = true}}, "the gated projection");
    assert_refused((Node){OP_MATMUL, {x, x}, .matmul = {{good}, .count = 1}}, "the residual");
    assert_refused((Node){OP_MATMUL, {x}, .matmul = {{square_bias}, .count = 1}}, "not a vector");
    assert_refused((Node){OP_MATMUL, {x}, .matmul = {{good, quantised}, .count = 2}}, "float and quantised");
}

TEST(unreadable_weights_are_refused) {
    Weight *codes = weight(FORMAT_Q4_0, 6, 32), *floats = weight(FORMAT_F16, 6, 32);
    Value x = random_input(&sketch, 32);
    codes->transposed = true;
    assert_refused((Node){OP_MATMUL, {x}, .matmul = {{{codes, NULL}}, .count = 1}}, "cannot be transposed");
    codes->transposed = false;
    codes->columns = 31;
    assert_refused((Node){OP_LOOKUP, .lookup = {.table = codes}}, "not whole Q4_0 blocks");
    for (floats->interleaved = 3; floats->interleaved <= 4; floats->interleaved++)
        assert_refused((Node){OP_MATMUL, {x}, .matmul = {{{floats, NULL}}, .count = 1}}, "cannot be interleaved");
}

TEST(attention_and_rope_are_checked) {
    Value x = random_input(&sketch, 8), odd = random_input(&sketch, 9), constant = random_constant(&sketch, 8);
    Value store = put(&sketch, (Node){OP_STORE, {x, x}, .store = {.head_count = 2}});
    assert_refused((Node){OP_STORE, {x, x}, .store = {.head_count = 3}}, "the key head count");
    assert_refused((Node){OP_STORE, {x, odd}, .store = {.head_count = 2}}, "the value head count");
    assert_refused((Node){OP_STORE, {x, x}, .store = {2, .window = -1}}, "window");
    assert_refused((Node){OP_STORE, {constant, constant}, .store = {.head_count = 2}}, "a row for every token");
    assert_refused((Node){OP_ATTEND, {x, x}, .attend = {2, 1}}, "needs a store");
    assert_refused((Node){OP_ATTEND, {x, store}, .attend = {0, 1}}, "the head count (0)");
    assert_refused((Node){OP_ATTEND, {odd, store}, .attend = {3, 1}}, "the key head count (2) does not divide 3");
    assert_refused((Node){OP_ATTEND, {x, store}, .attend = {4, 1}}, "a query is 2 wide, expected 4");
    assert_refused((Node){OP_ROPE, {x}, .rope = usual_rope(&sketch, 4, 3, false)}, "3 rotated pairs");
    assert_refused((Node){OP_ROPE, {x}, .rope = usual_rope(&sketch, 6, 3, false)}, "the head size");
    assert_refused((Node){OP_ATTEND, {constant, store}, .attend = {2, 1}}, "has no position");
    assert_refused((Node){OP_ROPE, {constant}, .rope = usual_rope(&sketch, 4, 2, false)}, "has no position");
}

// Every backend reads weights through these functions, so comparing backends cannot check them.
TEST(stored_orders_are_undone) {
    const float stored[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const int heads_of_four[] = {0, 2, 1, 3, 4, 6, 5, 7};
    for (int way = 0; way < 4; way++) {
        Weight matrix = {"w",
                         format_find(FORMAT_F32),
                         8,
                         2,
                         (const uint8_t *)stored,
                         .transposed = way % 2,
                         .interleaved = way / 2 * 4};
        for (int row = 0; row < matrix.rows; row++) {
            float found[2];
            int from = matrix.interleaved ? heads_of_four[row] : row;
            weight_row_to_floats(&matrix, row, found);
            assert_int_equal(found[0], matrix.transposed ? from : 2 * from);
            assert_int_equal(found[1], matrix.transposed ? from + 8 : 2 * from + 1);
        }
    }
}

enum { PLANNED_NODES = 40 };

// Slices are told from other nodes by their op alone, so all may have one width.
static void sketch_tangle(size_t *sizes) {
    sizes[random_input(&sketch, 1)] = 64;
    for (Value value = 2; value <= PLANNED_NODES; value++) {
        Value a = value - 1 - (Value)random_below(&sketch.seed, smaller(value - 1, 4));
        Value b = 1 + (Value)random_below(&sketch.seed, value - 1);
        bool slices = random_below(&sketch.seed, 3) == 0;
        put(&sketch, slices ? (Node){OP_SLICE, {a}, .slice = {0, 1}} : (Node){OP_ADD, .inputs = {a, b}});
        sizes[value] = slices ? 0 : 64 * (1 + random_below(&sketch.seed, 6));
    }
    sketch.graph.output = 1 + (Value)random_below(&sketch.seed, PLANNED_NODES);
}

static void assert_intact(Value value, const Value *writers, const size_t *sizes, const size_t *offsets) {
    while (graph_node(&sketch.graph, value)->op == OP_SLICE)
        value = graph_node(&sketch.graph, value)->inputs[0];
    for (size_t i = 0; i < sizes[value]; i += 64)
        assert_int_equal(writers[(offsets[value] + i) / 64], value);
}

// Runs the plan on memory that records who wrote it last.
TEST(live_values_never_overlap) {
    for (int round = 0; round < 500; round++, sketch_free(&sketch)) {
        size_t sizes[PLANNED_NODES + 1], offsets[PLANNED_NODES + 1], total;
        Value writers[6 * PLANNED_NODES] = {0};
        sketch_tangle(sizes);
        assert_true(plan_memory(&sketch.graph, sizes, offsets, &total, &(Error){0}));
        assert_in_range(total, 64, 64 * COUNT_OF(writers));
        for (Value value = 1; value <= PLANNED_NODES; value++) {
            assert_true(offsets[value] % 64 == 0 && offsets[value] + sizes[value] <= total);
            for (size_t i = 0; i < sizes[value]; i += 64)
                writers[(offsets[value] + i) / 64] = value;
            for (int i = 0; sizes[value] && i < 2 && value > 1; i++)
                assert_intact(graph_node(&sketch.graph, value)->inputs[i], writers, sizes, offsets);
        }
        assert_intact(sketch.graph.output, writers, sizes, offsets);
    }
}

TEST(a_chain_needs_room_for_two_values) {
    size_t sizes[PLANNED_NODES + 1], offsets[PLANNED_NODES + 1], total;
    Value x = random_input(&sketch, 1);
    for (sizes[x] = 64; x < PLANNED_NODES; sizes[x] = 64)
        x = put(&sketch, (Node){OP_SCALE, {x}, .factor = 2});
    sketch.graph.output = x;
    assert_true(plan_memory(&sketch.graph, sizes, offsets, &total, &(Error){0}));
    assert_int_equal(total, 128);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(inputs_are_checked, clear),
        cmocka_unit_test_teardown(the_first_error_stays, clear),
        cmocka_unit_test_teardown(widths_are_checked, clear),
        cmocka_unit_test_teardown(matmuls_are_checked, clear),
        cmocka_unit_test_teardown(unreadable_weights_are_refused, clear),
        cmocka_unit_test_teardown(attention_and_rope_are_checked, clear),
        cmocka_unit_test(stored_orders_are_undone),
        cmocka_unit_test_teardown(live_values_never_overlap, clear),
        cmocka_unit_test_teardown(a_chain_needs_room_for_two_values, clear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
