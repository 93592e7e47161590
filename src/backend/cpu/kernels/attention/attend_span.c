// Attention within whole spans. Each lane holds one query, so keys and values are broadcast from where they lie, the
// softmax needs no horizontal sums, and heads of any size fill the vectors. No lane depends on another.
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/matmul/packed.h"
#include "backend/cpu/kernels/ops.h"

// A run of keys is fetched once for all the blocks of a group.
enum { BLOCK_QUERIES = FLOAT_ROWS, GROUP_QUERIES = 256, RUN_KEYS = 10 * FLOAT_TOKENS };

// One number for each query of a block.
typedef Floats Line[FLOAT_STRIPS];

// An item is one head for a group of one span's queries. A head's groups follow each other, to share its keys.
typedef struct {
    const Call *call;
    int head_size;
    int first_items[MAX_STEP_TOKENS + 1]; // By span.
} Job;

// A group of queries, or one of its blocks.
typedef struct {
    View queries, keys, values, output; // From the first query's or the span's first row, and the head's first column.
    int query_count, key_count, head_size;
    float scale;
    Line *scores;            // For each key of a run.
    Line *transposed, *sums; // For each column of a head.
    Floats *largest, *totals;
} Unit;

// out[i] += Σ lines[k] × the float at (i, k), in ascending k.
typedef struct {
    Line *lines;
    const uint8_t *numbers;
    size_t item_step, depth_step;
    int count, depth;
    Line *out;
    bool resumes;
} Sum;

typedef struct {
    int strips, tokens;
} Shape;

// With room for the last tile's and the last transpose's overhang.
static size_t head_lines(int head_size) {
    return round_up(head_size, LANES) + MOST_TILE_TOKENS;
}

static size_t block_lines(int head_size) {
    return 2 * head_lines(head_size) + 2;
}

static size_t scratch_bytes(const Call *call) {
    int head_size = call->node->width / call->node->attend_span.head_count;
    return (RUN_KEYS + GROUP_QUERIES / BLOCK_QUERIES * block_lines(head_size)) * sizeof(Line);
}

// A tile that hangs over the last item repeats it.
INLINE void add_products(Shape shape, Sum sum) {
    for (int first = 0; first < sum.count; first += shape.tokens) {
        Floats sums[MOST_TILE_TOKENS][FLOAT_STRIPS];
        const uint8_t *numbers[MOST_TILE_TOKENS];
        each_token (t) {
            numbers[t] = sum.numbers + smaller(first + t, sum.count - 1) * sum.item_step;
            each_strip (s)
                sums[t][s] = sum.resumes && first + t < sum.count ? sum.out[first + t][s] : splat(0);
        }
        for (size_t k = 0, offset = 0; k < (size_t)sum.depth; k++, offset += sum.depth_step)
            each_token (t) {
                Floats number = (Floats)splat_word(numbers[t] + offset);
                each_strip (s)
                    sums[t][s] = multiply_add(sum.lines[k][s], number, sums[t][s]);
            }
        each_token (t)
            each_strip (s)
                sum.out[first + t][s] = sums[t][s];
    }
}

INLINE void gather_queries(Shape shape, const Unit *unit) {
    for (int s = 0; s < shape.strips; s++)
        for (int column = 0; column < unit->head_size; column += LANES) {
            Words rows[LANES];
            unrolled_for (int i = 0; i < LANES; i++) {
                const float *query = view_row(unit->queries, (int)smaller(s * LANES + i, unit->query_count - 1));
                rows[i] = load_words(query + column);
            }
            transpose(rows);
            unrolled_for (int i = 0; i < LANES; i++)
                unit->transposed[column + i][s] = (Floats)rows[i] * unit->scale;
        }
}

INLINE void scatter_results(Shape shape, const Unit *unit) {
    for (int s = 0; s < shape.strips; s++) {
        Floats inverse = 1 / unit->totals[s];
        for (int column = 0; column < unit->head_size; column += LANES) {
            Words rows[LANES];
            unrolled_for (int i = 0; i < LANES; i++)
                rows[i] = (Words)(unit->sums[column + i][s] * inverse);
            transpose(rows);
            for (int i = 0, query = s * LANES; i < LANES && query < unit->query_count; i++, query++)
                store_some((float *)view_row(unit->output, query) + column, (Floats)rows[i], unit->head_size - column);
        }
    }
}

// Turns a run's scores into weights, and brings the earlier runs' sums to the new largest score.
INLINE void weigh(Shape shape, const Unit *unit, int count, bool resumes) {
    Line largest, totals, factors, *scores = unit->scores, *sums = unit->sums;
    each_strip (s)
        largest[s] = resumes ? unit->largest[s] : splat(-INFINITY);
    for (int key = 0; key < count; key++)
        each_strip (s)
            largest[s] = at_least(scores[key][s], largest[s]);
    each_strip (s) {
        factors[s] = resumes ? exponential(unit->largest[s] - largest[s]) : splat(0);
        totals[s] = resumes ? unit->totals[s] * factors[s] : splat(0);
    }
    for (int key = 0; key < count; key++)
        each_strip (s)
            totals[s] += scores[key][s] = exponential(scores[key][s] - largest[s]);
    for (int column = 0; resumes && column < unit->head_size; column++)
        each_strip (s)
            sums[column][s] *= factors[s];
    each_strip (s) {
        unit->largest[s] = largest[s];
        unit->totals[s] = totals[s];
    }
}

