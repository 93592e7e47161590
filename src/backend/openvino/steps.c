// Runs a model's steps: cuts them to what the device takes, and passes values from part to part.
#include <stdlib.h>

#include "backend/openvino/backends.h"
#include "backend/openvino/feeds.h"
#include "backend/openvino/host.h"
#include "backend/openvino/spans.h"
#include "base/pool.h"

enum {
    KEPT_SIZES = 4,        // Each compiled size holds the weights again.
    FEW_TOKENS = 16,       // With static shapes, a run has 1 token, this many, or
    MANY_TOKENS = 128,     // this many; and for a span that cannot be cut, any power of two above.
    MIRRORED_TOKENS = 256, // Bounds the scores that standard attention holds at once.
    LINE_SLOTS = 16,
    FEWEST_STATIC_SLOTS = 512,
};

// The device's parts, compiled for one set of sizes.
typedef struct {
    Sizes sizes;
    Compiled *parts; // NULL if it is unused.
    uint64_t last_run;
} Variant;

typedef struct {
    Backend backend;
    Plan plan;
    Variant variants[KEPT_SIZES];
    uint64_t run_count;
    HostPart *hosts; // By part.
    Pool *pool;      // For them, the mirrors and the engine.
    Mirrors mirrors;
    float **values; // By Value, from the part that makes one until the last that reads it.
    int input_width;
    Step piece, host_step;
} Runner;

static int doubled_to(int size, int least) {
    while (size < least)
        size *= 2;
    return size;
}

// Attention reads every slot, and growing moves them all, so a mirror grows by at most an eighth. A row of keys
// is an odd number of cache lines, so that the rows do not all fall into the same few sets.
static int dynamic_slots(int end) {
    return (int)round_up(end + LINE_SLOTS, doubled_to(2 * LINE_SLOTS, end / 16)) - LINE_SLOTS;
}

static bool has_past(const Runner *runner) {
    return runner->mirrors.widths[KEEP_ALL] || runner->mirrors.widths[KEEP_WINDOW];
}

// A part cannot run with no rows, so one is always wanted.
static Sizes padded_sizes(const Runner *runner, int tokens, int wanted, int end, int image_keys) {
    Sizes sizes = {{1, tokens, (int)larger(wanted, 1)}, .joins_past = false};
    int slots = dynamic_slots(end);
    if (runner->plan.device.is_static) {
        tokens = tokens == 1 ? 1 : tokens <= FEW_TOKENS ? FEW_TOKENS : doubled_to(MANY_TOKENS, tokens);
        sizes.rows[ROWS_TOKENS] = tokens;
        sizes.rows[ROWS_WANTED] = wanted > 1 || (tokens == FEW_TOKENS && !runner->plan.reads_spans) ? tokens : 1;
        slots = doubled_to(FEWEST_STATIC_SLOTS, end);
    }
    const Mirrors *mirrors = &runner->mirrors;
    sizes.joins_past = has_past(runner) && tokens > (runner->plan.device.is_static ? FEW_TOKENS : 1);
    sizes.slots[KEEP_ALL] = mirrors->widths[KEEP_ALL] ? slots : 0;
    sizes.slots[KEEP_WINDOW] = (int)smaller(slots, round_up(mirrors->window, PAGE_TOKENS));
    sizes.slots[KEEP_IMAGE] = mirrors->widths[KEEP_IMAGE] ? doubled_to(PAGE_TOKENS, image_keys) : 0;
    return sizes;
}

// Where a single token has a model of its own anyway, that one's rows are fixed: the CPU plugin would otherwise spend
// a sixth of a small model's step on the shapes of its layers.
static Sizes compiled_sizes(const Runner *runner, Sizes sizes) {
    if (runner->plan.device.is_static)
        return sizes;
    Sizes any = any_sizes();
    memcpy(sizes.slots, any.slots, sizeof sizes.slots);
    if (sizes.joins_past || !has_past(runner))
        memcpy(sizes.rows, any.rows, sizeof sizes.rows);
    return sizes;
}

static void close_variant(const Runner *runner, Variant *variant) {
    for (int i = 0; variant->parts && i < runner->plan.part_count; i++)
        compiled_close(&variant->parts[i]);
    free(variant->parts);
    *variant = (Variant){0};
}

static Variant *find_variant(Runner *runner, Sizes sizes, Error *error) {
    const Plan *plan = &runner->plan;
    sizes = compiled_sizes(runner, sizes);
    Variant *oldest = runner->variants;
    for (Variant *variant = runner->variants; variant < runner->variants + KEPT_SIZES; variant++) {
        if (variant->parts && memcmp(&variant->sizes, &sizes, sizeof sizes) == 0) {
            variant->last_run = ++runner->run_count;
            return variant;
        }
        oldest = variant->last_run < oldest->last_run ? variant : oldest;
    }
    close_variant(runner, oldest);
    *oldest = (Variant){sizes, calloc(plan->part_count, sizeof(Compiled)), ++runner->run_count};
    bool done = oldest->parts || fail_memory(error);
    for (int i = 0; done && i < plan->part_count; i++)
        done = plan->parts[i].on_host || compiled_open(&oldest->parts[i], plan, &plan->parts[i], sizes, error);
    if (!done)
        close_variant(runner, oldest);
    return done ? oldest : NULL;
}

