#include "backend/openvino/weights.h"

#include <stdlib.h>

#include "base/mapping.h"
#include "quant/terms.h"

// Codes that index a table are replaced by its entries.
static Element element_of(const Format *format) {
    if (format_is_quantised(format))
        return (format->table ? format->table_bits : format->code_bits) <= 4 ? ELEMENT_U4 : ELEMENT_U8;
    return format->id == FORMAT_F16 ? ELEMENT_F16 : format->id == FORMAT_BF16 ? ELEMENT_BF16 : ELEMENT_F32;
}

static size_t row_bytes(const Weight *weight) {
    Element type = element_of(weight->format);
    size_t columns = weight->columns;
    return type == ELEMENT_U4 ? columns / 2 : type == ELEMENT_U8 ? columns : format_bytes(weight->format, columns);
}

static size_t run_count(const Weight *weight) {
    return format_is_quantised(weight->format) ? weight->columns / weight->format->run_length : 0;
}

// An output matrix that is also the table of embeddings is held once.
static const Piece *find_piece(const Ir *ir, const Weight *weight) {
    const Piece *pieces = BUFFER_ITEMS(&ir->pieces, Piece);
    for (size_t i = 0; i < BUFFER_COUNT(&ir->pieces, Piece); i++) {
        const Weight *other = pieces[i].weight;
        if (other && other->data == weight->data && other->rows == weight->rows && other->columns == weight->columns &&
            other->transposed == weight->transposed && other->interleaved == weight->interleaved &&
            other->run == weight->run && other->step == weight->step)
            return &pieces[i];
    }
    return NULL;
}

static Piece place_stack(Ir *ir, const Projection *stack, int count, size_t rows) {
    const Weight *weight = stack->weight;
    const Piece *known = count == 1 ? find_piece(ir, weight) : NULL;
    if (known)
        return *known;
    size_t run_bytes = run_count(weight) * sizeof(float);
    Piece first = {.offset = ir_reserve(ir, rows * row_bytes(weight))};
    first.scales = ir_reserve(ir, rows * run_bytes);
    first.shifts = ir_reserve(ir, weight->format->has_min ? rows * run_bytes : 0);
    for (size_t i = 0, row = 0; i < (size_t)count; row += stack[i++].weight->rows)
        ir_add_piece(ir, (Piece){first.offset + row * row_bytes(weight), .weight = stack[i].weight,
                                 .scales = first.scales + row * run_bytes, .shifts = first.shifts + row * run_bytes});
    return first;
}

// Without the mark, a plugin would widen the whole constant when it compiles.
static Wire widen_on_use(Ir *ir, Wire stored) {
    static const Layer convert = {"Convert", "destination_type=\"f32\"", .outputs = 1,
                                  .body = "<rt_info><attribute name=\"decompression\" version=\"0\"/></rt_info>"};
    return ir_layer(ir, convert, &stored, 1);
}

static const uint8_t *middle_code(Element type) {
    static const uint8_t of_four_bits = 8, of_eight_bits = 128;
    return type == ELEMENT_U4 ? &of_four_bits : &of_eight_bits;
}

Matrix ir_matrix(Ir *ir, const Projection *stack, int count, Shape leading) {
    const Format *format = stack->weight->format;
    Element type = element_of(format);
    Piece piece = place_stack(ir, stack, count, shape_count(leading));
    Shape whole = shape_join(leading, SHAPE(stack->weight->columns));
    if (!format_is_quantised(format)) {
        Wire stored = ir_stored(ir, type, whole, piece.offset);
        return (Matrix){.weights = type == ELEMENT_F32 ? stored : widen_on_use(ir, stored)};
    }
    Shape runs = shape_join(leading, SHAPE((int64_t)run_count(stack->weight)));
    Wire codes = ir_stored(ir, type, shape_join(runs, SHAPE(format->run_length)), piece.offset);
    Wire middle = ir_constant(ir, type, (Shape){runs.rank + 1, {1, 1, 1, 1}}, middle_code(type));
    Wire levels = LAYER(ir, "Subtract", ir_convert(ir, codes, ELEMENT_F32), ir_convert(ir, middle, ELEMENT_F32));
    Wire scales = ir_stored(ir, ELEMENT_F32, shape_join(runs, SHAPE(1)), piece.scales);
    return (Matrix){ir_reshape(ir, ir_multiply(ir, levels, scales), whole),
                    format->has_min ? ir_stored(ir, ELEMENT_F32, runs, piece.shifts) : 0, format->run_length};
}

