#include "graph/ops/rules.h"

static bool check_vectors(const LinearAttend *attend, Error *error) {
    const Weight *const *vectors = attend->vectors;
    bool erases = attend->rule == RULE_ERASE;
    if (!vectors[LINEAR_GAIN] || !vectors[LINEAR_BONUS] != (attend->rule == RULE_DELTA) ||
        !vectors[LINEAR_ERASURE] == erases || !vectors[LINEAR_RATE_SHARE] == erases)
        return fail(error, "the vectors are not those of the rule");
    for (int i = 0; i < LINEAR_VECTOR_COUNT; i++) {
        if (!vectors[i])
            continue;
        int width = i > LINEAR_BIAS                             ? attend->key_head_count * attend->key_size
                    : vectors[i]->columns == attend->value_size ? attend->value_size
                                                                : attend->head_count * attend->value_size;
        if (!expect_vector(vectors[i], error) || !expect_width(vectors[i]->name, vectors[i]->columns, width, error))
            return false;
    }
    return true;
}

static bool check_decays_and_rates(const Graph *graph, const Node *node, Error *error) {
    const LinearAttend *attend = &node->linear_attend;
    if (attend->rule != RULE_DELTA && attend->key_head_count != attend->head_count)
        return fail(error, "only the delta rule shares keys among heads");
    if (!node->inputs[LINEAR_RATES] != (attend->rule == RULE_ADD))
        return fail(error, "the rates are not those of the rule");
    int width = attend->rule == RULE_DELTA ? attend->head_count : input_width(graph, node, LINEAR_KEYS);
    return expect_width("the decays", input_width(graph, node, LINEAR_DECAYS), width, error) &&
           (attend->rule == RULE_ADD ||
            expect_width("the rates", input_width(graph, node, LINEAR_RATES), width, error));
}

bool linear_attend_shape(const Graph *graph, Node *node, Error *error) {
    LinearAttend *attend = &node->linear_attend;
    int key_width = node->width;
    node->width = input_width(graph, node, LINEAR_VALUES);
    if (!expect_width("the keys", input_width(graph, node, LINEAR_KEYS), key_width, error) ||
        !expect_width("the gates", input_width(graph, node, LINEAR_GATES), node->width, error) ||
        !expect_parts("the head count", node->width, attend->head_count, error) ||
        !expect_parts("the key head count", key_width, attend->key_head_count, error) ||
        !expect_parts("the key head count", attend->head_count, attend->key_head_count, error))
        return false;
    attend->key_size = key_width / attend->key_head_count;
    attend->value_size = node->width / attend->head_count;
    node->state_size = attend->head_count * linear_head_state(attend);
    return check_decays_and_rates(graph, node, error) && check_vectors(attend, error);
}
