// Chooses a token's experts, adds up their results, and joins slots.
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/ops.h"

static const float *input(const Call *call, int index, int row) {
    return call->node->inputs[index] ? view_row(call->inputs[index], row) : NULL;
}

// Returns the sum of the scores, which is NaN if any is.
static float score(const float *logits, int count, bool sigmoid, float *scores) {
    Floats largest = splat(-INFINITY), total = splat(0);
    for (int i = 0; i < count; i += LANES)
        largest = at_least(largest, choose(lanes_below(count - i), load(logits + i), largest));
    largest = splat(largest_lane(largest)[0]);
    for (int i = 0; i < count; i += LANES) {
        Floats value = sigmoid ? gated_by(splat(1), load(logits + i)) : exponential(load(logits + i) - largest);
        store(scores + i, value);
        total += keep_some(value, count - i);
    }
    float sum = sum_lanes(total)[0];
    for (int i = 0; !sigmoid && i < count; i += LANES)
        store(scores + i, load(scores + i) / sum);
    return sum;
}

// The places of the `wanted` largest keys, best first, and distinct whatever the keys hold. `best` has a spare entry.
static void find_best(const float *keys, int count, int wanted, int *best) {
    if (wanted < 1 || wanted > count)
        __builtin_unreachable();
    memset(best, 0, wanted * sizeof *best);
    for (int i = 0; i < count; i++) {
        int place = i < wanted ? i : wanted;
        for (; place > 0 && keys[i] > keys[best[place - 1]]; place--)
            best[place] = best[place - 1];
        best[place] = i;
    }
}

static void close_groups(const Route *route, float *keys, int count) {
    const int size = count / route->group_count;
    float worths[MAX_EXPERTS];
    int best[MAX_EXPERTS + 1];
    for (int group = 0; group < route->group_count; group++) {
        const float *own = keys + group * size;
        find_best(own, size, route->leaders, best);
        worths[group] = route->leaders == 2 ? own[best[0]] + own[best[1]] : own[best[0]];
    }
    find_best(worths, route->group_count, route->group_count, best);
    for (int place = route->open_groups; place < route->group_count; place++)
        for (int i = 0; i < size; i++)
            keys[best[place] * size + i] = -INFINITY;
}

static void route(const Call *call, int row, float *out) {
    const Route *route = &call->node->route;
    const int count = graph_input(call->graph, call->node, 0)->width;
    const float *bias = input(call, 1, row), *gains = input(call, 2, row);
    float scores[MAX_EXPERTS], keys[MAX_EXPERTS] = {0}, total = 0;
    int best[MAX_CHOSEN + 1];
    float factor = isnan(score(input(call, 0, row), count, route->sigmoid, scores)) ? NAN : route->factor;
    for (int i = 0; i < count; i += LANES)
        store(keys + i, bias ? load(scores + i) + load(bias + i) : load(scores + i));
    if (route->group_count)
        close_groups(route, keys, count);
    find_best(keys, count, route->chosen, best);
    for (int rank = 0; rank < route->chosen; rank++)
        total += scores[best[rank]];
    for (int rank = 0; rank < route->chosen; rank++) {
        float weight = route->normalised ? scores[best[rank]] / (total + LEAST_TOTAL) : scores[best[rank]];
        out[rank] = (float)best[rank];
        out[route->chosen + rank] = weight * factor * (gains ? gains[best[rank]] : 1);
    }
}

static void mix(const Call *call, int row, float *out) {
    const int width = call->node->width, chosen = graph_input(call->graph, call->node, 1)->width / 2;
    const float *slots = view_row(call->inputs[0], row), *weights = (float *)view_row(call->inputs[1], row) + chosen;
    for (int i = 0; i < width; i += LANES) {
        Floats sum = splat(0);
        for (int rank = 0; rank < chosen; rank++)
            sum = multiply_add(load(slots + rank * width + i), splat(weights[rank]), sum);
        store(out + i, sum);
    }
}

static void join(const Call *call, int row, float *out) {
    for (int slot = 0; slot < call->node->slots; slot++) {
        for (int side = 0; side < 2; side++) {
            int size = graph_input(call->graph, call->node, side)->width / call->node->slots;
            memcpy(out, (float *)view_row(call->inputs[side], row) + slot * size, size * sizeof *out);
            out += size;
        }
    }
}

const Kernel ISA(route) = {.row = route};
const Kernel ISA(mix) = {.row = mix};
const Kernel ISA(join) = {.row = join};
