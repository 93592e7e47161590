// From a convolution's sums to its result.
#include "backend/cpu/kernels/convolution.h"
#include "backend/cpu/kernels/functions.h"

INLINE Floats sum_at(const PixelSums *sums, const float *address) {
    return sums->integers ? __builtin_convertvector((Ints)load(address), Floats) : load(address);
}

// Whole vectors, with no activation but the bounds.
INLINE void finish_plainly(Type type, const Plan *plan, const PixelSums sums, int end) {
    const Ending ending = ending_at(plan, type, sums.pixel, sums.channel);
    const bool integers = !type_is_float(plan->type);
    for (int channel = 0; channel < end; channel += LANES) {
        const EndingStrip strip = ending_strip(type, &ending, channel, LANES);
        for (int p = 0; p < sums.pixel_count; p++)
            end_vector(type, &ending, strip, sum_at(&sums, sums.data + p * sums.step + channel), integers,
                       p * ending.token_bytes + (size_t)channel * type_bytes(type));
    }
}

static void finish_strip(const Plan *plan, const PixelSums *sums, int channel) {
    const Type type = plan->result_type;
    const int count = sums->channel_count - channel;
    const Ending ending = ending_at(plan, type, sums->pixel, sums->channel + channel);
    const EndingStrip strip = ending_strip(type, &ending, 0, count);
    // An s32 has more bits than a float.
    const bool copies = type == INLAY_S32 && sums->integers && convolution_is_bare(plan->call->node);
    for (int p = 0; p < sums->pixel_count; p++) {
        const float *sum = sums->data + p * sums->step + channel;
        const size_t at = p * ending.token_bytes;
        Floats value = ending_value(type, &ending, strip, sum_at(sums, sum), !type_is_float(plan->type), at, count);
        value = at_most(at_least(activate(plan->activation, value), strip.lowest), strip.highest);
        store_some_elements(copies ? INLAY_F32 : type, ending.result + at, copies ? load(sum) : value, count);
    }
}

void ISA(finish_pixels)(const Plan *plan, const PixelSums *sums) {
    const Type type = plan->result_type;
    const int whole = plan->activation || type == INLAY_S32 ? 0 : sums->channel_count / LANES * LANES;
    if (type == INLAY_F32)
        finish_plainly(INLAY_F32, plan, *sums, whole);
    else if (type == INLAY_BF16)
        finish_plainly(INLAY_BF16, plan, *sums, whole);
    else if (type == INLAY_U8)
        finish_plainly(INLAY_U8, plan, *sums, whole);
    else
        finish_plainly(INLAY_S8, plan, *sums, whole);
    for (int channel = whole; channel < sums->channel_count; channel += LANES)
        finish_strip(plan, sums, channel);
}
