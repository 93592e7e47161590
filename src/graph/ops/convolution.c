#include <inttypes.h>

#include "graph/ops/rules.h"

// On channels, and on a sum's length, so that kernels count them in ints.
enum { MAX_CHANNELS = 1 << 24, MAX_TERMS = 1 << 28 };

typedef struct {
    const Descriptor *x, *weights, *result;
    bool pools; // It then has no weights, and x stands in.
} Roles;

static Roles roles_of(const Graph *graph, const Node *node) {
    const Descriptor *first = input_tensor(graph, node, 0);
    if (node->op == OP_WINDOW_POOL)
        return (Roles){first, first, &node->tensor, true};
    const Descriptor *second = input_tensor(graph, node, 1);
    inlay_direction direction = node->convolution.direction;
    return direction == INLAY_FORWARD         ? (Roles){first, second, &node->tensor, false}
           : direction == INLAY_BACKWARD_DATA ? (Roles){&node->tensor, second, first, false}
                                              : (Roles){first, &node->tensor, second, false};
}

// `axis` counts x's spatial axes.
static WindowAxis window_axis(const Node *node, Roles roles, int axis) {
    const inlay_window *window = !roles.pools ? &node->convolution.window : &node->window_pool.window;
    int64_t taps = !roles.pools ? roles.weights->sizes[roles.weights->rank - roles.x->rank + 2 + axis]
                                : node->window_pool.sizes[axis];
    return (WindowAxis){roles.x->sizes[2 + axis],         roles.result->sizes[2 + axis],      taps,
                        larger(window->strides[axis], 1), larger(window->dilations[axis], 1), window->before[axis]};
}

Geometry window_geometry(const Graph *graph, const Node *node) {
    Roles roles = roles_of(graph, node);
    Geometry geometry = {roles.x->sizes[0], (int)roles.x->sizes[1], 1, 1, .taps = 1};
    if (!roles.pools) {
        int grouped = roles.weights->rank - roles.x->rank;
        geometry.groups = grouped ? (int)roles.weights->sizes[0] : 1;
        geometry.outputs = (int)roles.weights->sizes[grouped];
        geometry.inputs = (int)roles.weights->sizes[grouped + 1];
    }
    for (int i = 0, axis = roles.x->rank - 2 - WINDOW_AXES; i < WINDOW_AXES; i++, axis++) {
        geometry.axes[i] = axis < 0 ? (WindowAxis){1, 1, 1, 1, 1, 0} : window_axis(node, roles, axis);
        geometry.taps *= (int)geometry.axes[i].taps;
    }
    return geometry;
}

bool convolution_suits_winograd(const Graph *graph, const Node *node) {
    Geometry geometry = window_geometry(graph, node);
    bool suits = input_tensor(graph, node, 0)->rank == 4 && input_tensor(graph, node, 0)->type == INLAY_F32 &&
                 node->convolution.direction != INLAY_BACKWARD_WEIGHTS;
    for (const WindowAxis *axis = geometry.axes + 1; axis < geometry.axes + WINDOW_AXES; axis++)
        suits &= axis->taps == 3 && axis->stride == 1 && axis->dilation == 1;
    return suits;
}

static bool check_source(const Descriptor *x, Error *error) {
    if (x->rank < 3 || x->rank > 2 + WINDOW_AXES)
        return fail(error, "x is %s, expected images, channels and one to three more axes", descriptor_text(x).text);
    return x->sizes[1] <= MAX_CHANNELS || fail(error, "x has more than %d channels", MAX_CHANNELS);
}

// Gives the result's spatial sizes. `terms` is the length of a sum over one tap.
static bool slide(const Node *node, Roles roles, const inlay_window *window, int64_t terms, int64_t *sizes,
                  Error *error) {
    for (int i = 0; i < roles.x->rank - 2; i++) {
        if (window->strides[i] < 0 || window->dilations[i] < 0 || window->before[i] < 0 || window->after[i] < 0)
            return fail(error, "the window has a negative stride, dilation or padding on axis %d", 2 + i);
        WindowAxis axis = window_axis(node, roles, i);
        if (axis.taps < 1)
            return fail(error, "the window has no taps on axis %d", 2 + i);
        if (axis.taps > MAX_TERMS || (terms *= axis.taps) > MAX_TERMS)
            return fail(error, "the window is too large: a sum has at most %d terms", MAX_TERMS);
        int64_t extent = (axis.taps - 1) * axis.dilation + 1, room = axis.source + axis.before + window->after[i];
        if (extent > room && axis.source)
            return fail(error, "the window spans %" PRId64 " on axis %d, where x has %" PRId64 " with its padding",
                        extent, 2 + i, room);
        if (roles.pools && larger(axis.before, window->after[i]) >= extent)
            return fail(error, "the padding on axis %d must be narrower than the window", 2 + i);
        sizes[2 + i] = extent > room ? 0 : (room - extent) / axis.stride + 1;
    }
    return true;
}

