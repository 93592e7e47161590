// Turns a tensor matmul's sums into its result, while they are in the first cache.
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/gemm.h"
#include "backend/cpu/kernels/typed.h"

// What a vector of rows shares among its tokens. The absent parts change nothing.
typedef struct {
    Words offset;
    Floats scale, bias;
} Channels;

INLINE Channels load_channels(const Destination *to, int64_t row, int count) {
    const Type bias_type = to->plan->bias_type;
    Channels channels = {.scale = splat(1), .bias = splat(-0.0f)};
    if (to->compensation)
        channels.offset = load_words(to->compensation + row * sizeof(int32_t));
    if (to->scales)
        channels.scale = load_as_floats(INLAY_F32, to->scales + row, count);
    if (bias_type == INLAY_S32)
        channels.offset += load_bytes(to->bias + row * sizeof(int32_t), count * (int64_t)sizeof(int32_t));
    else if (bias_type)
        channels.bias = load_as_floats(bias_type, to->bias + row * type_bytes(bias_type), count);
    return channels;
}

static void add_atomically(float *address, int64_t step, Floats values, int count) {
    for (int lane = 0; lane < count && lane < LANES; lane++, address += step) {
        float seen, sum;
        __atomic_load(address, &seen, __ATOMIC_RELAXED);
        do
            sum = seen + values[lane];
        while (!__atomic_compare_exchange(address, &seen, &sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    }
}

static Floats activated(Activation activation, Floats x) {
    return activate(activation, x);
}

// `usual` leaves out the rare steps.
INLINE void finish_as(Type type, bool usual, const Product *product, Region region) {
    const Destination to = *(const Destination *)product->context;
    const Plan *plan = to.plan;
    const Activation activation = usual ? ACTIVATION_NONE : to.gemm->activation;
    const bool integers = plan->matrix.bytes;
    const bool exact =
        type == INLAY_S32 && !to.scales && !to.token_scales && !activation && !type_is_float(plan->bias_type);
    const int64_t step = plan->c.row * type_bytes(type), sums_step = product->row_count;
    const int end = (int)smaller(region.row + region.row_count, product->matrix->rows - product->first_row);
    for (int row = region.row; row < end; row += LANES) {
        const Channels channels = load_channels(&to, row, end - row);
        const float *sums = product->sums + region.token * sums_step + row;
        uint8_t *out = to.result + region.token * step + row * (usual ? 1 : plan->c.column) * type_bytes(type);
        for (int t = region.token; t < region.token + region.token_count; t++, sums += sums_step, out += step) {
            __builtin_prefetch(beyond(out, region.token_count * step), 1, 2);
            const Words sum = load_words(sums) + channels.offset;
            Floats value = (integers ? __builtin_convertvector((Ints)sum, Floats) : (Floats)sum) * channels.scale;
            if (to.token_scales)
                value *= to.token_scales[t * plan->token_scales.row];
            value = activation ? activated(activation, value + channels.bias) : value + channels.bias;
            if (!usual && to.accumulates)
                add_atomically((float *)(void *)out, plan->c.column, value, end - row);
            else if (exact)
                store_bytes(out, sum, (end - row) * (int64_t)sizeof(int32_t));
            else
                store_floats_as(type, out, value, end - row);
        }
    }
}

void ISA(finish_gemm)(const Product *product, Region region) {
    const Destination *to = product->context;
    const Type type = to->gemm->type;
    const bool usual = !to->accumulates && !to->gemm->activation;
    if (usual && type == INLAY_F32)
        finish_as(INLAY_F32, true, product, region);
    else if (usual && type == INLAY_BF16)
        finish_as(INLAY_BF16, true, product, region);
    else
        finish_as(type, false, product, region);
}
