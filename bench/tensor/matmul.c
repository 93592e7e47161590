// Matmuls with constant weights. Their int8 kind is u8 × s8, scaled for each channel to f32.
#include <math.h>
#include <stdio.h>

#include "backend/cpu/kernels.h"
#include "bench.h"

typedef struct {
    int64_t m, k, n;
} Shape;

typedef struct {
    const char *name;
    inlay_type a, b, c;
} Kind;

static const Kind kinds[] = {{"f32", INLAY_F32, INLAY_F32, INLAY_F32},
                             {"bf16", INLAY_BF16, INLAY_BF16, INLAY_BF16},
                             {"int8", INLAY_U8, INLAY_S8, INLAY_F32}};

typedef struct {
    const Kind *kind;
    Shape shape;
    int64_t gap; // After each row of our a.
    char name[64];
    dnnl_memory_desc_t a, b, c;
} Case;

static bool open_case(Case *self, const Kind *kind, Shape shape) {
    *self = (Case){kind, .shape = shape};
    snprintf(self->name, sizeof self->name, "%s %dx%dx%d", kind->name, (int)shape.m, (int)shape.k, (int)shape.n);
    if (!wanted(self->name))
        return false;
    self->a = their_descriptor(kind->a, 2, (int64_t[]){shape.m, shape.k}, dnnl_format_tag_any);
    self->b = their_descriptor(kind->b, 2, (int64_t[]){shape.k, shape.n}, dnnl_format_tag_any);
    self->c = their_descriptor(kind->c, 2, (int64_t[]){shape.m, shape.n}, dnnl_format_tag_any);
    return true;
}

static inlay_value operand(inlay_graph *graph, bool constant, inlay_type type, int rank, const int64_t *sizes) {
    const inlay_descriptor descriptor = describe(type, rank, sizes, "any");
    return constant ? random_constant(graph, type, rank, sizes) : inlay_graph_input(graph, &descriptor);
}

static inlay_graph *our_graph(const Case *self, bool constants) {
    const Shape shape = self->shape;
    inlay_graph *graph = inlay_graph_open();
    inlay_descriptor rows;
    MUST(inlay_describe_strided(&rows, self->kind->a, 2, (int64_t[]){shape.m, shape.k},
                                (int64_t[]){shape.k + self->gap, 1}));
    inlay_value a = inlay_graph_input(graph, &rows);
    inlay_value b = operand(graph, constants, self->kind->b, 2, (int64_t[]){shape.k, shape.n});
    inlay_matmul_options options = {
        .scales = self->kind->b == INLAY_S8 ? operand(graph, constants, INLAY_F32, 1, &shape.n) : 0};
    inlay_graph_output(graph, inlay_matmul(graph, a, b, &options), NULL);
    return graph;
}

static dnnl_primitive_desc_t their_description(const Case *self) {
    dnnl_primitive_attr_t attributes;
    dnnl_primitive_desc_t description;
    MUST(dnnl_primitive_attr_create(&attributes));
    if (self->kind->b == INLAY_S8)
        MUST(dnnl_primitive_attr_set_scales_mask(attributes, DNNL_ARG_WEIGHTS, 2));
    dnnl_status_t status =
        dnnl_matmul_primitive_desc_create(&description, engine, self->a, self->b, NULL, self->c, attributes);
    dnnl_primitive_attr_destroy(attributes);
    if (status == dnnl_unimplemented)
        printf("oneDNN has no %s on this processor\n", self->name);
    must(status == dnnl_success || status == dnnl_unimplemented, self->name);
    return status == dnnl_success ? description : NULL;
}

// Returns our operations a second, or 0 if the case did not run.
static double race_shape(const Kind *kind, Shape shape) {
    Case self;
    dnnl_primitive_desc_t description = open_case(&self, kind, shape) ? their_description(&self) : NULL;
    if (!description)
        return 0;
    Runner theirs = theirs_create(description, NULL);
    if (kind->b == INLAY_S8)
        theirs_add(theirs, DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, their_descriptor(INLAY_F32, 1, &shape.n, dnnl_a));
    const double operations = 2 * (double)(shape.m * shape.k * shape.n);
    return operations / race(self.name, ours_compile(our_graph(&self, true)), theirs, operations).ours;
}

static void race_shapes(const Shape *shapes, size_t count) {
    for (const Kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++)
        for (size_t i = 0; i < count; i++)
            race_shape(kind, shapes[i]);
}

