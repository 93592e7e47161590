// Each pass must have its effect, and leave the reference backend's bytes as they were.
#include "support/unit.h"

#include <fenv.h>

#include "graph/passes/passes.h"
#include "support/play.h"

static Sketch sketch;

static int clear(void **state) {
    (void)state;
    sketch_free(&sketch);
    return 0;
}

static Outputs outputs_of(const Graph *graph, const char *backend, Cut cut) {
    static const int32_t tokens[] = {5, 9, 3, 60, 5, 17, 0};
    return play(graph, (Prompt){tokens, COUNT_OF(tokens), .wanted = 3}, (Manner){backend, 1, cut, true}, &sketch.arena);
}

static void assert_same(Outputs a, Outputs b) {
    assert_int_equal(a.width, b.width);
    assert_memory_equal(a.values, b.values, sizeof(float) * a.rows * a.width);
}

static void apply(const Pass *pass) {
    Graph next = {0};
    Error error = {0};
    require(pass_run(pass, &sketch.graph, &next, &sketch.arena, &error), &error);
    assert_same(outputs_of(&sketch.graph, "reference", CUT_WHOLE), outputs_of(&next, "reference", CUT_WHOLE));
    graph_free(&sketch.graph);
    sketch.graph = next;
}

static void assert_dump(const char *expected) {
    Buffer dump = {0};
    graph_dump(&sketch.graph, &dump);
    assert_string_equal(dump.data, expected);
    buffer_free(&dump);
}

static void assert_gives(Value result, const Pass *pass, const char *expected) {
    sketch_finish(&sketch, result);
    apply(pass);
    if (pass == &pass_fold || pass == &pass_fuse)
        apply(&pass_prune);
    assert_dump(expected);
}

static Value add(Value a, Value b) {
    return put(&sketch, (Node){OP_ADD, .inputs = {a, b}});
}

static Value multiply(Value a, Value b) {
    return put(&sketch, (Node){OP_MULTIPLY, .inputs = {a, b}});
}

static Value scale(Value x, float factor) {
    return put(&sketch, (Node){OP_SCALE, {x}, .factor = factor});
}

static Value activate(Value x, Activation activation) {
    return put(&sketch, (Node){OP_ACTIVATE, {x}, .activation = activation});
}

static Value matmul(Value x, const char *name, FormatId format) {
    return random_matmul(&sketch, x, name, format, 32);
}

TEST(fold_works_out_constants) {
    Value x = random_input(&sketch, 4), a = random_constant(&sketch, 4), b = random_constant(&sketch, 4);
    assert_gives(multiply(x, activate(scale(add(a, b), 3), ACTIVATION_GELU)), &pass_fold,
                 "%1 = lookup input -> tokens x 4\n"
                 "%2 = constant vector -> 1 x 4\n"
                 "%3 = multiply %1 %2 -> tokens x 4\n"
                 "%4 = wanted %3 -> wanted x 4\n");
}

TEST(the_callers_rounding_mode_changes_nothing) {
    Value x = random_input(&sketch, 64);
    const Graph *graph = sketch_finish(&sketch, multiply(x, scale(random_constant(&sketch, 64), 0.3f)));
    Outputs nearest = outputs_of(graph, "cpu", CUT_WHOLE);
    fesetround(FE_UPWARD);
    Outputs upward = outputs_of(graph, "cpu", CUT_WHOLE);
    int mode = fegetround();
    fesetround(FE_TONEAREST);
    assert_int_equal(mode, FE_UPWARD);
    assert_same(nearest, upward);
}

TEST(simplify_drops_identities_and_duplicates) {
    Value x = random_input(&sketch, 4);
    Value same = put(&sketch, (Node){OP_SLICE, {activate(scale(x, 1), ACTIVATION_NONE)}, .slice = {0, 4}});
    Value a = scale(x, 2), b = scale(same, 2), c = scale(x, 3);
    assert_gives(add(add(a, b), c), &pass_simplify,
                 "%1 = lookup input -> tokens x 4\n"
                 "%2 = scale %1 -> tokens x 4\n"
                 "%3 = scale %1 -> tokens x 4\n"
                 "%4 = add %2 %2 -> tokens x 4\n"
                 "%5 = add %4 %3 -> tokens x 4\n"
                 "%6 = wanted %5 -> wanted x 4\n");
}

TEST(prune_keeps_cache_writes) {
    Value x = random_input(&sketch, 4);
    add(scale(x, 2), x);
    put(&sketch, (Node){OP_STORE, {scale(x, 3), x}, .store = {.head_count = 1}});
    assert_gives(x, &pass_prune,
                 "%1 = lookup input -> tokens x 4\n"
                 "%2 = scale %1 -> tokens x 4\n"
                 "%3 = store %2 %1 -> tokens x 4\n"
                 "%4 = wanted %1 -> wanted x 4\n");
}

