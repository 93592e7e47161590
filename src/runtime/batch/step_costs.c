// Depth and other programs scale every step alike, and the unit follows them quickly. The curve's shape depends on the
// model and the machine, and is learned slowly.
#include "runtime/batch/step_costs.h"

#include <math.h>

static const double typical[COST_KNOTS] = {1, 1.06, 1.2, 1.8, 2.6, 4.8, 9.2, 18};

// The knot at or below the count, and how far the count lies towards the next.
static int locate(double tokens, double *share) {
    int knot = 0;
    while (knot < COST_KNOTS - 2 && tokens >= 2 << knot)
        knot++;
    *share = tokens / (1 << knot) - 1;
    return knot;
}

// More tokens never cost less, and twice as many cost at most twice as much.
static double knot_cost(const StepCosts *costs, int knot) {
    double cost = 1;
    for (int i = 1; i <= knot; i++)
        cost = fmin(fmax(typical[i] * (1 + costs->corrections[i]), cost * 1.02), cost * 2);
    return cost;
}

double step_cost(const StepCosts *costs, double tokens) {
    double share;
    int knot = locate(tokens, &share);
    return (1 - share) * knot_cost(costs, knot) + share * knot_cost(costs, knot + 1);
}

void step_costs_observe(StepCosts *costs, int tokens, double seconds) {
    double share, unit = seconds / step_cost(costs, tokens);
    if (costs->unit == 0)
        costs->unit = unit;
    // One interrupted step must not count for much.
    double surprise = fmin(fmax(unit / costs->unit - 1, -0.4), 0.4);
    int knot = locate(fmin(tokens, 1 << (COST_KNOTS - 1)), &share);
    costs->unit *= 1 + (tokens == 1 ? 0.4 : 0.15) * surprise;
    for (int i = 1; i < COST_KNOTS; i++) {
        double weight = i == knot ? 1 - share : i == knot + 1 ? share : 0, *correction = &costs->corrections[i];
        // Corrections fade, so that a size that once seemed dear is tried again.
        *correction = fmin(fmax(0.998 * *correction + 0.2 * weight * surprise, -0.7), 3);
    }
}
