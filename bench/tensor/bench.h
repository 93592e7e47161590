// The tensor library beside oneDNN. A group is a function that races some cases and then states its floors:
//
//     race("name", ours_compile(graph), theirs_create(description, NULL), operations);
//     floor_of_mean(1.1);
//
// Any failure ends the program.
#pragma once

#include <dnnl.h>
#include <stdbool.h>

#include "base/sizes.h"
#include <inlay/tensor.h>

// Each group, and the file that has it.
#define EACH_GROUP(X)              \
    X(large)   /* matmul.c */      \
    X(small)   /* matmul.c */      \
    X(create)  /* matmul.c */      \
    X(others)  /* matmul.c */      \
    X(resnet)  /* convolution.c */ \
    X(mobile)  /* convolution.c */ \
    X(layers)  /* convolution.c */ \
    X(reorder) /* reorder.c */     \
    X(rnn)     /* rnn.c */

#define DECLARE_GROUP(name) void bench_##name(void);
EACH_GROUP(DECLARE_GROUP)

extern dnnl_engine_t engine;
extern inlay_compile_options compile_options;

#define MUST(call) must((call) == 0, #call)
_Noreturn void give_up(const char *what);

static inline void must(bool succeeded, const char *what) {
    if (!succeeded)
        give_up(what);
}

// Whether the command line asks for the case.
bool wanted(const char *name);

void pin_threads(void);

// Both libraries get the same kind of memory, on huge pages. It is freed when the case's race ends.
void *random_data(inlay_type type, size_t bytes);
void release_case(void);

inlay_descriptor describe(inlay_type type, int rank, const int64_t *sizes, const char *tag);
inlay_value random_constant(inlay_graph *graph, inlay_type type, int rank, const int64_t *sizes);
dnnl_memory_desc_t their_descriptor(inlay_type type, int rank, const int64_t *sizes, dnnl_format_tag_t tag);

typedef struct {
    void (*run)(void *state);
    void (*close)(void *state); // May be NULL.
    void *state;
} Runner;

// These take over their first argument, and give every operand random data in the layout that was chosen for it.
// `quantising` has the attributes that oneDNN's reorder of an int8 RNN's weights needs, or is NULL.
Runner ours_compile(inlay_graph *graph);
Runner theirs_create(dnnl_primitive_desc_t description, const_dnnl_primitive_attr_t quantising);
void theirs_add(Runner theirs, int name, const_dnnl_memory_desc_t descriptor); // Such as an attribute's scales.

typedef struct {
    double ours, theirs; // The best seconds for one run.
} Times;

// Runs the two in turns, prints a line, and closes them. `operations` may be 0.
Times race(const char *name, Runner ours, Runner theirs, double operations);

// On oneDNN's time over ours, for the group's cases so far.
void floor_of_mean(double floor);
void floor_of_worst(double floor);

// Any other figure for the summary.
void floor_of(const char *what, double figure, double floor);