TEST(wanted_leaves_only_cache_writes_whole) {
    Value x = random_input(&sketch, 4);
    Value store = put(&sketch, (Node){OP_STORE, {scale(x, 3), x}, .store = {.head_count = 1}});
    Value heads = put(&sketch, (Node){OP_ATTEND, {scale(x, 2), store}, .attend = {1, 1}});
    assert_gives(heads, &pass_wanted,
                 "%1 = lookup input -> tokens x 4\n"
                 "%2 = scale %1 -> tokens x 4\n"
                 "%3 = store %2 %1 -> tokens x 4\n"
                 "%4 = wanted %1 -> wanted x 4\n"
                 "%5 = scale %4 -> wanted x 4\n"
                 "%6 = attend %5 %3 -> wanted x 4\n");
}

TEST(fuse_takes_activation_gate_and_residual) {
    Value x = random_input(&sketch, 32), up = matmul(x, "up", FORMAT_Q8_0);
    Value gate = activate(matmul(x, "gate", FORMAT_Q4_0), ACTIVATION_SILU);
    assert_gives(add(x, multiply(up, gate)), &pass_fuse,
                 "%1 = lookup input -> tokens x 32\n"
                 "%2 = matmul %1 %1 gate:Q4_0 up:Q8_0 activated gated -> tokens x 32\n"
                 "%3 = wanted %2 -> wanted x 32\n");
}

TEST(fuse_leaves_shared_results_and_mixed_gates) {
    Value x = random_input(&sketch, 32), a = matmul(x, "a", FORMAT_Q8_0), b = matmul(x, "b", FORMAT_F16);
    Value shared = matmul(multiply(a, b), "c", FORMAT_F32);
    assert_gives(add(shared, activate(shared, ACTIVATION_RELU)), &pass_fuse,
                 "%1 = lookup input -> tokens x 32\n"
                 "%2 = matmul %1 a:Q8_0 -> tokens x 32\n"
                 "%3 = matmul %1 b:F16 -> tokens x 32\n"
                 "%4 = multiply %2 %3 -> tokens x 32\n"
                 "%5 = matmul %4 c:F32 -> tokens x 32\n"
                 "%6 = activate %5 -> tokens x 32\n"
                 "%7 = add %5 %6 -> tokens x 32\n"
                 "%8 = wanted %7 -> wanted x 32\n");
}

TEST(merge_joins_matmuls_of_one_kind) {
    Value x = random_input(&sketch, 32), a = matmul(x, "a", FORMAT_Q8_0), b = matmul(x, "b", FORMAT_F16);
    Value c = matmul(x, "c", FORMAT_Q5_1);
    assert_gives(multiply(add(a, b), c), &pass_merge,
                 "%1 = lookup input -> tokens x 32\n"
                 "%2 = matmul %1 a:Q8_0 c:Q5_1 -> tokens x 64\n"
                 "%3 = slice %2 -> tokens x 32\n"
                 "%4 = slice %2 -> tokens x 32\n"
                 "%5 = matmul %1 b:F16 -> tokens x 32\n"
                 "%6 = add %3 %5 -> tokens x 32\n"
                 "%7 = multiply %6 %4 -> tokens x 32\n"
                 "%8 = wanted %7 -> wanted x 32\n");
}

TEST(lower_adds_angles) {
    assert_gives(put(&sketch, (Node){OP_ROPE, {random_input(&sketch, 32)}, .rope = usual_rope(&sketch, 8, 3, true)}),
                 &pass_lower,
                 "%1 = lookup input -> tokens x 32\n"
                 "%2 = angles -> tokens x 12\n"
                 "%3 = rope %1 %2 -> tokens x 32\n"
                 "%4 = wanted %3 -> wanted x 32\n");
}

TEST(layout_quantises_an_input_once) {
    Value x = matmul(random_input(&sketch, 32), "a", FORMAT_F16), b = matmul(x, "b", FORMAT_Q4_0);
    assert_gives(add(b, matmul(x, "c", FORMAT_Q8_0)), &pass_layout,
                 "%1 = lookup input -> tokens x 32\n"
                 "%2 = matmul %1 a:F16 -> tokens x 32\n"
                 "%3 = quantise %2 -> tokens x 32 int8\n"
                 "%4 = matmul %3 b:Q4_0 -> tokens x 32\n"
                 "%5 = matmul %3 c:Q8_0 -> tokens x 32\n"
                 "%6 = add %4 %5 -> tokens x 32\n"
                 "%7 = wanted %6 -> wanted x 32\n");
}

TEST(narrow_keeps_floats_that_are_needed) {
    Value a = matmul(scale(random_input(&sketch, 32), 2), "a", FORMAT_Q4_0);
    Value result = add(a, matmul(a, "b", FORMAT_Q4_0));
    sketch_finish(&sketch, result);
    apply(&pass_layout);
    assert_gives(sketch.graph.output, &pass_narrow,
                 "%1 = lookup input -> tokens x 32\n"
                 "%2 = scale %1 -> tokens x 32 int8\n"
                 "%3 = matmul %2 a:Q4_0 -> tokens x 32\n"
                 "%4 = quantise %3 -> tokens x 32 int8\n"
                 "%5 = matmul %4 b:Q4_0 -> tokens x 32\n"
                 "%6 = add %3 %5 -> tokens x 32\n"
                 "%7 = wanted %6 -> wanted x 32\n");
}

