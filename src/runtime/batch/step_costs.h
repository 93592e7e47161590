// What a step costs by its number of tokens, learned from the steps that run.
#pragma once

enum { COST_KNOTS = 8 };

// A zeroed one holds typical costs.
typedef struct {
    double unit;                    // Seconds for a step of one token, at the present depth; 0 until measured.
    double corrections[COST_KNOTS]; // As shares of the typical cost, for steps of 1, 2, 4 and so on.
} StepCosts;

// In units. The count may be an average.
double step_cost(const StepCosts *costs, double tokens);

void step_costs_observe(StepCosts *costs, int tokens, double seconds);
