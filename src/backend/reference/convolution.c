#include "backend/reference/convolution.h"

#include <math.h>

#include "graph/ops.h"
#include "graph/scalar.h"

// Where a tap of a result meets the source, each counted within one channel of one image. Negative in the padding.
static int64_t source_of(const Geometry *geometry, int64_t result, int64_t tap) {
    int64_t offset = 0, step = 1;
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        const WindowAxis *axis = &geometry->axes[i];
        int64_t at = result % axis->result * axis->stride + tap % axis->taps * axis->dilation - axis->before;
        if (at < 0 || at >= axis->source)
            return -1;
        offset += at * step;
        step *= axis->source;
        result /= axis->result;
        tap /= axis->taps;
    }
    return offset;
}

static int64_t source_area(const Geometry *geometry) {
    return geometry->axes[0].source * geometry->axes[1].source * geometry->axes[2].source;
}

static int64_t result_area(const Geometry *geometry) {
    return geometry->axes[0].result * geometry->axes[1].result * geometry->axes[2].result;
}

// Every product that the result's element `y` takes part in. The direction says which of its three members is summed.
static void add_products(const Operands *operands, const Geometry *geometry, int64_t y) {
    const double *first = operands->in[0], *second = operands->in[1];
    inlay_direction direction = operands->node->convolution.direction;
    int64_t plane = y / result_area(geometry), channel = plane % ((int64_t)geometry->groups * geometry->outputs);
    for (int tap = 0; tap < geometry->taps; tap++) {
        int64_t at = source_of(geometry, y % result_area(geometry), tap);
        for (int input = 0; at >= 0 && input < geometry->inputs; input++) {
            int64_t x = (plane / geometry->outputs * geometry->inputs + input) * source_area(geometry) + at;
            int64_t w = (channel * geometry->inputs + input) * geometry->taps + tap;
            if (direction == INLAY_FORWARD)
                operands->out[y] += first[x] * second[w];
            else if (direction == INLAY_BACKWARD_DATA)
                operands->out[x] += first[y] * second[w];
            else
                operands->out[w] += first[x] * second[y];
        }
    }
}

// Each step rounds to f32, which decides the last bit of an integer result.
static double finish(const Operands *operands, int64_t y, int64_t channel) {
    const Convolution *convolution = &operands->node->convolution;
    const double *const *in = operands->in;
    float value = (float)operands->out[y];
    value *= in[CONVOLUTION_SCALES] ? (float)in[CONVOLUTION_SCALES][channel] : 1;
    value += in[CONVOLUTION_BIAS] ? (float)in[CONVOLUTION_BIAS][channel] : 0;
    value += in[CONVOLUTION_SUM] ? (float)in[CONVOLUTION_SUM][y] : 0;
    value = scalar_activate(convolution->activation, value);
    return convolution->ceiling != 0 && value > convolution->ceiling ? convolution->ceiling : value;
}

bool reference_convolution(const Operands *operands) {
    Geometry geometry = window_geometry(operands->graph, operands->node);
    int64_t channels = (int64_t)geometry.groups * geometry.outputs, area = result_area(&geometry);
    for (int64_t y = 0; y < geometry.images * channels * area; y++) {
        add_products(operands, &geometry, y);
        if (!convolution_is_bare(operands->node))
            operands->out[y] = finish(operands, y, y / area % channels);
    }
    return true;
}

bool reference_window_pool(const Operands *operands) {
    Geometry geometry = window_geometry(operands->graph, operands->node);
    inlay_pooling_kind kind = operands->node->window_pool.kind;
    int64_t area = result_area(&geometry);
    for (int64_t y = 0; y < descriptor_count(&operands->node->tensor); y++) {
        double largest = -INFINITY, sum = 0;
        int count = 0;
        for (int tap = 0; tap < geometry.taps; tap++) {
            int64_t at = source_of(&geometry, y % area, tap);
            count += at >= 0 || kind == INLAY_POOL_AVERAGE_WITH_PADDING;
            if (at < 0)
                continue;
            double value = operands->in[0][y / area * source_area(&geometry) + at];
            largest = value > largest || isnan(value) ? value : largest;
            sum += value;
        }
        operands->out[y] = kind == INLAY_POOL_MAXIMUM ? largest : sum / (double)larger(count, 1);
    }
    return true;
}
