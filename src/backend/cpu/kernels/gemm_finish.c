// Turns a tensor matmul's sums into its result, while they are in the first cache.
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/gemm.h"
#include "backend/cpu/kernels/typed.h"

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

Results ISA(gemm_results)(const Product *product, Channels *channels) {
    const Destination *to = product->context;
    const int rows = (int)smaller(product->row_count, product->matrix->rows - product->first_row);
    for (int row = 0; row < rows; row += LANES)
        channels[row / LANES] = load_channels(to, row, rows - row);
    return (Results){(void *)to->result, to->plan->c.row, channels, rows};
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

// What a loop is compiled for. `usual` leaves out activations and accumulating.
typedef struct {
    Type type;
    bool usual, integers;
} Variant;

// One vector of rows, for each of the region's tokens.
INLINE void finish_strip(Variant variant, const Destination *to, const Product *product, Region region, int count) {
    const Plan *plan = to->plan;
    const Activation activation = variant.usual ? ACTIVATION_NONE : to->gemm->activation;
    const bool exact =
        variant.type == INLAY_S32 && !to->scales && !to->token_scales && !activation && !type_is_float(plan->bias_type);
    const int64_t size = type_bytes(variant.type), step = plan->c.row * size, ahead = region.token_count * step;
    const int64_t sums_step = product->row_count, scale_step = plan->token_scales.row;
    const Channels channels = load_channels(to, region.row, count);
    const float *sums = product->sums + region.token * sums_step + region.row;
    const float *token_scale = to->token_scales ? to->token_scales + region.token * scale_step : &(const float){1};
    uint8_t *out = to->result + region.token * step + region.row * (variant.usual ? 1 : plan->c.column) * size;
    for (int64_t t = 0; t < region.token_count; t++) {
        __builtin_prefetch(beyond(out, t * step + ahead), 1, 3);
        const Words sum = load_words(sums + t * sums_step) + channels.offset;
        Floats value = variant.integers ? __builtin_convertvector((Ints)sum, Floats) : (Floats)sum;
        value = value * channels.scale * token_scale[t * scale_step] + channels.bias;
        value = activation ? activated(activation, value) : value;
        if (!variant.usual && to->accumulates)
            add_atomically((float *)(void *)(out + t * step), plan->c.column, value, count);
        else if (exact)
            store_bytes(out + t * step, sum, count * size);
        else
            store_floats_as(variant.type, out + t * step, value, count);
    }
}

INLINE void finish_as(Variant variant, const Product *product, Region region) {
    const Destination to = *(const Destination *)product->context;
    const int end = (int)smaller(region.row + region.row_count, product->matrix->rows - product->first_row);
    for (; variant.usual && region.row + LANES <= end; region.row += LANES)
        finish_strip(variant, &to, product, region, LANES);
    for (; region.row < end; region.row += LANES)
        finish_strip(variant, &to, product, region, end - region.row);
}

void ISA(finish_gemm)(const Product *product, Region region) {
    const Destination *to = product->context;
    const Type type = to->gemm->type;
    const bool usual = !to->accumulates && !to->gemm->activation, integers = product->matrix->bytes;
    if (usual && type == INLAY_F32 && integers)
        finish_as((Variant){INLAY_F32, true, true}, product, region);
    else if (usual && type == INLAY_F32)
        finish_as((Variant){INLAY_F32, true, false}, product, region);
    else if (usual && type == INLAY_BF16)
        finish_as((Variant){INLAY_BF16, true, integers}, product, region);
    else
        finish_as((Variant){type, false, integers}, product, region);
}