static int count_of(Op op, Rows rows) {
    int count = 0;
    for (Value value = 1; value <= graph_size(&sketch.graph); value++)
        count += graph_node(&sketch.graph, value)->op == op && graph_node(&sketch.graph, value)->rows == rows;
    return count;
}

TEST(tile_keeps_inner_rows_in_scratch_and_align_pads_them) {
    Value x = random_input(&sketch, 9), inner = scale(x, 2), shared = add(inner, random_constant(&sketch, 9));
    Value last = activate(shared, ACTIVATION_RELU);
    sketch_finish(&sketch, add(matmul(last, "a", FORMAT_F32), matmul(shared, "b", FORMAT_F32)));
    apply(&pass_tile);
    apply(&pass_align);
    const Node *kept = graph_node(&sketch.graph, shared), *passing = graph_node(&sketch.graph, inner);
    assert_true(passing->memory == MEMORY_SCRATCH && passing->joins_next && kept->memory == MEMORY_MAIN &&
                kept->joins_next);
    assert_int_equal(passing->width, 9);
    assert_int_equal(passing->row_bytes, 64 + 32);
    assert_int_equal(kept->row_bytes, 3 * 64);
}

TEST(a_layer_becomes_four_matmuls) {
    sketch_finish(&sketch, random_transformer(&sketch, FORMAT_Q4_0, 3, 10));
    for (const Pass *const *pass = model_passes; *pass; pass++)
        apply(*pass);
    assert_int_equal(count_of(OP_MATMUL, ROWS_TOKENS), 4 + 4 + 1);
    assert_int_equal(count_of(OP_MATMUL, ROWS_WANTED), 4 + 1);
    assert_int_equal(count_of(OP_ANGLES, ROWS_TOKENS), 1);
    assert_int_equal(count_of(OP_ADD, ROWS_TOKENS) + count_of(OP_MULTIPLY, ROWS_TOKENS), 0);
    assert_in_range(count_of(OP_QUANTISE, ROWS_TOKENS), 0, 1);
}

// Any op on any earlier values; the result has a row for every token.
static Value random_op(const Value *values, int count, Value constant, Rope rope) {
    Value a = values[count - 1 - random_below(&sketch.seed, smaller(count, 2))];
    Value b = values[random_below(&sketch.seed, count)];
    FormatId format = random_below(&sketch.seed, 2) ? FORMAT_Q8_0 : FORMAT_F32;
    switch (random_below(&sketch.seed, 10)) {
    case 0:
        return add(a, b);
    case 1:
        return multiply(a, b);
    case 2:
        return activate(a, random_below(&sketch.seed, ACTIVATION_RELU + 1));
    case 3:
        return add(matmul(scale(constant, 2), "w", format), a);
    case 4:
        return put(&sketch, (Node){OP_NORM, {a, constant}, .norm = {16, 1, false}});
    case 5:
        return put(&sketch, (Node){OP_ROPE, {a}, .rope = rope});
    case 6:
        b = put(&sketch, (Node){OP_STORE, {b, a}, .store = {.head_count = 1}});
        return put(&sketch, (Node){OP_ATTEND, {a, b}, .attend = {1, 0.1f}});
    default:
        return matmul(a, "w", format);
    }
}

TEST(random_graphs_keep_their_bytes) {
    for (int round = 0; round < 200; round++, sketch_free(&sketch)) {
        Rope rope = usual_rope(&sketch, 16, 8, false);
        Value constant = random_constant(&sketch, 32), values[10] = {random_input(&sketch, 32)};
        for (int i = 1; i < (int)COUNT_OF(values); i++)
            values[i] = random_op(values, i, constant, rope);
        const Graph *graph = sketch_finish(&sketch, values[COUNT_OF(values) - 1]);
        assert_same(outputs_of(graph, "cpu", CUT_WHOLE), outputs_of(graph, "cpu", CUT_GROWING));
        for (const Pass *const *pass = model_passes; *pass; pass++)
            apply(*pass);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(fold_works_out_constants, clear),
        cmocka_unit_test_teardown(the_callers_rounding_mode_changes_nothing, clear),
        cmocka_unit_test_teardown(simplify_drops_identities_and_duplicates, clear),
        cmocka_unit_test_teardown(prune_keeps_cache_writes, clear),
        cmocka_unit_test_teardown(wanted_leaves_only_cache_writes_whole, clear),
        cmocka_unit_test_teardown(fuse_takes_activation_gate_and_residual, clear),
        cmocka_unit_test_teardown(fuse_leaves_shared_results_and_mixed_gates, clear),
        cmocka_unit_test_teardown(merge_joins_matmuls_of_one_kind, clear),
        cmocka_unit_test_teardown(lower_adds_angles, clear),
        cmocka_unit_test_teardown(layout_quantises_an_input_once, clear),
        cmocka_unit_test_teardown(narrow_keeps_floats_that_are_needed, clear),
        cmocka_unit_test_teardown(tile_keeps_inner_rows_in_scratch_and_align_pads_them, clear),
        cmocka_unit_test_teardown(a_layer_becomes_four_matmuls, clear),
        cmocka_unit_test_teardown(random_graphs_keep_their_bytes, clear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
