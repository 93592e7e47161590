// The tensor matmul. The operands are integers whose sums are exact, so every byte must equal the reference's.
#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "base/report.h"
#include "check.h"
#include <inlay/tensor.h>

static inlay_value constant(inlay_graph *graph, Sketch *sketch, Type type, int rank, const int64_t *sizes) {
    Descriptor tensor;
    require(inlay_describe(&tensor, type, rank, sizes, NULL) == 0, last_error());
    void *data = allocate(&sketch->arena, descriptor_bytes(&tensor), 1);
    for (int64_t i = 0; i < descriptor_count(&tensor); i++)
        element_write(type, data, i, (double)random_below(&sketch->seed, 256) - (type == INLAY_U8 ? 0 : 128));
    return inlay_graph_constant(graph, &tensor, data, descriptor_bytes(&tensor));
}

static void *compute(inlay_graph *graph, const char *backend, size_t size) {
    inlay_program *program = inlay_compile(graph, &(inlay_compile_options){backend, 3});
    const inlay_buffer result = {malloc(size), size};
    require(program && inlay_run(program, &result, 1) == 0, last_error());
    inlay_program_close(program);
    return result.data;
}

static void check_product(Type a, Type b, Type result, int64_t m, int64_t k, int64_t n) {
    Sketch *sketch =
        begin("%s by %s to %s, %dx%dx%d", type_name(a), type_name(b), type_name(result), (int)m, (int)k, (int)n);
    inlay_graph *graph = inlay_graph_open();
    const inlay_matmul_options options = {.type = result,
                                          .bias = constant(graph, sketch, b == INLAY_S8 ? INLAY_S32 : b, 1, &n)};
    const inlay_value left = constant(graph, sketch, a, 2, (int64_t[]){m, k});
    inlay_graph_output(graph, inlay_matmul(graph, left, constant(graph, sketch, b, 2, (int64_t[]){k, n}), &options),
                       NULL);
    const size_t size = m * n * type_bytes(result);
    void *expected = compute(graph, "reference", size);
    for (int i = 0; cpu_name(i); i++) {
        void *found = compute(graph, cpu_name(i), size);
        if (memcmp(found, expected, size) != 0)
            report_failure(cpu_name(i), "it differs from the reference");
        free(found);
    }
    free(expected);
    inlay_graph_close(graph);
    sketch_free(sketch);
}

CHECKS(gemm) {
    static const Type types[][3] = {{INLAY_F32, INLAY_F32, INLAY_F32},    {INLAY_F16, INLAY_F16, INLAY_F32},
                                    {INLAY_BF16, INLAY_BF16, INLAY_BF16}, {INLAY_U8, INLAY_S8, INLAY_S32},
                                    {INLAY_S8, INLAY_S8, INLAY_F32},      {INLAY_S8, INLAY_S8, INLAY_U8}};
    static const int shapes[][3] = {{1, 3, 17}, {7, 77, 1}, {26, 301, 43}};
    for (size_t t = 0; t < COUNT_OF(types); t++)
        for (size_t s = 0; s < COUNT_OF(shapes); s++)
            check_product(types[t][0], types[t][1], types[t][2], shapes[s][0], shapes[s][1], shapes[s][2]);
}
