// Applies any Ending, while the sums are in the first cache.
#include "backend/cpu/kernels/tensors/ending.h"
#include "backend/cpu/kernels/functions.h"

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

// An s32 has more bits than a float.
static bool keeps_integers(const Ending *ending) {
    return ending->integers && ending->type == INLAY_S32 && !ending->scales && !ending->token_scales &&
           (!ending->bias || ending->bias_type == INLAY_S32) && !ending->addends && !ending->activation &&
           ending->lowest == -INFINITY && ending->highest == INFINITY;
}

// One vector of rows, for each token. `usual` leaves out activations and accumulating.
INLINE void end_strip(Type type, bool usual, const Ending *ending, const Sums *sums, int row, int count) {
    const Channels channels = load_channels(ending, row, count);
    const size_t start = (size_t)row * type_bytes(type) * (!usual && ending->accumulates ? ending->row_step : 1);
    const bool exact = !usual && keeps_integers(ending);
    const float *data = sums->data + (row - sums->row);
    for (int64_t t = 0, token = sums->token; t < sums->token_count; t++, token++, data += sums->step) {
        const size_t at = start + (sums->places ? sums->places[t] : token * ending->token_bytes);
        const Words sum = load_words(data) + channels.offset;
        __builtin_prefetch(beyond(ending->result, (intptr_t)(at + sums->token_count * ending->token_bytes)), 1, 3);
        Floats value = (ending->integers ? to_floats(sum) : (Floats)sum) * channels.scale;
        if (ending->token_scales)
            value *= ending->token_scales[token * ending->token_scale_step];
        value += channels.bias;
        if (ending->addends)
            value += load_as_floats(type, ending->addends + at, count);
        if (!usual && ending->activation)
            value = activated(ending->activation, value);
        value = at_most(at_least(value, channels.lowest), channels.highest);
        if (!usual && ending->accumulates)
            add_atomically((float *)(void *)(ending->result + at), ending->row_step, value, count);
        else if (exact)
            store_bytes(ending->result + at, sum, count * (int64_t)sizeof(int32_t));
        else
            store_floats_as(type, ending->result + at, value, count);
    }
}

// Returns the first row that is left.
INLINE int end_whole_strips(Type type, const Ending ending, const Sums sums) {
    int row = sums.row;
    for (; row + LANES <= sums.row + sums.row_count; row += LANES)
        end_strip(type, true, &ending, &sums, row, LANES);
    return row;
}

void ISA(end_sums)(const Ending *ending, const Sums *sums) {
    const Type usual = ending->accumulates || ending->activation ? INLAY_NO_TYPE : ending->type;
    int row = usual == INLAY_F32    ? end_whole_strips(INLAY_F32, *ending, *sums)
              : usual == INLAY_BF16 ? end_whole_strips(INLAY_BF16, *ending, *sums)
              : usual == INLAY_U8   ? end_whole_strips(INLAY_U8, *ending, *sums)
              : usual == INLAY_S8   ? end_whole_strips(INLAY_S8, *ending, *sums)
                                    : sums->row;
    for (const int end = sums->row + sums->row_count; row < end; row += LANES)
        end_strip(ending->type, false, ending, sums, row, end - row);
}
