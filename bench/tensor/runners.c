// Each library's op, with its operands, ready to be run again and again.
#include <stdlib.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "bench.h"
#include "tensor/type.h"

enum { MOST_ARGUMENTS = 24, PATTERN = 4099, STAGGER = 1088 };

static const dnnl_data_type_t their_types[] = {[INLAY_F32] = dnnl_f32, [INLAY_F16] = dnnl_f16, [INLAY_BF16] = dnnl_bf16,
                                               [INLAY_S32] = dnnl_s32, [INLAY_S8] = dnnl_s8,   [INLAY_U8] = dnnl_u8};

dnnl_engine_t engine;
static Buffer blocks, descriptors; // Of the current case.

// Blocks start at different places in their pages, so that they do not all compete for the same sets of the cache.
void *random_data(inlay_type type, size_t bytes) {
    const size_t skipped = BUFFER_COUNT(&blocks, inlay_buffer) * STAGGER, size = type_bytes(type);
    inlay_buffer block = {memory_reserve(skipped + bytes + 1), skipped + bytes + 1};
    must(block.data && buffer_append(&blocks, &block, sizeof block), "allocating");
    uint8_t *data = (uint8_t *)block.data + skipped;
    for (uint32_t i = 0, state = 1; i < PATTERN && i < bytes / size; i++) {
        state = state * 1664525 + 1013904223;
        const double value = state * 0x1p-31 - 1;
        element_write(type, data, i, type_is_float(type) ? value / 16 : value * 100 + (type == INLAY_U8 ? 100 : 0));
    }
    for (size_t done = PATTERN * size; done < bytes; done *= 2)
        memcpy(data + done, data, smaller((int64_t)done, (int64_t)(bytes - done)));
    return data;
}

void release_case(void) {
    for (size_t i = 0; i < BUFFER_COUNT(&blocks, inlay_buffer); i++)
        memory_release(BUFFER_ITEMS(&blocks, inlay_buffer)[i].data, BUFFER_ITEMS(&blocks, inlay_buffer)[i].size);
    for (size_t i = 0; i < BUFFER_COUNT(&descriptors, void *); i++)
        dnnl_memory_desc_destroy(BUFFER_ITEMS(&descriptors, void *)[i]);
    buffer_free(&blocks);
    buffer_free(&descriptors);
}

inlay_descriptor describe(inlay_type type, int rank, const int64_t *sizes, const char *tag) {
    inlay_descriptor descriptor;
    MUST(inlay_describe(&descriptor, type, rank, sizes, tag));
    return descriptor;
}

inlay_value random_constant(inlay_graph *graph, inlay_type type, int rank, const int64_t *sizes) {
    const inlay_descriptor descriptor = describe(type, rank, sizes, NULL);
    const int64_t bytes = inlay_descriptor_size(&descriptor);
    return inlay_graph_constant(graph, &descriptor, random_data(type, bytes), bytes);
}

dnnl_memory_desc_t their_descriptor(inlay_type type, int rank, const int64_t *sizes, dnnl_format_tag_t tag) {
    dnnl_memory_desc_t descriptor;
    MUST(dnnl_memory_desc_create_with_tag(&descriptor, rank, sizes, their_types[type], tag));
    must(buffer_append(&descriptors, &descriptor, sizeof(void *)), "allocating");
    return descriptor;
}

typedef struct {
    inlay_program *program;
    inlay_buffer buffers[MOST_ARGUMENTS];
    int count;
} Ours;

static void run_ours(void *state) {
    const Ours *ours = state;
    MUST(inlay_run(ours->program, ours->buffers, ours->count));
}

static void close_ours(void *state) {
    inlay_program_close(((Ours *)state)->program);
    free(state);
}

Runner ours_compile(inlay_graph *graph) {
    Ours *ours = calloc(1, sizeof *ours);
    must(ours && (ours->program = inlay_compile(graph, &compile_options)), "compiling");
    inlay_graph_close(graph);
    for (const inlay_descriptor *argument; (argument = inlay_program_argument(ours->program, ours->count));) {
        const int64_t bytes = inlay_descriptor_size(argument);
        ours->buffers[ours->count++] = (inlay_buffer){random_data(argument->type, bytes), bytes};
    }
    return (Runner){run_ours, close_ours, ours};
}

typedef struct {
    dnnl_primitive_t primitive;
    dnnl_stream_t stream;
    dnnl_exec_arg_t arguments[MOST_ARGUMENTS];
    int count;
} Theirs;

