// The ops with recurrent state. Only what depends on the state is inside a loop, and padding leaves the state alone.
#include <math.h>

#include "backend/openvino/translate.h"

static Wire state_in(Translation *t, const Node *node, Shape shape) {
    return port_in(t, PORT_STATE, value_of(t, node), ELEMENT_F32, shape);
}

// [tokens, width], with zeros for padding.
static Wire without_padding(Translation *t, Wire x) {
    if (t->sizes.rows[ROWS_TOKENS] == ANY_SIZE)
        return x;
    return LAYER(&t->ir, "Select", is_real_token(t), x, ir_float(&t->ir, 0));
}

static Shape with_rows(int64_t rows, Shape shape) {
    return shape_join(SHAPE(rows), shape);
}

Wire translate_convolve(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    const Convolve *convolve = &node->convolve;
    int past = convolve->taps->columns - 1;
    Wire rows = operand(t, node, 0);
    if (past) {
        rows = ir_concat(ir, state_in(t, node, SHAPE(past, node->width)), rows, 0);
        Wire last = ir_add(ir, ir_count_up(ir, past), port_in(t, PORT_COUNT, NO_VALUE, ELEMENT_I32, SHAPE(1)));
        port_out(t, PORT_STATE, value_of(t, node), SHAPE(past, node->width), ir_gather(ir, rows, last, 0));
    }
    Wire taps = ir_transpose(ir, ir_floats(ir, convolve->taps, SHAPE(node->width, past + 1)), SHAPE(1, 0));
    Wire sum = ir_floats(ir, convolve->bias, SHAPE(1, node->width));
    for (int tap = 0; tap <= past; tap++) {
        Wire met = ir_slice(ir, rows, 0, tap, tap < past ? tap - past : INT32_MAX);
        sum = ir_add(ir, ir_multiply(ir, met, ir_slice(ir, taps, 0, tap, tap + 1)), sum);
    }
    return ir_activate(ir, sum, convolve->activation);
}

// The state is [1, groups, heads of a group, columns of a head, length].
Wire translate_scan(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    const Scan *scan = &node->scan;
    int groups = scan->group_count, heads = scan->head_count / groups, columns = node->width / scan->head_count;
    Shape by_head = SHAPE(groups, heads, 1, 1), by_column = SHAPE(groups, heads, columns, 1);
    Shape by_group = SHAPE(groups, 1, 1, scan->state_length),
          whole = SHAPE(1, groups, heads, columns, scan->state_length);
    Shape of_rates = SHAPE(1, groups, heads, 1, scan->by_column ? scan->state_length : 1);
    Wire x = ir_reshape(ir, operand(t, node, SCAN_X), with_rows(ANY_SIZE, by_column));
    Wire steps = ir_reshape(ir, without_padding(t, operand(t, node, SCAN_STEPS)), with_rows(ANY_SIZE, by_head));
    Wire b = ir_reshape(ir, operand(t, node, SCAN_B), with_rows(ANY_SIZE, by_group));
    Wire c = ir_reshape(ir, operand(t, node, SCAN_C), with_rows(ANY_SIZE, by_group));
    Wire rates = ir_reshape(ir, operand(t, node, SCAN_RATES), of_rates), stepped = ir_multiply(ir, x, steps);

    Loop loop = loop_begin(ir, state_in(t, node, whole), whole, false);
    Wire step = loop_row(&loop, steps, with_rows(1, by_head));
    Wire kept =
        ir_multiply(ir, loop.state, LAYER(ir, "Exp", ir_multiply(ir, step, loop_whole(&loop, rates, of_rates))));
    Wire column = loop_row(&loop, stepped, with_rows(1, by_column));
    Wire state = ir_add(ir, kept, ir_multiply(ir, column, loop_row(&loop, b, with_rows(1, by_group))));
    Wire read = ir_multiply(ir, state, loop_row(&loop, c, with_rows(1, by_group)));
    Wire sums = loop_end(&loop, ir_reduce(ir, "ReduceSum", read, 4), state);

    port_out(t, PORT_STATE, value_of(t, node), whole, sums + 1);
    Wire skipped = ir_multiply(ir, x, ir_reshape(ir, operand(t, node, SCAN_SKIPS), with_rows(1, by_head)));
    Wire result = ir_reshape(ir, ir_add(ir, sums, skipped), SHAPE(ANY_SIZE, node->width));
    return ir_multiply(ir, result, ir_activate(ir, operand(t, node, SCAN_GATE), ACTIVATION_SILU));
}

// Each rule is S = w S + written vᵀ − erased (Sᵀ probe)ᵀ. These are [tokens, heads, 1, key size], but for the values.
typedef struct {
    Wire queries, values, decays, written, probe, erased;
} Update;

// From a column for each key column, to [rows, heads, 1, key size].
static Wire by_key(Ir *ir, const LinearAttend *attend, Wire x) {
    x = ir_reshape(ir, x, SHAPE(ANY_SIZE, attend->key_head_count, 1, attend->key_size));
    int32_t *sources =
        attend->key_head_count < attend->head_count ? ir_allocate(ir, attend->head_count, sizeof *sources) : NULL;
    for (int head = 0; sources && head < attend->head_count; head++)
        sources[head] = linear_key_head(attend, head);
    return sources ? ir_gather(ir, x, ir_constant(ir, ELEMENT_I32, SHAPE(attend->head_count), sources), 1) : x;
}

static Wire key_vector(Ir *ir, const LinearAttend *attend, int index) {
    return by_key(ir, attend, ir_floats(ir, attend->vectors[index], SHAPE(1, attend->vectors[index]->columns)));
}