static size_t value_size(const Runner *runner, Value value, const Sizes *sizes) {
    const Node *node = graph_node(&runner->plan.graph, value);
    return (size_t)sizes->rows[node->rows] * node->width * sizeof(float);
}

// The host fills no padding, and the device must not find a NaN there.
static bool make_values(Runner *runner, const Part *part, const Sizes *sizes, Error *error) {
    for (Value value = part->first; value < part->end; value++) {
        if (!part_exports(&runner->plan, part, value))
            continue;
        size_t size = value_size(runner, value, sizes);
        if (!(runner->values[value] = part->on_host ? calloc(size, 1) : malloc(size)))
            return fail_memory(error);
    }
    return true;
}

static void free_values(Runner *runner, int last_part) {
    for (Value value = 1; value <= graph_size(&runner->plan.graph); value++) {
        if (runner->values[value] && runner->plan.last_part[value] <= last_part) {
            free(runner->values[value]);
            runner->values[value] = NULL;
        }
    }
}

static bool run_part(Runner *runner, const Feeds *feeds, Variant *variant, int index, Error *error) {
    const Step *step = feeds->step;
    if (runner->plan.parts[index].on_host)
        return host_run(&runner->hosts[index], &runner->plan, step, &runner->host_step, runner->values, error);
    pool_rest(runner->pool); // Our threads would spin on the cores that OpenVINO's need.
    Compiled *part = &variant->parts[index];
    if (!feed_ports(feeds, part, error) ||
        !compiled_run(part, step->row_counts[ROWS_TOKENS] > FEW_TOKENS ? step->cancel : NULL, error))
        return false;
    for (const Binding *binding = part->bindings; binding < part->bindings + part->binding_count; binding++) {
        if (binding->port.is_output && binding->port.kind == PORT_VALUE)
            memcpy(runner->values[binding->port.value], binding->data,
                   value_size(runner, binding->port.value, &feeds->sizes));
    }
    return true;
}

// Only once every part has run, since a later one may read the same past.
static void keep_outputs(Runner *runner, const Feeds *feeds, const Compiled *part, Mirror *mirror) {
    for (const Binding *binding = part->bindings; binding < part->bindings + part->binding_count; binding++) {
        const Port *port = &binding->port;
        if (port->is_output && port->kind == PORT_STATE)
            memcpy(span_next_state(feeds->step->spans, graph_node(&runner->plan.graph, port->value)), binding->data,
                   shape_count(port->shape) * sizeof(float));
        else if (port->is_output && port->kind != PORT_VALUE)
            mirror_store(&runner->mirrors, mirror, feeds->step, port->value, port_stored_kind(port), binding->data,
                         feeds->sizes.rows[ROWS_TOKENS]);
    }
}

static void finish_piece(Runner *runner, const Feeds *feeds, const Variant *variant, Mirror *mirror) {
    const Graph *graph = &runner->plan.graph;
    const Step *step = feeds->step;
    for (int i = 0; i < runner->plan.part_count; i++)
        if (!runner->plan.parts[i].on_host)
            keep_outputs(runner, feeds, &variant->parts[i], mirror);
    if (mirror)
        mirror_commit(&runner->mirrors, mirror, step);
    int width = graph_node(graph, graph->output)->width;
    for (int row = 0; row < step->row_counts[ROWS_WANTED]; row++)
        memcpy(place_output(step->places[ROWS_WANTED][row], width), runner->values[graph->output] + (size_t)row * width,
               width * sizeof(float));
}

static bool is_whole(const Runner *runner, const Span *span) {
    return span->bidirectional || runner->plan.reads_spans;
}

// Rounding inputs moves the logits of a sequence's first token, the attention sink, some fifty times further than the
// others'. Later tokens bear it well, so it is spared only when those logits are wanted.
static bool wants_first_token(const Runner *runner, const Span *span) {
    return runner->plan.rounds_inputs && span->position == 0 && span->wanted && span_first_wanted(span) == 0 &&
           !is_whole(runner, span);
}

static bool run_piece(Runner *runner, const Step *step, Mirror *mirror, Error *error) {
    const Span *span = step->spans;
    Sizes sizes = padded_sizes(runner, step->row_counts[ROWS_TOKENS], step->row_counts[ROWS_WANTED], span->position,
                               span->image_keys);
    sizes.keeps_inputs = wants_first_token(runner, span);
    Sizes after = padded_sizes(runner, 1, 1, span->position + span->count, span->image_keys);
    Feeds feeds = {&runner->plan, step, sizes, runner->values, &runner->mirrors, mirror};
    Variant *variant = find_variant(runner, sizes, error);
    bool done = variant && (!mirror || mirror_update(&runner->mirrors, mirror, step, &sizes, error));
    for (int i = 0; done && i < runner->plan.part_count; i++) {
        done = step_continues(step, error) && make_values(runner, &runner->plan.parts[i], &sizes, error) &&
               run_part(runner, &feeds, variant, i, error);
        free_values(runner, i);
    }
    if ((done = done && (!mirror || mirror_resize(&runner->mirrors, mirror, &after, error))))
        finish_piece(runner, &feeds, variant, mirror);
    free_values(runner, INT32_MAX);
    return done;
}

