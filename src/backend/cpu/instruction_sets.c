#include "backend/cpu/cpu.h"
#include "backend/cpu/kernels.h"
#include "base/processor.h"

extern const InstructionSet avx512bf16_set, avx512_set, avx2_set, neon_set, portable_set;

// Fastest first. BF16's instructions can be asked for where they are not the fastest.
static const struct {
    const InstructionSet *set;
    unsigned needs, excludes;
} choices[] = {
#if defined(__x86_64__)
#ifndef WITHOUT_AVX512
    {&avx512bf16_set, FEATURE_AVX512 | FEATURE_FAST_BF16, 0},
    {&avx512_set, FEATURE_AVX512, 0},
    {&avx512bf16_set, FEATURE_AVX512 | FEATURE_BF16, FEATURE_FAST_BF16},
#endif
    {&avx2_set, FEATURE_AVX2, 0},
#elif defined(__aarch64__)
    {&neon_set, FEATURE_NEON_DOT, 0},
#endif
    {&portable_set, 0, 0},
};

static const InstructionSet *supported(int index) {
    unsigned features = processor_features();
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if ((features & (choices[i].needs | choices[i].excludes)) == choices[i].needs && index-- == 0)
            return choices[i].set;
    return NULL;
}

const char *cpu_name(int index) {
    return supported(index) ? supported(index)->name : NULL;
}

const InstructionSet *instruction_set_find(const char *name, Error *error) {
    Buffer names = {0};
    for (int i = 0; supported(i); i++) {
        if (!name || strcmp(name, cpu_name(i)) == 0) {
            buffer_free(&names);
            return supported(i);
        }
        buffer_print(&names, "%s%s", i ? ", " : "", cpu_name(i));
    }
    error_set(error, "this processor cannot run '%s': it has %s", name, buffer_text(&names).data);
    buffer_free(&names);
    return NULL;
}