static void run_theirs(void *state) {
    const Theirs *theirs = state;
    MUST(dnnl_primitive_execute(theirs->primitive, theirs->stream, theirs->count, theirs->arguments));
}

static void close_theirs(void *state) {
    Theirs *theirs = state;
    for (int i = 0; i < theirs->count; i++)
        dnnl_memory_destroy(theirs->arguments[i].memory);
    dnnl_primitive_destroy(theirs->primitive);
    dnnl_stream_destroy(theirs->stream);
    free(theirs);
}

static void add_argument(Theirs *theirs, int name, const_dnnl_memory_desc_t descriptor) {
    dnnl_data_type_t their_type;
    MUST(dnnl_memory_desc_query(descriptor, dnnl_query_data_type, &their_type));
    inlay_type type = INLAY_U8;
    while (type > INLAY_F32 && their_types[type] != their_type)
        type--;
    dnnl_exec_arg_t *argument = &theirs->arguments[theirs->count++];
    argument->arg = name;
    MUST(dnnl_memory_create(&argument->memory, descriptor, engine,
                            random_data(type, dnnl_memory_desc_get_size(descriptor))));
}

static Theirs *open_theirs(dnnl_primitive_desc_t description) {
    Theirs *theirs = calloc(1, sizeof *theirs);
    must(theirs, "allocating");
    MUST(dnnl_primitive_create(&theirs->primitive, description));
    MUST(dnnl_stream_create(&theirs->stream, engine, dnnl_stream_default_flags));
    return theirs;
}

// An RNN's weights may hold more than numbers, so they come from oneDNN's own reorder.
static void pack_rnn_weights(dnnl_memory_t weights, const_dnnl_memory_desc_t packed,
                             const_dnnl_primitive_attr_t quantising) {
    const dnnl_dims_t *sizes;
    MUST(dnnl_memory_desc_query(packed, dnnl_query_dims, (void *)&sizes));
    dnnl_memory_desc_t plain = their_descriptor(INLAY_F32, 5, *sizes, dnnl_ldigo);
    dnnl_primitive_desc_t description;
    MUST(dnnl_reorder_primitive_desc_create(&description, plain, engine, packed, engine, quantising));
    Theirs *reorder = open_theirs(description);
    add_argument(reorder, DNNL_ARG_SRC, plain);
    reorder->arguments[1] = (dnnl_exec_arg_t){DNNL_ARG_DST, weights};
    MUST(dnnl_primitive_execute(reorder->primitive, reorder->stream, 2, reorder->arguments));
    close_theirs(reorder);
    dnnl_primitive_desc_destroy(description);
}

Runner theirs_create(dnnl_primitive_desc_t description, const_dnnl_primitive_attr_t quantising) {
    static const int names[] = {DNNL_ARG_SRC_0,     DNNL_ARG_SRC_1,     DNNL_ARG_SRC_2,    DNNL_ARG_WEIGHTS_0,
                                DNNL_ARG_WEIGHTS_1, DNNL_ARG_BIAS,      DNNL_ARG_DST_0,    DNNL_ARG_DST_1,
                                DNNL_ARG_DST_2,     DNNL_ARG_DIFF_SRC,  DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS,
                                DNNL_ARG_WORKSPACE, DNNL_ARG_SCRATCHPAD};
    dnnl_primitive_kind_t kind;
    MUST(dnnl_primitive_desc_query(description, dnnl_query_primitive_kind, 0, &kind));
    Theirs *theirs = open_theirs(description);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const_dnnl_memory_desc_t descriptor =
            dnnl_primitive_desc_query_md(description, dnnl_query_exec_arg_md, names[i]);
        if (!descriptor || !dnnl_memory_desc_get_size(descriptor))
            continue;
        add_argument(theirs, names[i], descriptor);
        if (kind == dnnl_rnn && (names[i] == DNNL_ARG_WEIGHTS_0 || names[i] == DNNL_ARG_WEIGHTS_1))
            pack_rnn_weights(theirs->arguments[theirs->count - 1].memory, descriptor, quantising);
    }
    dnnl_primitive_desc_destroy(description);
    return (Runner){run_theirs, close_theirs, theirs};
}

void theirs_add(Runner theirs, int name, const_dnnl_memory_desc_t descriptor) {
    add_argument(theirs.state, name, descriptor);
}
