#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "backend/cpu/kernels.h"
#include "base/processor.h"

extern const InstructionSet avx512bf16_set, avx512_set, avxvnni_set, avx2_set, i8mm_set, neon_set, portable_set;

#define CAP_VARIABLE "INLAY_MAX_INSTRUCTION_SET"

#ifdef VNNI_AS_EVEX
enum { VNNI_NEEDS = FEATURE_AVX512 };
#else
enum { VNNI_NEEDS = FEATURE_AVX_VNNI };
#endif

// Fastest first. BF16's instructions can be asked for where they are not the fastest.
static const struct {
    const InstructionSet *set;
    unsigned needs, excludes;
} choices[] = {
#if defined(ONLY_PORTABLE)
#elif defined(__x86_64__)
#ifndef ONLY_AVX2
    {&avx512bf16_set, FEATURE_AVX512 | FEATURE_FAST_BF16, 0},
    {&avx512_set, FEATURE_AVX512, 0},
    {&avx512bf16_set, FEATURE_AVX512 | FEATURE_BF16, FEATURE_FAST_BF16},
    {&avxvnni_set, VNNI_NEEDS, 0},
#endif
    {&avx2_set, FEATURE_AVX2, 0},
#elif defined(__aarch64__)
    {&i8mm_set, FEATURE_NEON_DOT | FEATURE_I8MM, 0},
    {&neon_set, FEATURE_NEON_DOT, 0},
#endif
    {&portable_set, 0, 0},
};

static const char *short_name(size_t choice) {
    return choices[choice].set->name + strlen("cpu:");
}

// The first choice with this name, or their count if there is none.
static size_t rank_of(const char *name) {
    size_t i = 0;
    while (i < COUNT_OF(choices) && strcmp(short_name(i), name) != 0)
        i++;
    return i;
}

static size_t first_allowed(void) {
    const char *cap = getenv(CAP_VARIABLE);
    return cap && *cap ? rank_of(cap) : 0;
}

// The choice at this place among those that may run, or their count past the last.
static size_t supported(int index) {
    const unsigned features = processor_features();
    const size_t first = first_allowed();
    for (size_t i = first; i < COUNT_OF(choices); i++)
        if ((features & (choices[i].needs | choices[i].excludes)) == choices[i].needs &&
            rank_of(short_name(i)) >= first && index-- == 0)
            return i;
    return COUNT_OF(choices);
}

const char *cpu_name(int index) {
    const size_t choice = supported(index);
    return choice < COUNT_OF(choices) ? choices[choice].set->name : NULL;
}

static void refuse(const char *name, Error *error) {
    Buffer names = {0};
    if (first_allowed() == COUNT_OF(choices)) {
        for (size_t i = 0; i < COUNT_OF(choices); i++)
            if (rank_of(short_name(i)) == i)
                buffer_print(&names, "%s%s", i ? ", " : "", short_name(i));
        error_set(error, CAP_VARIABLE " is '%s', which is none of %s", getenv(CAP_VARIABLE), buffer_text(&names).data);
    } else {
        for (int i = 0; cpu_name(i); i++)
            buffer_print(&names, "%s%s", i ? ", " : "", cpu_name(i));
        error_set(error, "this processor cannot run '%s'%s: it has %s", name,
                  first_allowed() ? " under " CAP_VARIABLE : "", buffer_text(&names).data);
    }
    buffer_free(&names);
}

const InstructionSet *instruction_set_find(const char *name, Error *error) {
    size_t choice;
    for (int i = 0; (choice = supported(i)) < COUNT_OF(choices); i++)
        if (!name || strcmp(name, choices[choice].set->name) == 0)
            return choices[choice].set;
    refuse(name, error);
    return NULL;
}
