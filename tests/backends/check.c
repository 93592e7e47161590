#include "backends/check.h"

#include <math.h>
#include <stdio.h>

#include "backend/cpu/cpu.h"
#include "support/play.h"
#include "tensor/half.h"

enum { MAX_GROUPS = 256, WIDEST_INT8_RESULT = 96 };

const FormatId all_formats[] = {
    FORMAT_F32,    FORMAT_F16,    FORMAT_BF16,  FORMAT_Q4_0,    FORMAT_Q4_1,    FORMAT_Q5_0,   FORMAT_Q5_1,
    FORMAT_Q8_0,   FORMAT_Q4_K,   FORMAT_Q5_K,  FORMAT_Q6_K,    FORMAT_MXFP4,   FORMAT_Q2_K,   FORMAT_Q3_K,
    FORMAT_IQ4_NL, FORMAT_IQ4_XS, FORMAT_IQ3_S, FORMAT_IQ3_XXS, FORMAT_IQ2_XXS, FORMAT_IQ2_XS, FORMAT_IQ2_S,
    FORMAT_IQ1_S,  FORMAT_IQ1_M,  FORMAT_TQ1_0, FORMAT_TQ2_0,   FORMAT_NVFP4,   FORMAT_Q1_0,   FORMAT_Q2_0};

static struct {
    const char *name;
    void (*run)(void);
} groups[MAX_GROUPS], *group;
static int group_count, case_count, failure_count;
static char case_name[256];
static const char *other_backend; // Is checked in place of the instruction sets.

void add_group(const char *name, void (*run)(void)) {
    static const Error error = {"too many groups of checks"};
    require(group_count < MAX_GROUPS, &error);
    groups[group_count].name = name;
    groups[group_count++].run = run;
}

// The seed comes from the name, so that one case does not change another.
Sketch *begin(const char *format, ...) {
    static Sketch sketch;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(case_name, sizeof case_name, format, arguments);
    va_end(arguments);
    sketch = (Sketch){0};
    for (const char *c = case_name; *c; c++)
        sketch.seed = sketch.seed * 31 + *c;
    case_count++;
    return &sketch;
}

void report_failure(const char *backend, const char *message) {
    printf("FAILED %s, %s, on %s: %s\n", group->name, case_name, backend, message);
    failure_count++;
}

typedef struct {
    Sketch *sketch;
    Trial trial;
    Prompt clean, spoilt;
    Outputs expected, expected_spoilt;
    bool int8;
} Case;

static double bound_at(const Case *c, int row, int column) {
    if (other_backend) // It may regroup a product, which changes two roundings.
        return c->trial.bound + 4 * ROUNDING * fabsf(output_row(c->expected, row)[column]);
    if (!c->int8)
        return c->trial.bound;
    const float *values = output_row(c->expected, row) + column / QUANTISED_GROUP * QUANTISED_GROUP;
    float largest = 0;
    for (int i = 0; i < QUANTISED_GROUP; i++)
        largest = fabsf(values[i]) > largest ? fabsf(values[i]) : largest;
    return c->trial.bound + (largest + c->trial.bound) * (0.5 / 127 + 8 * ROUNDING);
}

static bool is_close(const Case *c, Outputs found, Error *error) {
    for (int row = 0; row < found.rows; row++) {
        for (int i = 0; found.given[row] && i < found.width; i++) {
            double value = output_row(found, row)[i], expected = output_row(c->expected, row)[i];
            if (!(fabs(value - expected) <= c->trial.bound) && !(fabs(value - expected) <= bound_at(c, row, i)))
                return fail(error, "row %d, column %d is %.9g, expected %.9g within %.3g", row, i, value, expected,
                            bound_at(c, row, i));
        }
    }
    return true;
}

static bool is_repeatable(const Case *c, const char *backend, Outputs first, Error *error) {
    const Manner manners[] = {
        {backend, 1, CUT_GROWING, true}, {backend, 2, CUT_LAST_ALONE, true}, {backend, 3, CUT_CROWDED, true}};
    for (const Manner *manner = manners; manner < manners + COUNT_OF(manners); manner++) {
        Graph graph = c->sketch->graph;
        graph.budget = manner->cut == CUT_LAST_ALONE; // One byte, so that every matrix is mapped.
        Outputs again = play(&graph, c->clean, *manner, &c->sketch->arena);
        for (int row = 0; row < first.rows; row++)
            if (again.given[row] && !rows_equal(first, again, row))
                return fail(error, "row %d changes with %d threads and cut %d", row, manner->threads, manner->cut);
    }
    return true;
}