Wire ir_run_sums(Ir *ir, Wire x, int columns, Matrix matrix) {
    Wire runs = ir_reshape(ir, x, SHAPE(ANY_SIZE, columns / matrix.run_length, matrix.run_length));
    return LAYER_WITH(ir, "ReduceSum", "keep_dims=\"false\"", runs, ir_sizes(ir, SHAPE(2)));
}

Wire ir_biases(Ir *ir, const Projection *stack, int count, Shape shape) {
    float *biases = NULL;
    for (int i = 0, row = 0; i < count; row += stack[i++].weight->rows)
        if (stack[i].bias && (biases || (biases = ir_allocate(ir, shape_count(shape), sizeof *biases))))
            weight_row_to_floats(stack[i].bias, 0, biases + row);
    return biases ? ir_constant(ir, ELEMENT_F32, shape, biases) : 0;
}

Wire ir_project(Ir *ir, Wire x, const Projection *stack, int count) {
    int rows = 0;
    for (int i = 0; i < count; i++)
        rows += stack[i].weight->rows;
    Matrix matrix = ir_matrix(ir, stack, count, SHAPE(rows));
    Wire product = ir_add(ir, ir_matmul(ir, x, matrix.weights, true), ir_biases(ir, stack, count, SHAPE(1, rows)));
    if (!matrix.shifts)
        return product;
    return ir_add(ir, product, ir_matmul(ir, ir_run_sums(ir, x, stack->weight->columns, matrix), matrix.shifts, true));
}

Wire ir_floats(Ir *ir, const Weight *weight, Shape shape) {
    float *values = weight ? ir_allocate(ir, (size_t)weight->rows * weight->columns, sizeof *values) : NULL;
    for (int row = 0; values && row < weight->rows; row++)
        weight_row_to_floats(weight, row, values + (size_t)row * weight->columns);
    return values ? ir_constant(ir, ELEMENT_F32, shape, values) : 0;
}

typedef struct {
    const Piece *piece;
    uint8_t *buffer, *scratch;
    size_t scratch_bytes; // Of a worker.
} Filling;

static void fill_codes(const Filling *filling, size_t first, const Unpacked *unpacked, int count) {
    const Piece *piece = filling->piece;
    const Format *format = piece->weight->format;
    Element type = element_of(format);
    // Centred codes keep the error of the rounded inputs small.
    int centre = format->has_min ? 1 << (format->code_bits - 1) : 0;
    float *scales = (float *)(filling->buffer + piece->scales), *shifts = (float *)(filling->buffer + piece->shifts);
    for (int run = 0; run < count / format->run_length; run++) {
        size_t at = first / format->run_length + run;
        scales[at] = format_run_scale(format, unpacked, run);
        if (format->has_min)
            shifts[at] = scales[at] * (float)centre - format_run_min(format, unpacked, run);
    }
    uint8_t codes[UNPACKED_LENGTH];
    for (int i = 0, change = *middle_code(type) - centre; i < count; i++)
        codes[i] = (uint8_t)(format_level(format, unpacked->codes[i]) + change);
    if (type == ELEMENT_U8)
        memcpy(filling->buffer + piece->offset + first, codes, count);
    for (int i = 0; type == ELEMENT_U4 && i + 1 < count; i += 2)
        filling->buffer[piece->offset + (first + i) / 2] = (uint8_t)(codes[i] | codes[i + 1] << 4);
}

