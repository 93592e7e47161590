// The exponential and the activations, a vector at a time, and the norm.
#pragma once

#include <math.h>

#include "backend/cpu/kernels/vector.h"
#include "graph/graph.h"

// Within 2 units in the last place; exactly 0 below −87.7, and infinite above 88.4.
INLINE Floats exponential(Floats x) {
    x = at_most(at_least(x, splat(-88)), splat(89));
    // x = n ln 2 + r, with the exponent's bias already in n's bits.
    Floats rounded = multiply_add(x, splat((float)M_LOG2E), splat(ROUNDER + 127)), n = rounded - (ROUNDER + 127);
    Floats r = multiply_add(n, splat(-0x1.7f7d1cp-20f), multiply_add(n, splat(-0x1.62e4p-1f), x));
    // A minimax fit of the relative error.
    static const float terms[] = {0.0082902294f, 0.0418983901f, 0.166676401f, 0.499991461f, 0.999999705f, 1};
    Floats sum = splat(terms[0]);
    unrolled_for (size_t i = 1; i < COUNT_OF(terms); i++)
        sum = multiply_add(sum, r, splat(terms[i]));
    return sum * (Floats)((Words)rounded << 23);
}

// x × sigmoid(gate)
INLINE Floats gated_by(Floats x, Floats gate) {
    return x / (1 + exponential(-gate));
}

INLINE Floats sigmoid(Floats x) {
    return gated_by(splat(1), x);
}

INLINE Floats absolute(Floats x) {
    return (Floats)((Words)x & 0x7fffffff);
}

// max(x, 0) + ln(1 + u), with u = exp(−|x|). The logarithm is 2 atanh(u / (2 + u)), whose series is soon done.
INLINE Floats softplus(Floats x) {
    Floats u = exponential(-absolute(x)), ratio = u / (2 + u), sum = splat(2.0f / 13);
    unrolled_for (int power = 11; power >= 1; power -= 2)
        sum = multiply_add(sum, ratio * ratio, splat(2.0f / (float)power));
    return multiply_add(sum, ratio, at_least(x, splat(0)));
}

// Within 2e-7, not relatively: near zero it loses digits.
INLINE Floats hyperbolic_tangent(Floats x) {
    return 1 - 2 / (1 + exponential(x + x));
}

// The normal distribution's tail comes from formula 7.1.26 of Abramowitz and Stegun, within 1e-7.
INLINE Floats gelu(Floats x) {
    static const float terms[] = {1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
    Floats z = absolute(x) * (float)M_SQRT1_2;
    Floats t = 1 / multiply_add(z, splat(0.3275911f), splat(1)), sum = splat(terms[0] / 2);
    unrolled_for (size_t i = 1; i < COUNT_OF(terms); i++)
        sum = multiply_add(sum, t, splat(terms[i] / 2));
    Floats tail = sum * t * exponential(-z * z);
    return x * choose(x < 0, tail, 1 - tail);
}

INLINE Floats activate(Activation activation, Floats x) {
    switch (activation) {
    case ACTIVATION_SILU:
        return gated_by(x, x);
    case ACTIVATION_GELU:
        return gelu(x);
    case ACTIVATION_GELU_TANH: // (1 + tanh u) / 2 is sigmoid(2u), and u = √(2/π) (x + 0.044715 x³).
        return gated_by(x, x * multiply_add(x * x, splat(0.0713548163f), splat(1.5957691216f)));
    case ACTIVATION_RELU:
        return at_least(x, splat(0));
    case ACTIVATION_RELU_SQUARED:
        return at_least(x, splat(0)) * at_least(x, splat(0));
    case ACTIVATION_SIGMOID:
        return sigmoid(x);
    case ACTIVATION_TANH:
        return hyperbolic_tangent(x);
    case ACTIVATION_SOFTPLUS:
        return softplus(x);
    case ACTIVATION_EXP:
        return exponential(x);
    case ACTIVATION_NONE:
        break;
    }
    return x;
}

// The mean of (x − centre), or of its square. Two sums hide the addition's latency.
INLINE float mean_of(const float *x, int count, float centre, bool squared) {
    Floats sum = splat(0), other = splat(0);
    for (int i = 0; i < count; i += LANES) {
        Floats value = keep_some(load(x + i) - centre, count - i), next = other;
        other = squared ? multiply_add(value, value, sum) : value + sum;
        sum = next;
    }
    return sum_lanes(sum + other)[0] / (float)count;
}

// One span. The gain and the bias may be NULL.
INLINE void normalise(Norm norm, const float *x, const float *gain, const float *bias, float *out) {
    float mean = norm.centred ? mean_of(x, norm.span, 0, false) : 0;
    float variance = mean_of(x, norm.span, mean, true);
    // An overflow must not pass for a row of zeros.
    float factor = isinf(variance) ? NAN : 1 / sqrtf(variance + norm.epsilon);
    for (int i = 0; i < norm.span; i += LANES) {
        Floats value = (load(x + i) - mean) * factor;
        value = gain ? value * load(gain + i) : value;
        store_some(out + i, bias ? value + load(bias + i) : value, norm.span - i);
    }
}
