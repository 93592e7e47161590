// Reorders of data and weights, as a network's edges and its loading need them.
#include <dnnl_debug.h>
#include <stdio.h>

#include "bench.h"
#include "tensor/type.h"

typedef struct {
    int64_t sizes[5];
    inlay_type from_type;
    dnnl_format_tag_t from;
    inlay_type to_type;
    dnnl_format_tag_t to;
    bool scaled; // Along the first axis.
} Case;

static const Case cases[] = {
    {{1, 256, 56, 56}, INLAY_F32, dnnl_nchw, INLAY_F32, dnnl_nChw16c, false},
    {{1, 256, 56, 56}, INLAY_F32, dnnl_nChw16c, INLAY_F32, dnnl_nchw, false},
    {{1, 256, 56, 56}, INLAY_F32, dnnl_nhwc, INLAY_F32, dnnl_nChw16c, false},
    {{8, 512, 7, 7}, INLAY_F32, dnnl_nchw, INLAY_F32, dnnl_nhwc, false},
    {{1, 64, 14, 14}, INLAY_F32, dnnl_nhwc, INLAY_F32, dnnl_nchw, false},
    {{1, 3, 224, 224}, INLAY_F32, dnnl_nchw, INLAY_F32, dnnl_nhwc, false},
    {{1, 3, 224, 224}, INLAY_U8, dnnl_nhwc, INLAY_F32, dnnl_nchw, false},
    {{4, 40, 28, 28}, INLAY_F32, dnnl_nChw8c, INLAY_F32, dnnl_nChw16c, false},
    {{1, 128, 28, 28}, INLAY_F32, dnnl_nchw, INLAY_U8, dnnl_nhwc, true},
    {{1, 128, 28, 28}, INLAY_S8, dnnl_nhwc, INLAY_F32, dnnl_nhwc, true},
    {{1, 128, 28, 28}, INLAY_BF16, dnnl_nchw, INLAY_BF16, dnnl_nChw16c, false},
    {{256, 256, 3, 3}, INLAY_F32, dnnl_oihw, INLAY_F32, dnnl_OIhw16i16o, false},
    {{256, 256, 3, 3}, INLAY_F32, dnnl_oihw, INLAY_BF16, dnnl_OIhw8i16o2i, false},
    {{256, 256, 3, 3}, INLAY_F32, dnnl_oihw, INLAY_S8, dnnl_OIhw4i16o4i, true},
    {{512, 1, 1, 3, 3}, INLAY_F32, dnnl_goihw, INLAY_F32, dnnl_Goihw16g, false},
    {{1024, 1024}, INLAY_F32, dnnl_ab, INLAY_F32, dnnl_ba, false},
    {{1024, 1024}, INLAY_F32, dnnl_ab, INLAY_BF16, dnnl_ab, false},
    {{1024, 1024}, INLAY_S8, dnnl_ab, INLAY_S8, dnnl_BA16a64b4a, false},
    {{1000, 333}, INLAY_S8, dnnl_ab, INLAY_S8, dnnl_ba, false},
};

static int rank_of(const Case *own) {
    return own->sizes[4] ? 5 : own->sizes[2] ? 4 : 2;
}

static Runner ours(const Case *own) {
    const int rank = rank_of(own);
    const inlay_descriptor from = describe(own->from_type, rank, own->sizes, dnnl_fmt_tag2str(own->from));
    const inlay_descriptor to = describe(own->to_type, rank, own->sizes, dnnl_fmt_tag2str(own->to));
    inlay_graph *graph = inlay_graph_open();
    const inlay_value x = inlay_graph_input(graph, &from);
    const inlay_value scales =
        own->scaled ? random_constant(graph, INLAY_F32, rank, (int64_t[]){own->sizes[0], 1, 1, 1, 1}) : 0;
    inlay_graph_output(graph, inlay_reorder(graph, x, &to, scales, INLAY_ROUND_NEAREST_EVEN), &to);
    return ours_compile(graph);
}

static Runner theirs(const Case *own) {
    dnnl_primitive_attr_t attributes;
    dnnl_primitive_desc_t description;
    MUST(dnnl_primitive_attr_create(&attributes));
    if (own->scaled)
        MUST(dnnl_primitive_attr_set_scales_mask(attributes, DNNL_ARG_SRC, own->sizes[0] > 1));
    MUST(dnnl_reorder_primitive_desc_create(
        &description, their_descriptor(own->from_type, rank_of(own), own->sizes, own->from), engine,
        their_descriptor(own->to_type, rank_of(own), own->sizes, own->to), engine, attributes));
    dnnl_primitive_attr_destroy(attributes);
    Runner runner = theirs_create(description, NULL);
    if (own->scaled)
        theirs_add(runner, DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC, their_descriptor(INLAY_F32, 1, own->sizes, dnnl_a));
    return runner;
}

void bench_reorder(void) {
    for (const Case *own = cases; own < cases + COUNT_OF(cases); own++) {
        char name[96];
        snprintf(name, sizeof name, "%dx%d %s %s > %s %s", (int)own->sizes[0], (int)own->sizes[1],
                 type_name(own->from_type), dnnl_fmt_tag2str(own->from), type_name(own->to_type),
                 dnnl_fmt_tag2str(own->to));
        if (wanted(name))
            race(name, ours(own), theirs(own), 0);
    }
    floor_of_mean(1.1);
    floor_of_worst(0.7);
}