static void fill_rows(const void *job, int first, int end, int worker) {
    const Filling *filling = job;
    const Weight *weight = filling->piece->weight;
    const Format *format = weight->format;
    for (int row = first; row < end; row++) {
        const uint8_t *stored = weight_row(weight, row, filling->scratch + worker * filling->scratch_bytes);
        if (!format_is_quantised(format))
            memcpy(filling->buffer + filling->piece->offset + row * row_bytes(weight), stored, row_bytes(weight));
        for (int column = 0; format_is_quantised(format) && column < weight->columns; column += UNPACKED_LENGTH) {
            int count = (int)smaller(UNPACKED_LENGTH, weight->columns - column);
            Unpacked unpacked;
            format->unpack(stored + format_bytes(format, column), count / format->block_length, &unpacked);
            fill_codes(filling, (size_t)row * weight->columns + column, &unpacked, count);
        }
    }
}

static void forget(const Weight *weight) {
    if (weight->in_file)
        mapping_forget(weight->data, weight_extent(weight));
}

static bool fill_piece(const Piece *piece, uint8_t *buffer, Pool *pool, Error *error) {
    if (!piece->weight)
        return memcpy(buffer + piece->offset, piece->bytes, piece->size);
    size_t scratch_bytes = piece->weight->columns * sizeof(float);
    Filling filling = {piece, buffer, calloc(pool_thread_count(pool), scratch_bytes), scratch_bytes};
    if (!filling.scratch)
        return fail_memory(error);
    pool_run(pool, fill_rows, &filling, piece->weight->rows);
    free(filling.scratch);
    forget(piece->weight);
    return true;
}

bool ir_fill_weights(const Ir *ir, uint8_t *buffer, int threads, Error *error) {
    Pool *pool = pool_open(threads, error);
    bool done = pool != NULL;
    for (size_t i = 0; done && i < BUFFER_COUNT(&ir->pieces, Piece); i++)
        done = fill_piece(&BUFFER_ITEMS(&ir->pieces, Piece)[i], buffer, pool, error);
    pool_close(pool);
    return done;
}

static inline Digest digest_round(Digest digest, const uint8_t *bytes, size_t size) {
    uint64_t words[COUNT_OF(digest.lanes)] = {0};
    memcpy(words, bytes, size);
    return (Digest){{hash_add(digest.lanes[0], words[0]), hash_add(digest.lanes[1], words[1]),
                     hash_add(digest.lanes[2], words[2]), hash_add(digest.lanes[3], words[3])}};
}

void digest_add(Digest *digest, const void *bytes, size_t size) {
    const uint8_t *next = bytes;
    Digest own = digest_round(*digest, (const uint8_t *)&size, sizeof size);
    for (; size > sizeof own; size -= sizeof own, next += sizeof own)
        own = digest_round(own, next, sizeof own);
    *digest = digest_round(own, next, size);
}

static bool digest_weight(const Weight *weight, Digest *digest, Error *error) {
    void *scratch = calloc(weight->columns, sizeof(float));
    if (!scratch)
        return fail_memory(error);
    digest_add(digest, weight->format->name, strlen(weight->format->name));
    for (int row = 0; row < weight->rows; row++)
        digest_add(digest, weight_row(weight, row, scratch), format_bytes(weight->format, weight->columns));
    free(scratch);
    forget(weight);
    return true;
}

bool ir_digest_weights(const Ir *ir, Digest *digest, Error *error) {
    for (size_t i = 0; i < BUFFER_COUNT(&ir->pieces, Piece); i++) {
        const Piece *piece = &BUFFER_ITEMS(&ir->pieces, Piece)[i];
        digest_add(digest, &piece->offset, sizeof piece->offset);
        if (!piece->weight)
            digest_add(digest, piece->bytes, piece->size);
        else if (!digest_weight(piece->weight, digest, error))
            return false;
    }
    return true;
}
