#include "backends/check.h"

typedef struct {
    int heads, kv_heads, size;
    float scale;
    int tokens, padding;
} Shape;

// Inputs lie within ±1. An error in a score is a relative one in its weight; weights and their total are each rounded
// once a key, and again whenever the largest score grows.
static double attention_bound(Shape shape) {
    double score_error = (shape.size + 4) * ROUNDING * shape.size * shape.scale + 8 * ROUNDING;
    return 2 * score_error + 3 * (shape.tokens + 16) * ROUNDING;
}

CHECKS(span_attention) {
    static const Shape shapes[] = {
        // heads, KV heads, size, scale, tokens, padding
        {1, 1, 1, 1, 1, 0},      {3, 3, 32, 0.18f, 15, 0}, {2, 1, 72, 0.12f, 33, 0},
        {6, 2, 13, 0.5f, 65, 0}, {2, 2, 16, 9, 130, 0},    {1, 1, 3, 2, 530, 0},
        {2, 2, 5, 1, 90, 7},     {1, 1, 7, 1, 140, 76},    {1, 1, 2, 1, 530, 270},
    };
    for (const Shape *s = shapes; s < shapes + COUNT_OF(shapes); s++) {
        Sketch *sketch =
            begin("%d heads on %d of %d, %d tokens, %d padding", s->heads, s->kv_heads, s->size, s->tokens, s->padding);
        Value queries = random_input(sketch, s->heads * s->size), keys = random_input(sketch, s->kv_heads * s->size);
        Value values = random_input(sketch, s->kv_heads * s->size);
        Node node = {OP_ATTEND_SPAN, {queries, keys, values}, .attend_span = {s->heads, s->kv_heads, s->scale}};
        check(sketch, put(sketch, node),
              (Trial){s->tokens, .bound = attention_bound(*s), .whole = s->tokens, .padding = s->padding});
    }
}

// Some tokens of a causal sequence that all see each other, as an image's do.
CHECKS(bidirectional_attention) {
    static const struct {
        int tokens, whole, window;
    } cases[] = {{9, 9, 0}, {70, 30, 0}, {300, 100, 0}, {300, 100, 40}, {560, 530, 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Sketch *sketch = begin("the last %d of %d, window %d", cases[i].whole, cases[i].tokens, cases[i].window);
        Value keys = random_input(sketch, 3), values = random_input(sketch, 2), queries = random_input(sketch, 6);
        Value store = put(sketch, (Node){OP_STORE, {keys, values}, .store = {1, .window = cases[i].window}});
        check(sketch, put(sketch, (Node){OP_ATTEND, {queries, store}, .attend = {2, .scale = 1}}),
              (Trial){cases[i].tokens, .bound = attention_bound((Shape){2, 1, 3, 1, cases[i].tokens, 0}),
                      .whole = cases[i].whole});
    }
}

CHECKS(pooling) {
    for (Pooling pooling = POOL_MEAN; pooling <= POOL_MAX; pooling++)
        for (int tokens = 1; tokens < 1000; tokens *= 23) {
            Sketch *sketch = begin("kind %d of %d tokens", pooling, tokens);
            check(sketch, put(sketch, (Node){OP_POOL, {random_input(sketch, 37)}, .pooling = pooling}),
                  (Trial){tokens, (int)smaller(tokens, 4), pooling == POOL_MEAN ? (tokens + 1) * ROUNDING : 0,
                          .lacks_nan = pooling == POOL_FIRST, .whole = tokens});
        }
}

CHECKS(long_span_matmul) {
    Sketch *sketch = begin("with a residual");
    Value x = random_input(sketch, 5), product = random_matmul(sketch, x, "weight", FORMAT_F32, 5);
    check(sketch, put(sketch, (Node){OP_ADD, .inputs = {product, x}}),
          (Trial){1100, .bound = 7 * (5 * LARGEST_WEIGHT + 1) * ROUNDING, .whole = 1100});
}