INLINE void attend_run(Shape shape, const Unit *block, int key) {
    int count = (int)smaller(RUN_KEYS, block->key_count - key);
    if (key == 0)
        gather_queries(shape, block);
    add_products(shape, (Sum){block->transposed, view_row(block->keys, key), block->keys.stride, sizeof(float), count,
                              block->head_size, block->scores, false});
    weigh(shape, block, count, key > 0);
    add_products(shape, (Sum){block->scores, view_row(block->values, key), sizeof(float), block->values.stride,
                              block->head_size, count, block->sums, key > 0});
    if (key + count == block->key_count)
        scatter_results(shape, block);
}

static void attend_block(const Unit *block, int key) {
    _Static_assert(FLOAT_STRIPS == 4, "a case for each number of strips");
    switch (divide_up(block->query_count, LANES)) {
    case 1:
        attend_run((Shape){1, FLOAT_TOKENS}, block, key);
        break;
    case 2:
        attend_run((Shape){2, FLOAT_TOKENS}, block, key);
        break;
    case 3:
        attend_run((Shape){3, FLOAT_TOKENS}, block, key);
        break;
    default:
        attend_run((Shape){4, FLOAT_TOKENS}, block, key);
    }
}

static View part_of(View view, int row, int column) {
    return (View){(uint8_t *)view_row(view, row) + column * sizeof(float), view.stride};
}

static Unit block_of(Unit group, int index) {
    Unit block = group;
    block.queries = part_of(group.queries, index * BLOCK_QUERIES, 0);
    block.output = part_of(group.output, index * BLOCK_QUERIES, 0);
    block.query_count = (int)smaller(BLOCK_QUERIES, group.query_count - index * BLOCK_QUERIES);
    block.transposed = group.scores + RUN_KEYS + index * block_lines(group.head_size);
    block.sums = block.transposed + head_lines(group.head_size);
    block.largest = block.sums[head_lines(group.head_size)];
    block.totals = block.sums[head_lines(group.head_size) + 1];
    return block;
}

// Rows lie too far apart for the processor to foresee them, so each block prefetches a share of the next run.
static void attend_group(Unit group) {
    const int blocks = (int)divide_up(group.query_count, BLOCK_QUERIES);
    for (int key = 0; key < group.key_count; key += RUN_KEYS)
        for (int index = 0; index < blocks; index++) {
            for (int row = key + RUN_KEYS + index; row < smaller(key + 2 * RUN_KEYS, group.key_count); row += blocks) {
                prefetch_bytes(view_row(group.keys, row), group.head_size * sizeof(float));
                prefetch_bytes(view_row(group.values, row), group.head_size * sizeof(float));
            }
            Unit block = block_of(group, index);
            attend_block(&block, key);
        }
}

// Padding has groups of its own, since it sees fewer keys.
static int group_count(const Span *span) {
    return (int)(divide_up(span->count - span->padding, GROUP_QUERIES) + divide_up(span->padding, GROUP_QUERIES));
}

static Unit group_at(const Job *job, int span_index, int item, Line *scratch) {
    const Call *call = job->call;
    const AttendSpan *attend = &call->node->attend_span;
    const Span *span = &call->step->spans[span_index];
    int head = item / group_count(span), first = item % group_count(span) * GROUP_QUERIES;
    int end = span->count - span->padding, size = job->head_size, row = span->first_row;
    if (first >= end) {
        first -= (int)round_up(end, GROUP_QUERIES) - end;
        end = span->count;
    }
    int shared = head / (attend->head_count / attend->kv_head_count) * size;
    return (Unit){part_of(call->inputs[0], row + first, head * size),
                  part_of(call->inputs[1], row, shared),
                  part_of(call->inputs[2], row, shared),
                  part_of(call->output, row + first, head * size),
                  (int)smaller(GROUP_QUERIES, end - first),
                  span_visible_count(span, first),
                  size,
                  attend->scale,
                  .scores = scratch};
}

static void attend_items(const void *argument, int first, int end, int worker) {
    const Job *job = argument;
    for (int item = first, span = 0; item < end; item++) {
        while (job->first_items[span + 1] <= item)
            span++;
        attend_group(group_at(job, span, item - job->first_items[span], view_row(job->call->scratch, worker)));
    }
}

static void run(const Call *call) {
    const Step *step = call->step;
    const int heads = call->node->attend_span.head_count;
    Job job;
    job.call = call;
    job.head_size = call->node->width / heads;
    job.first_items[0] = 0;
    for (int i = 0; i < step->span_count; i++)
        job.first_items[i + 1] = job.first_items[i] + heads * group_count(&step->spans[i]);
    pool_run(call->pool, attend_items, &job, job.first_items[step->span_count]);
}

const Kernel ISA(attend_span) = {.scratch_bytes = scratch_bytes, .run = run};