static Wire control(Ir *ir, const LinearAttend *attend, Wire x) {
    return attend->rule == RULE_DELTA ? ir_reshape(ir, x, SHAPE(ANY_SIZE, attend->head_count, 1, 1))
                                      : by_key(ir, attend, x);
}

static Wire at_unit_length(Ir *ir, Wire x, float epsilon) {
    Wire squares = ir_reduce(ir, "ReduceSum", ir_multiply(ir, x, x), 3);
    return LAYER(ir, "Divide", x, LAYER(ir, "Sqrt", ir_add(ir, squares, ir_float(ir, epsilon))));
}

// With a key of 0 and no decay, padding changes nothing under any rule.
static Update update_of(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    const LinearAttend *attend = &node->linear_attend;
    Wire keys = by_key(ir, attend, without_padding(t, operand(t, node, LINEAR_KEYS)));
    Wire logarithms = ir_scale(ir, without_padding(t, operand(t, node, LINEAR_DECAYS)), attend->decay_scale);
    Update update = {.queries = by_key(ir, attend, operand(t, node, LINEAR_QUERIES)), .written = keys};
    update.values =
        ir_reshape(ir, operand(t, node, LINEAR_VALUES), SHAPE(ANY_SIZE, attend->head_count, 1, attend->value_size));
    update.decays = control(ir, attend, LAYER(ir, "Exp", logarithms));
    if (attend->rule == RULE_ADD)
        return update;
    Wire rates = control(ir, attend, operand(t, node, LINEAR_RATES));
    if (attend->rule == RULE_DELTA) {
        update.queries =
            ir_scale(ir, at_unit_length(ir, update.queries, DELTA_LENGTH_EPSILON), 1 / sqrtf((float)attend->key_size));
        update.probe = at_unit_length(ir, keys, DELTA_LENGTH_EPSILON);
        update.written = ir_multiply(ir, update.probe, rates);
        update.erased = ir_multiply(ir, update.written, update.decays);
        return update;
    }
    Wire one = ir_float(ir, 1);
    Wire share = ir_multiply(ir, LAYER(ir, "Subtract", rates, one), key_vector(ir, attend, LINEAR_RATE_SHARE));
    update.written = ir_multiply(ir, keys, ir_add(ir, share, one));
    update.probe =
        at_unit_length(ir, ir_multiply(ir, keys, key_vector(ir, attend, LINEAR_ERASURE)), ERASE_LENGTH_EPSILON);
    update.erased = ir_multiply(ir, update.probe, rates);
    return update;
}

// The state is [1, heads, key size, value size].
static Wire read_states(Translation *t, const Node *node, Update update) {
    Ir *ir = &t->ir;
    const LinearAttend *attend = &node->linear_attend;
    int heads = attend->head_count, size = attend->key_size;
    Shape whole = SHAPE(1, heads, size, attend->value_size), across = SHAPE(1, heads, 1, size),
          down = SHAPE(1, heads, size, 1);
    Loop loop = loop_begin(ir, state_in(t, node, whole), whole, false);
    int decay_count = attend->rule == RULE_DELTA ? 1 : size;
    Wire decays = loop_row(&loop, update.decays, SHAPE(1, heads, 1, decay_count));
    Wire state = ir_multiply(ir, loop.state, ir_reshape(ir, decays, SHAPE(1, heads, decay_count, 1)));
    Wire written = ir_reshape(ir, loop_row(&loop, update.written, across), down);
    state = ir_add(ir, state,
                   ir_multiply(ir, written, loop_row(&loop, update.values, SHAPE(1, heads, 1, attend->value_size))));
    if (update.probe) {
        Wire old = ir_matmul(ir, loop_row(&loop, update.probe, across), loop.state, false);
        Wire erased = ir_reshape(ir, loop_row(&loop, update.erased, across), down);
        state = LAYER(ir, "Subtract", state, ir_multiply(ir, erased, old));
    }
    Wire query = loop_row(&loop, update.queries, across);
    Wire readings = loop_end(&loop, ir_matmul(ir, query, attend->rule == RULE_ADD ? loop.state : state, false), state);
    port_out(t, PORT_STATE, value_of(t, node), whole, readings + 1);
    return readings;
}

static Wire value_vector(Ir *ir, const LinearAttend *attend, int index) {
    const Weight *vector = attend->vectors[index];
    return vector ? ir_floats(ir, vector, SHAPE(1, vector->columns / attend->value_size, 1, attend->value_size)) : 0;
}

Wire translate_linear_attend(Translation *t, const Node *node) {
    Ir *ir = &t->ir;
    const LinearAttend *attend = &node->linear_attend;
    Update update = update_of(t, node);
    Wire bonus = 0;
    if (attend->rule != RULE_DELTA) {
        Wire terms =
            ir_multiply(ir, ir_multiply(ir, update.queries, update.written), key_vector(ir, attend, LINEAR_BONUS));
        bonus = ir_multiply(ir, ir_reduce(ir, "ReduceSum", terms, 3), update.values);
    }
    Wire x = ir_add(ir, read_states(t, node, update), attend->rule == RULE_ADD ? bonus : 0);
    x = ir_normalise(ir, x, attend->epsilon, attend->centred);
    x = ir_multiply(ir, x, value_vector(ir, attend, LINEAR_GAIN));
    x = ir_add(ir, x, value_vector(ir, attend, LINEAR_BIAS));
    x = ir_reshape(ir, ir_add(ir, x, attend->rule == RULE_ERASE ? bonus : 0), SHAPE(ANY_SIZE, node->width));
    return ir_multiply(ir, x, operand(t, node, LINEAR_GATES));
}