static int piece_limit(const Runner *runner, const Span *span, bool is_mirrored) {
    if (is_whole(runner, span))
        return span->count;
    return runner->plan.device.is_static ? MANY_TOKENS : is_mirrored ? MIRRORED_TOKENS : span->count;
}

static bool run_span(Runner *runner, const Step *step, const Span *span, Error *error) {
    const Graph *graph = &runner->plan.graph;
    Mirror *mirror = NULL;
    if ((has_past(runner) || runner->mirrors.widths[KEEP_IMAGE]) &&
        !(mirror = mirrors_choose(&runner->mirrors, step, span, error)))
        return false;
    bool done = step_reserve(&runner->piece, span->count, error);
    float *output = span->output;
    for (int first = 0, limit; done && first < span->count; first += limit) {
        limit = first == 0 && wants_first_token(runner, span) ? 1 : piece_limit(runner, span, mirror);
        Span part = span_part(span, first, (int)smaller(limit, span->count - first));
        part.inputs = span->inputs ? span->inputs + (size_t)first * runner->input_width : NULL;
        part.output = output;
        if (part.wanted)
            output += (size_t)part.wanted * graph_node(graph, graph->output)->width;
        step_begin(&runner->piece, step->cache, step->cancel);
        step_add(&runner->piece, part);
        done = run_piece(runner, &runner->piece, mirror, error);
    }
    return done;
}

static bool run(Backend *backend, const Step *step, Error *error) {
    Runner *runner = (Runner *)backend;
    bool is_one_run = runner->plan.takes_batches;
    for (int i = 0; i < step->span_count; i++)
        is_one_run &= !wants_first_token(runner, &step->spans[i]);
    if (is_one_run)
        return step->span_count == 0 || run_piece(runner, step, NULL, error);
    mirrors_begin_step(&runner->mirrors);
    bool done = true;
    for (int i = 0; done && i < step->span_count; i++)
        done = run_span(runner, step, &step->spans[i], error);
    return done;
}

static void close_runner(Backend *backend) {
    Runner *runner = (Runner *)backend;
    for (int i = 0; i < KEPT_SIZES; i++)
        close_variant(runner, &runner->variants[i]);
    for (int i = 0; runner->hosts && i < runner->plan.part_count; i++)
        host_close(&runner->hosts[i]);
    pool_close(runner->pool);
    mirrors_close(&runner->mirrors);
    step_free(&runner->piece);
    step_free(&runner->host_step);
    plan_free(&runner->plan);
    free(runner);
}

static bool open_hosts(Runner *runner, Error *error) {
    const Plan *plan = &runner->plan;
    for (int i = 0; i < plan->part_count; i++)
        if (plan->parts[i].on_host && !host_open(&runner->hosts[i], plan, &plan->parts[i], runner->pool, error))
            return false;
    return true;
}

// The likeliest sizes are compiled now, so that a device's refusal comes when the model opens.
static bool prepare(Runner *runner, Error *error) {
    Plan *plan = &runner->plan;
    runner->hosts = ARENA_NEW(&plan->arena, HostPart, plan->part_count);
    runner->values = ARENA_NEW(&plan->arena, float *, graph_size(&plan->graph) + 1);
    if (!runner->hosts || !runner->values)
        return fail_memory(error);
    for (Value value = 1; value <= graph_size(&plan->graph); value++)
        if (graph_node(&plan->graph, value)->op == OP_INPUT)
            runner->input_width = graph_node(&plan->graph, value)->width;
    runner->backend.pool = runner->pool = pool_open(plan->device.threads, error);
    runner->mirrors = (Mirrors){plan, .pool = runner->pool};
    return runner->pool && mirrors_open(&runner->mirrors, &plan->arena, error) && open_hosts(runner, error) &&
           find_variant(runner, padded_sizes(runner, plan->reads_spans ? MANY_TOKENS : 1, 1, 1, 0), error);
}

Backend *openvino_open_model(Plan plan, Error *error) {
    Runner *runner = calloc(1, sizeof *runner);
    if (!runner) {
        plan_free(&plan);
        fail_memory(error);
        return NULL;
    }
    runner->plan = plan;
    runner->backend = (Backend){runner->plan.device.backend, plan.device.threads, run, .close = close_runner,
                                .graph = &runner->plan.graph};
    if (prepare(runner, error))
        return &runner->backend;
    close_runner(&runner->backend);
    return NULL;
}