// Gives the forward result's sizes.
static bool convolve_sizes(const Node *node, Roles roles, int64_t *sizes, Error *error) {
    const Descriptor *x = roles.x, *weights = roles.weights;
    if (!check_source(x, error))
        return false;
    int grouped = weights->rank - x->rank;
    if (grouped != 0 && grouped != 1)
        return fail(error, "the weights are %s, expected %d axes, or %d with groups", descriptor_text(weights).text,
                    x->rank, x->rank + 1);
    int64_t groups = grouped ? weights->sizes[0] : 1, outputs = weights->sizes[grouped];
    int64_t inputs = weights->sizes[grouped + 1];
    if (larger(groups, larger(inputs, outputs)) > MAX_CHANNELS || groups * outputs > MAX_CHANNELS)
        return fail(error, "the weights have more than %d channels", MAX_CHANNELS);
    if (groups * inputs != x->sizes[1])
        return fail(error, "the weights are %s, which take %" PRId64 " channels, but x has %" PRId64,
                    descriptor_text(weights).text, groups * inputs, x->sizes[1]);
    sizes[0] = x->sizes[0];
    sizes[1] = groups * outputs;
    return slide(node, roles, &node->convolution.window, larger(larger(inputs, outputs), 1), sizes, error);
}

static bool is_wide_float(Type type) {
    return type == INLAY_F32 || type == INLAY_BF16;
}

static bool is_byte(Type type) {
    return type == INLAY_S8 || type == INLAY_U8;
}

static bool forward_shape(const Graph *graph, Node *node, Roles roles, const int64_t *sizes, Error *error) {
    const Convolution *convolution = &node->convolution;
    Type source = roles.x->type, weights = roles.weights->type;
    if (is_byte(source) ? weights != INLAY_S8 : !is_wide_float(source) || weights != source)
        return fail(error, "x is %s and the weights are %s, expected both f32, both bf16, or u8 or s8 with s8",
                    type_name(source), type_name(weights));
    Type usual = !is_byte(source) ? source : node->inputs[CONVOLUTION_SCALES] ? INLAY_F32 : INLAY_S32;
    Type type = convolution->type ? convolution->type : usual;
    if (!is_wide_float(type) && !is_byte(type) && type != INLAY_S32)
        return fail(error, "the result's type must be f32, bf16, s32, s8 or u8");
    if ((unsigned)convolution->activation > ACTIVATION_EXP)
        return fail(error, "the activation %d is unknown", convolution->activation);
    if (!(convolution->ceiling >= 0))
        return fail(error, "the ceiling must be positive, or 0 for none");
    int rank = roles.x->rank;
    return expect_tensor(graph, node, CONVOLUTION_BIAS, "the bias", INLAY_F32, 1, sizes + 1, error) &&
           expect_tensor(graph, node, CONVOLUTION_SCALES, "the scales' vector", INLAY_F32, 1, sizes + 1, error) &&
           expect_tensor(graph, node, CONVOLUTION_SUM, "the sum", type, rank, sizes, error) &&
           descriptor_any(&node->tensor, type, rank, sizes, error);
}

static bool gradient_shape(const Graph *graph, const Node *node, int rank, const int64_t *sizes, Error *error) {
    Type first = input_tensor(graph, node, 0)->type, second = input_tensor(graph, node, 1)->type;
    if (!is_wide_float(first) || second != first || !is_wide_float(node->tensor.type))
        return fail(error, "a gradient takes two f32 or two bf16 tensors and gives either, not %s from %s and %s",
                    type_name(node->tensor.type), type_name(first), type_name(second));
    int index = node->convolution.direction == INLAY_BACKWARD_WEIGHTS;
    return expect_tensor(graph, node, index, "the gradient", INLAY_NO_TYPE, rank, sizes, error);
}

bool convolution_shape(const Graph *graph, Node *node, Error *error) {
    Roles roles = roles_of(graph, node);
    int64_t sizes[MAX_RANK];
    if (!convolve_sizes(node, roles, sizes, error))
        return false;
    if (node->convolution.direction == INLAY_FORWARD ? !forward_shape(graph, node, roles, sizes, error)
                                                     : !gradient_shape(graph, node, roles.x->rank, sizes, error))
        return false;
    inlay_convolution_algorithm algorithm = node->convolution.algorithm;
    if ((unsigned)algorithm > INLAY_CONVOLVE_WINOGRAD_4)
        return fail(error, "the algorithm %d is unknown", algorithm);
    return algorithm < INLAY_CONVOLVE_WINOGRAD_2 || convolution_suits_winograd(graph, node) ||
           fail(error, "the algorithm is Winograd's, which needs f32 and 3 x 3 taps without stride or dilation");
}

bool window_pool_shape(const Graph *graph, Node *node, Error *error) {
    Roles roles = roles_of(graph, node);
    const Descriptor *x = roles.x;
    if ((unsigned)node->window_pool.kind > INLAY_POOL_AVERAGE_WITH_PADDING)
        return fail(error, "the kind %d is unknown", node->window_pool.kind);
    if (!is_wide_float(x->type) && !is_byte(x->type))
        return fail(error, "x is %s, expected f32, bf16, s8 or u8", type_name(x->type));
    int64_t sizes[MAX_RANK] = {x->sizes[0], x->sizes[1]};
    return check_source(x, error) && slide(node, roles, &node->window_pool.window, 1, sizes, error) &&
           descriptor_any(&node->tensor, x->type, x->rank, sizes, error);
}