static bool confines_nan(const Case *c, const char *backend, Outputs clean, Error *error) {
    Outputs found = play(&c->sketch->graph, c->spoilt, (Manner){backend, 1, CUT_WHOLE, true}, &c->sketch->arena);
    int all_nans = 0;
    for (int row = 0; row < found.rows; row++) {
        int nans = 0;
        for (int i = 0; i < found.width; i++) {
            bool expected = isnan(output_row(c->expected_spoilt, row)[i]);
            if (expected && !isnan(output_row(found, row)[i]))
                return fail(error, "a NaN does not reach row %d, column %d", row, i);
            nans += expected;
        }
        if (nans == 0 && !rows_equal(clean, found, row))
            return fail(error, "a NaN changes row %d, which does not see it", row);
        all_nans += nans;
    }
    return all_nans > 0 || fail(error, "the reference gives no NaN");
}

static void check_each_backend(const Case *c) {
    for (int i = 0; cpu_name(i); i++) {
        Error error = {0};
        const char *backend = cpu_name(i);
        Outputs found = play(&c->sketch->graph, c->clean, (Manner){backend, 1, CUT_WHOLE, false}, &c->sketch->arena);
        if (is_close(c, found, &error) && is_repeatable(c, backend, found, &error) &&
            (c->trial.lacks_nan || confines_nan(c, backend, found, &error)))
            continue;
        printf("FAILED %s, %s%s, on %s: %s\n", group->name, case_name, c->int8 ? ", as int8" : "", backend,
               error.message);
        failure_count++;
    }
}

// The NaN comes early among the wanted rows, so that some lie before it and a window can leave it behind.
static void make_prompts(Case *c) {
    int count = c->trial.tokens, wanted = c->trial.wanted ? c->trial.wanted : count;
    int32_t *clean = random_tokens(c->sketch, count), *spoilt = allocate(&c->sketch->arena, count, sizeof *spoilt);
    for (int token = 0; token < 3 && token < count; token++)
        clean[count - 1 - token] = token;
    memcpy(spoilt, clean, count * sizeof *clean);
    clean[count - wanted + wanted / 4] = 0;
    spoilt[count - wanted + wanted / 4] = NAN_TOKEN;
    c->clean = (Prompt){clean, count, wanted, c->trial.whole, c->trial.padding};
    c->spoilt = (Prompt){spoilt, count, wanted, c->trial.whole, c->trial.padding};
}

static Projection int8_identity(Sketch *sketch, int width) {
    Weight *weight = random_weight(sketch, "identity", FORMAT_Q8_0, width, width);
    uint8_t *data = allocate(&sketch->arena, weight_bytes(weight), 1);
    const uint16_t one = f16_from_float(1);
    for (int i = 0; i < width; i++) {
        uint8_t *block = data + format_bytes(weight->format, (size_t)i * width + i - i % QUANTISED_GROUP);
        memcpy(block, &one, sizeof one);
        block[sizeof one + i % QUANTISED_GROUP] = 1;
    }
    weight->data = data;
    return (Projection){weight, NULL};
}

void check(Sketch *sketch, Value result, Trial trial) {
    const Manner reference = {"reference", 1, CUT_WHOLE, true};
    Case c = {sketch, .trial = trial};
    make_prompts(&c);
    const Graph *graph = sketch_finish(sketch, result);
    c.expected = play(graph, c.clean, reference, &sketch->arena);
    if (other_backend) {
        Error error = {0};
        if (!is_close(&c, play(graph, c.clean, (Manner){other_backend, 1, CUT_CROWDED, true}, &sketch->arena), &error))
            report_failure(other_backend, error.message);
        sketch_free(sketch);
        return;
    }
    c.expected_spoilt = play(graph, c.spoilt, reference, &sketch->arena);
    check_each_backend(&c);
    if (c.expected.width % QUANTISED_GROUP == 0 && c.expected.width <= WIDEST_INT8_RESULT) {
        sketch_finish(sketch, project(sketch, result, int8_identity(sketch, c.expected.width)));
        c.int8 = true;
        check_each_backend(&c);
    }
    sketch_free(sketch);
}

int main(int count, char **arguments) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    other_backend = count > 2 ? arguments[2] : NULL;
    for (group = groups; group < groups + group_count; group++)
        if (count < 2 || strcmp(arguments[1], group->name) == 0)
            group->run();
    printf("%d cases, %d failures, on", case_count, failure_count);
    for (int i = 0; other_backend ? i == 0 : cpu_name(i) != NULL; i++)
        printf(" %s", other_backend ? other_backend : cpu_name(i));
    printf("\n");
    return failure_count > 0 || case_count == 0;
}
