#include <math.h>
#include <stdlib.h>

#include "cli/console.h"
#include "cli/model.h"
#include "cli/values.h"
#include "private/clock.h"
#include "private/macros.h"

enum { MAX_PARALLEL = 1024, WARM_UP_PROMPT = 16, WARM_UP_GENERATE = 2 };

typedef struct {
    int prompt, generate; // Tokens of each sequence.
    int parallel, vocabulary;
    int groups; // Of sequences that take their steps apart: one for each rank, so that all work at once.
} Workload;

// Tokens a second, summed over the sequences.
typedef struct {
    double prompt, generate;
} Rates;

static bool await_logits(const inlay_span *spans, int count) {
    for (int i = 0; i < count; i++)
        if (inlay_session_await(spans[i].session) != 0)
            return false;
    return true;
}

// As in real generation, a sequence gets its next tokens only once it has the logits of its last.
static bool step_group(inlay_span *spans, int span_count, int count) {
    for (int i = 0; i < span_count; i++)
        spans[i].count = count;
    if (span_count && (!await_logits(spans, span_count) || inlay_step_start(spans, span_count) != 0))
        return false;
    for (int i = 0; i < span_count; i++)
        spans[i].tokens += count;
    return true;
}

// Feeds each session its next `count` tokens, `steps` times over.
static bool time_steps(inlay_span *spans, Workload work, int count, int steps, double *rate) {
    double start = seconds_now();
    for (int step = 0; step < steps; step++) {
        for (int group = 0; group < work.groups; group++) {
            int first = work.parallel * group / work.groups, end = work.parallel * (group + 1) / work.groups;
            if (!step_group(spans + first, end - first, count))
                return false;
        }
    }
    if (!await_logits(spans, work.parallel))
        return false;
    *rate = (double)work.parallel * count * steps / (seconds_now() - start);
    return true;
}

static bool time_workload(inlay_model *model, Workload work, Rates *rates) {
    size_t length = (size_t)work.prompt + work.generate;
    int32_t *tokens = needed(calloc(work.parallel * length, sizeof *tokens));
    float *logits = needed(calloc(work.parallel, work.vocabulary * sizeof *logits));
    inlay_span *spans = needed(calloc(work.parallel, sizeof *spans));
    for (size_t i = 0; i < work.parallel * length; i++)
        tokens[i] = (int32_t)(random() % work.vocabulary);
    bool timed = true;
    for (size_t i = 0; timed && i < (size_t)work.parallel; i++) {
        spans[i] = (inlay_span){inlay_session_open(model), tokens + i * length, logits + i * work.vocabulary, 0, 1};
        timed = spans[i].session != NULL;
    }
    timed = timed && time_steps(spans, work, work.prompt, 1, &rates->prompt) &&
            time_steps(spans, work, 1, work.generate, &rates->generate);
    if (!timed)
        refuse_as_library();
    for (int i = 0; i < work.parallel; i++)
        inlay_session_close(spans[i].session);
    free(spans);
    free(logits);
    free(tokens);
    return timed;
}

static bool time_best(inlay_model *model, Workload work, int repeats, Rates *best) {
    Workload warm_up = work;
    warm_up.prompt = (int)fmin(work.prompt, WARM_UP_PROMPT);
    warm_up.generate = (int)fmin(work.generate, WARM_UP_GENERATE);
    Rates rates;
    if (!time_workload(model, warm_up, &rates))
        return false;
    for (int i = 0; i < repeats; i++) {
        if (!time_workload(model, work, &rates))
            return false;
        *best = (Rates){fmax(best->prompt, rates.prompt), fmax(best->generate, rates.generate)};
    }
    return true;
}

// A prompt at best only multiplies matrices. A step of generation also reads them, once, and each sequence's cache.
static Rates find_limits(json_object *facts, json_object *machine, Workload work) {
    static const char *const kinds[] = {"int8_operations", "bf16_operations", "float_operations"};
    json_object *token = member(facts, "per_token");
    double multiplying = 0;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (number_at(token, kinds[i]) > 0)
            multiplying += number_at(token, kinds[i]) / number_at(machine, kinds[i]);
    double bytes = number_at(token, "read_bytes") / work.parallel +
                   work.prompt * number_at(facts, "cache_bytes_per_token") +
                   fmin(work.prompt, number_at(facts, "window")) * number_at(facts, "window_bytes_per_token") +
                   number_at(facts, "state_bytes");
    return (Rates){1 / multiplying, 1 / fmax(multiplying, bytes / number_at(machine, "read_bytes"))};
}

