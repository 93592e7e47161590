#include "base/processor.h"

#if defined(__x86_64__)

#include <cpuid.h>
#include <stdatomic.h>

// clang's builtin does not know it. The answer is kept, since asking is slow in a virtual machine.
static bool has_avx_vnni(void) {
    static atomic_int answer = -1;
    unsigned a, b, c, d;
    if (answer < 0)
        answer = __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & bit_AVXVNNI);
    return answer;
}

unsigned processor_features(void) {
    unsigned features = 0;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        features |= FEATURE_AVX2 | (has_avx_vnni() ? FEATURE_AVX_VNNI : 0);
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni"))
        features |= FEATURE_AVX512;
    if (__builtin_cpu_supports("avx512bf16"))
        features |= FEATURE_BF16 | (__builtin_cpu_is("amd") ? FEATURE_FAST_BF16 : 0);
    return features;
}

uint64_t float_mode_enter(void) {
    enum { NO_TRAPS = 0x1f80, FLUSH_RESULTS = 0x8000, FLUSH_INPUTS = 0x40 };
    uint64_t mode = __builtin_ia32_stmxcsr();
    float_mode_restore(NO_TRAPS | FLUSH_RESULTS | FLUSH_INPUTS);
    return mode;
}

void float_mode_restore(uint64_t mode) {
    __builtin_ia32_ldmxcsr((unsigned)mode);
}

void processor_relax(void) {
    __builtin_ia32_pause();
}

#elif defined(__aarch64__)

#if defined(__APPLE__)

#include <sys/sysctl.h>

static bool has(const char *feature) {
    int answer = 0;
    return sysctlbyname(feature, &answer, &(size_t){sizeof answer}, NULL, 0) == 0 && answer;
}

unsigned processor_features(void) {
    return (has("hw.optional.arm.FEAT_DotProd") ? FEATURE_NEON_DOT : 0) |
           (has("hw.optional.arm.FEAT_I8MM") ? FEATURE_I8MM : 0);
}

#else

#include <sys/auxv.h>

unsigned processor_features(void) {
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? FEATURE_NEON_DOT : 0) |
           (getauxval(AT_HWCAP2) & HWCAP2_I8MM ? FEATURE_I8MM : 0);
}

#endif

uint64_t float_mode_enter(void) {
    enum { FLUSH_TO_ZERO = 1 << 24 };
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    float_mode_restore(FLUSH_TO_ZERO);
    return mode;
}

void float_mode_restore(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

void processor_relax(void) {
    __asm__ volatile("isb");
}

#else

#include <fenv.h>

unsigned processor_features(void) {
    return 0;
}

uint64_t float_mode_enter(void) {
    uint64_t mode = fegetround();
    fesetround(FE_TONEAREST);
    return mode;
}

void float_mode_restore(uint64_t mode) {
    fesetround((int)mode);
}

void processor_relax(void) {}

#endif
