// Attention within whole spans. Each lane holds one query, so keys and values are broadcast from where they lie, the
// softmax needs no horizontal sums, and heads of any size fill the vectors. No lane depends on another.
#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/ops.h"
#include "backend/cpu/kernels/packed.h"

enum { BLOCK_QUERIES = FLOAT_ROWS, RUN_KEYS = 10 * FLOAT_TOKENS };

// One number for each query of a block.
typedef Floats Line[FLOAT_STRIPS];

// An item is one head for a block of one span's queries. A head's blocks follow each other, to share its keys.
typedef struct {
    const Call *call;
    int head_size;
    int first_items[MAX_STEP_TOKENS + 1]; // By span.
} Job;

typedef struct {
    View queries, keys, values, output; // From the block's or the span's first row, and the head's first column.
    int query_count, key_count, head_size;
    float scale;
    Line *scores, *transposed, *sums; // RUN_KEYS of the first, and of the others one for each column of a head.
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

static size_t scratch_bytes(const Call *call) {
    return (RUN_KEYS + 2 * head_lines(call->node->width / call->node->attend_span.head_count)) * sizeof(Line);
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

INLINE void scatter_results(Shape shape, const Unit *unit, const Floats *totals) {
    for (int s = 0; s < shape.strips; s++) {
        Floats inverse = 1 / totals[s];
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
INLINE void weigh(Shape shape, const Unit *unit, int count, bool resumes, Floats *largest, Floats *totals) {
    Line before, factors;
    each_strip (s)
        before[s] = largest[s];
    for (int key = 0; key < count; key++)
        each_strip (s)
            largest[s] = at_least(unit->scores[key][s], largest[s]);
    each_strip (s) {
        factors[s] = exponential(before[s] - largest[s]);
        totals[s] *= factors[s];
    }
    for (int key = 0; key < count; key++)
        each_strip (s)
            totals[s] += unit->scores[key][s] = exponential(unit->scores[key][s] - largest[s]);
    for (int column = 0; resumes && column < unit->head_size; column++)
        each_strip (s)
            unit->sums[column][s] *= factors[s];
}

// Rows lie too far apart for the processor to foresee them.
INLINE void prefetch_heads(View rows, int first, int end, int head_size) {
    for (int row = first; row < end; row++)
        for (size_t byte = 0; byte < head_size * sizeof(float); byte += ALIGNMENT)
            prefetch((uint8_t *)view_row(rows, row) + byte);
}

INLINE void attend_block(Shape shape, const Unit *unit) {
    Line largest, totals;
    each_strip (s) {
        largest[s] = splat(-INFINITY);
        totals[s] = splat(0);
    }
    gather_queries(shape, unit);
    for (int key = 0; key < unit->key_count; key += RUN_KEYS) {
        int count = (int)smaller(RUN_KEYS, unit->key_count - key);
        prefetch_heads(unit->values, key, key + count, unit->head_size);
        add_products(shape, (Sum){unit->transposed, view_row(unit->keys, key), unit->keys.stride, sizeof(float), count,
                                  unit->head_size, unit->scores, false});
        prefetch_heads(unit->keys, key + count, (int)smaller(key + 2 * count, unit->key_count), unit->head_size);
        weigh(shape, unit, count, key > 0, largest, totals);
        add_products(shape, (Sum){unit->scores, view_row(unit->values, key), sizeof(float), unit->values.stride,
                                  unit->head_size, count, unit->sums, key > 0});
    }
    scatter_results(shape, unit, totals);
}

static void attend_unit(const Unit *unit) {
    _Static_assert(FLOAT_STRIPS == 4, "a case for each number of strips");
    switch (divide_up(unit->query_count, LANES)) {
    case 1:
        attend_block((Shape){1, FLOAT_TOKENS}, unit);
        break;
    case 2:
        attend_block((Shape){2, FLOAT_TOKENS}, unit);
        break;
    case 3:
        attend_block((Shape){3, FLOAT_TOKENS}, unit);
        break;
    default:
        attend_block((Shape){4, FLOAT_TOKENS}, unit);
    }
}

// Padding has blocks of its own, since it sees fewer keys.
static int block_count(const Span *span) {
    return (int)(divide_up(span->count - span->padding, BLOCK_QUERIES) + divide_up(span->padding, BLOCK_QUERIES));
}

static View part_of(View view, int row, int column) {
    return (View){(uint8_t *)view_row(view, row) + column * sizeof(float), view.stride};
}

static Unit unit_at(const Job *job, int span_index, int item, Line *scratch) {
    const Call *call = job->call;
    const AttendSpan *attend = &call->node->attend_span;
    const Span *span = &call->step->spans[span_index];
    int head = item / block_count(span), first = item % block_count(span) * BLOCK_QUERIES;
    int end = span->count - span->padding, size = job->head_size, row = span->first_row;
    if (first >= end) {
        first -= (int)round_up(end, BLOCK_QUERIES) - end;
        end = span->count;
    }
    int shared = head / (attend->head_count / attend->kv_head_count) * size;
    return (Unit){part_of(call->inputs[0], row + first, head * size),
                  part_of(call->inputs[1], row, shared),
                  part_of(call->inputs[2], row, shared),
                  part_of(call->output, row + first, head * size),
                  (int)smaller(BLOCK_QUERIES, end - first),
                  span_visible_count(span, first),
                  size,
                  attend->scale,
                  scratch,
                  scratch + RUN_KEYS,
                  scratch + RUN_KEYS + head_lines(size)};
}

static void attend_items(const void *argument, int first, int end, int worker) {
    const Job *job = argument;
    for (int item = first, span = 0; item < end; item++) {
        while (job->first_items[span + 1] <= item)
            span++;
        Unit unit = unit_at(job, span, item - job->first_items[span], view_row(job->call->scratch, worker));
        attend_unit(&unit);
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
        job.first_items[i + 1] = job.first_items[i] + heads * block_count(&step->spans[i]);
    pool_run(call->pool, attend_items, &job, job.first_items[step->span_count]);
}

const Kernel ISA(attend_span) = {.scratch_bytes = scratch_bytes, .run = run};
