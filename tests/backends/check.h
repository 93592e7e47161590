// Checks small graphs on every instruction set that this processor has. Any file in this folder may add some:
//
//     CHECKS(scale) {
//         Sketch *sketch = begin("by %g", 0.3);
//         Value x = random_input(sketch, 37);
//         check(sketch, put(sketch, (Node){OP_SCALE, {x}, .factor = 0.3f}), (Trial){.tokens = 20, .bound = 0});
//     }
//
// `check_backends NAME` runs one group. `check_backends NAME BACKEND` runs it on a backend that does not promise equal
// bytes, which must only keep within the bound, in crowded steps.
#pragma once

#include "support/sketch.h"

// The relative error of one rounding.
#define ROUNDING 0x1p-24

#define CHECKS(name)                                            \
    static void run_##name(void);                               \
    __attribute__((constructor)) static void add_##name(void) { \
        add_group(#name, run_##name);                           \
    }                                                           \
    static void run_##name(void)

void add_group(const char *name, void (*run)(void));

// Starts a case, and names it.
Sketch *begin(const char *format, ...) PRINTF_LIKE(1);

typedef struct {
    int tokens;
    int wanted;         // Of the last tokens; 0 for all.
    double bound;       // On the distance from the reference. It comes from the arithmetic, never from what was seen.
    bool lacks_nan;     // The graph has no input that gives NAN_TOKEN a NaN.
    int whole, padding; // As in Prompt.
} Trial;

// Ends the case. On each instruction set, the result must
// - lie within the bound of the reference backend's;
// - be the same bytes for any threads, steps, wanted rows and neighbours, and whatever unwritten cache slots hold;
// - have a NaN wherever the reference has one after NAN_TOKEN, and keep its bytes in the rows that have none.
// A narrow result of whole groups is then checked again as the int8 input of a matmul.
void check(Sketch *sketch, Value result, Trial trial);

// For a case that makes its own comparison.
void report_failure(const char *backend, const char *message);

extern const FormatId all_formats[28];