// Anything else that runs lowers a measured limit, so the best of a few counts.
static void measure_peaks(double peaks[COUNT_OF(kinds)]) {
    Error error = {0};
    Pool *pool = pool_open(compile_options.threads, &error);
    pin_threads();
    for (int turn = 0; turn < 3; turn++) {
        MachineLimits limits = {0};
        must(pool && instruction_set_find(NULL, &error)->measure(pool, &limits, &error), error.message);
        peaks[0] = fmax(peaks[0], limits.float_operations);
        peaks[1] = fmax(peaks[1], limits.bf16_operations);
        peaks[2] = fmax(peaks[2], limits.int8_operations);
    }
    pool_close(pool);
}

void bench_large(void) {
    static const Shape shapes[] = {{1024, 1024, 1024}, {4096, 4096, 4096}, {512, 2048, 8192}};
    double peaks[COUNT_OF(kinds)] = {0};
    measure_peaks(peaks);
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        for (const Shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
            char what[96];
            snprintf(what, sizeof what, "%s %dx%dx%d, share of %.0f GOP/s", kinds[k].name, (int)shape->m, (int)shape->k,
                     (int)shape->n, peaks[k] * 1e-9);
            const double rate = race_shape(&kinds[k], *shape);
            if (rate > 0)
                floor_of(what, rate / peaks[k], 0.85);
        }
    }
    floor_of_worst(0.95);
}

void bench_small(void) {
    static const Shape shapes[] = {{1, 768, 768},   {3, 768, 768},   {8, 768, 768},   {32, 768, 768},
                                   {1, 2048, 2048}, {3, 2048, 2048}, {8, 2048, 2048}, {32, 2048, 2048},
                                   {1, 4096, 4096}, {3, 4096, 4096}, {8, 4096, 4096}, {32, 4096, 4096},
                                   {16, 16, 16},    {33, 33, 33},    {64, 64, 64},    {128, 128, 128}};
    race_shapes(shapes, COUNT_OF(shapes));
    floor_of_mean(1.3);
}

// Shapes from real networks, and awkward ones.
void bench_others(void) {
    static const Shape shapes[] = {
        {197, 768, 2304}, {197, 3072, 768}, {384, 64, 384},   {384, 384, 64},    {5, 576, 1536},  {13, 960, 2560},
        {50, 1000, 1000}, {64, 2048, 1000}, {3136, 64, 256},  {12544, 147, 64},  {49, 4608, 512}, {1000, 13, 512},
        {2048, 512, 10},  {2048, 512, 1},   {2, 11008, 1024}, {100, 100, 100},   {255, 257, 259}, {7, 7, 7},
        {20, 20000, 20},  {600, 600, 600},  {77, 512, 2048},  {1500, 384, 1152}, {4, 1536, 8960}, {24, 896, 896},
        {4096, 320, 40},  {257, 80, 257},   {128, 13, 26},    {10, 3000, 300},   {6400, 48, 192}, {1, 1280, 1000}};
    race_shapes(shapes, COUNT_OF(shapes));
    floor_of_mean(1);
    floor_of_worst(0.7);
}

static void create_ours(void *state) {
    inlay_graph *graph = our_graph(state, false);
    inlay_program *program = inlay_compile(graph, &compile_options);
    must(program, "compiling");
    inlay_graph_close(graph);
    inlay_program_close(program);
}

static void create_ours_anew(void *state) {
    ((Case *)state)->gap++;
    create_ours(state);
}

static void create_theirs(void *state) {
    dnnl_primitive_desc_t description = their_description(state);
    dnnl_primitive_t primitive;
    MUST(dnnl_primitive_create(&primitive, description));
    dnnl_primitive_destroy(primitive);
    dnnl_primitive_desc_destroy(description);
}

static void race_creation(bool cached) {
    static const Shape shapes[] = {{3, 768, 768}, {33, 33, 33}, {1024, 1024, 1024}};
    for (const Kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        Case self;
        for (size_t i = 0; kind->a != INLAY_BF16 && i < COUNT_OF(shapes); i++) {
            if (!open_case(&self, kind, shapes[i]))
                continue;
            char name[96];
            snprintf(name, sizeof name, "%s, %s", self.name, cached ? "cached" : "new");
            race(name, (Runner){cached ? create_ours : create_ours_anew, .state = &self},
                 (Runner){create_theirs, .state = &self}, 0);
        }
    }
}

// Neither side packs weights. The floor is for an op that is in neither cache: oneDNN's is off, and our strides change.
void bench_create(void) {
    int capacity;
    MUST(dnnl_get_primitive_cache_capacity(&capacity));
    MUST(dnnl_set_primitive_cache_capacity(0));
    race_creation(false);
    floor_of_mean(10);
    MUST(dnnl_set_primitive_cache_capacity(capacity));
    race_creation(true);
}