static void print_json(json_object *facts, json_object *machine, Workload work, Rates rates) {
    printf("{\"backend\": %s, \"threads\": %.0f, \"prompt\": %d, \"generate\": %d, \"parallel\": %d, "
           "\"prompt_tokens_per_second\": %.6g, \"generate_tokens_per_second\": %.6g",
           to_json(member(facts, "backend")), number_at(facts, "threads"), work.prompt, work.generate, work.parallel,
           rates.prompt, rates.generate);
    if (member(facts, "ranks"))
        printf(", \"ranks\": %s", to_json(member(facts, "ranks")));
    if (machine) {
        Rates limits = find_limits(facts, machine, work);
        printf(", \"prompt_limit\": %.6g, \"generate_limit\": %.6g, \"machine\": %s", limits.prompt, limits.generate,
               to_json(machine));
    }
    puts("}");
}

static void print_row(const char *name, int parallel, int tokens, double rate, double limit) {
    printf("%-9s%5d x %-6d%10.1f", name, parallel, tokens, rate);
    if (limit > 0)
        printf("%10.1f%9.0f%%", limit, 100 * rate / limit);
    putchar('\n');
}

static void print_table(json_object *facts, json_object *machine, Workload work, Rates rates) {
    Rates limits = machine ? find_limits(facts, machine, work) : (Rates){0};
    printf("Backend  %s, threads %.0f\n", json_object_get_string(member(facts, "backend")),
           number_at(facts, "threads"));
    if (work.groups > 1)
        printf("Ranks    %d\n", work.groups);
    if (machine)
        printf("Machine  int8 %.0f GOP/s, bf16 %.0f GFLOP/s, f32 %.0f GFLOP/s, memory %.1f GB/s\n",
               number_at(machine, "int8_operations") / 1e9, number_at(machine, "bf16_operations") / 1e9,
               number_at(machine, "float_operations") / 1e9, number_at(machine, "read_bytes") / 1e9);
    printf("\n%19s%14s%s\n", "tokens", "tokens/s", machine ? "     limit  of limit" : "");
    print_row("Prompt", work.parallel, work.prompt, rates.prompt, limits.prompt);
    print_row("Generate", work.parallel, work.generate, rates.generate, limits.generate);
}

static int report(inlay_model *model, const Arguments *arguments, Workload work, Rates rates) {
    json_object *facts = take_json(inlay_model_describe(model));
    if (!facts)
        return EXIT_REFUSED;
    // A backend that cannot measure the machine says so, and the rates still stand.
    json_object *machine =
        option_given(arguments, "no-limits") || work.groups > 1 ? NULL : take_json(inlay_model_measure(model));
    (option_given(arguments, "json") ? print_json : print_table)(facts, machine, work, rates);
    json_object_put(machine);
    json_object_put(facts);
    return 0;
}

static int bench_model(inlay_model *model, const Arguments *arguments) {
    json_object *facts = take_json(inlay_model_describe(model));
    if (!facts)
        return EXIT_REFUSED;
    Workload work = {option_count(arguments, "prompt", 512), option_count(arguments, "generate", 32),
                     option_count(arguments, "parallel", 1), (int)number_at(facts, "vocabulary"),
                     (int)fmax(1, number_at(facts, "rank_count"))};
    int context = (int)number_at(facts, "context");
    json_object_put(facts);
    if (work.prompt > context - work.generate)
        return refuse("--prompt %d and --generate %d do not fit in the context of %d", work.prompt, work.generate,
                      context);
    Rates rates = {0};
    if (!time_best(model, work, option_count(arguments, "repeat", 1), &rates))
        return EXIT_REFUSED;
    return report(model, arguments, work, rates);
}

static int bench(const Arguments *arguments) {
    if (option_count(arguments, "parallel", 1) > MAX_PARALLEL)
        return bad_usage(arguments->command, "--parallel is at most %d", MAX_PARALLEL);
    inlay_model *model = open_model(arguments, FOR_COMPUTING);
    int status = model ? bench_model(model, arguments) : EXIT_REFUSED;
    inlay_model_close(model);
    return status;
}

static const Option options[] = {
    {"prompt", OPTION_COUNT, "N", "tokens in each prompt (default: 512)", 'p'},
    {"generate", OPTION_COUNT, "N", "tokens to generate after each (default: 32)", 'n'},
    {"parallel", OPTION_COUNT, "N", "sequences in every step (default: 1)", 0},
    {"repeat", OPTION_COUNT, "N", "run this many times and keep the best rates (default: 1)", 'r'},
    {"no-limits", OPTION_FLAG, NULL, "do not measure the machine", 0},
    {"json", OPTION_FLAG, NULL, "print JSON", 0},
    {0},
};

const Command bench_command = {
    .name = "bench",
    .usage = "MODEL",
    .summary = "Measure a model's speed against the machine's limits",
    .details = "Times a prompt of random tokens, and generation at its depth, after a short warm-up. It then\n"
               "measures how fast this machine multiplies and reads memory, and shows how close each rate is\n"
               "to what that allows.",
    .least_words = 1,
    .most_words = 1,
    .options = {options, model_options},
    .distributes = true,
    .run = bench,
};
