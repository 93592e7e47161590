// Rearranges stored weights, without loss, as packed.h describes.
#include <math.h>

#include "backend/cpu/kernels/matmul/packed.h"
#include "base/mapping.h"

typedef struct {
    const Weight *weight;
    const Packed *packed;
    View scratch;
} Job;

INLINE void pack_scales(Layout layout, const Unpacked rows[LANES], int block, uint8_t *restrict out) {
    uint8_t *factors = out + factors_offset(layout);
    for (int lane = 0; lane < LANES; lane++) {
        const Unpacked *row = &rows[lane];
        unrolled_for (int i = 0; i < scale_count(layout); i++) {
            uint16_t scale = row->scales[block * scale_count(layout) + i];
            scale >>= layout.scale_kind == SCALE_EACH_RUN ? 7 : 0;
            memcpy(out + scale_bytes(layout) * (i * LANES + lane), &scale, scale_bytes(layout));
        }
        if (layout.has_min)
            memcpy(out + sizeof(uint16_t) * (LANES + lane), &row->mins[block], sizeof(uint16_t));
        unrolled_for (int run = 0; run < factor_count(layout); run++) {
            factors[run * LANES + lane] =
                row->scale_factors[run] | (pairs_factors(layout) ? row->min_factors[run] << 4 : 0);
            if (layout.has_min && !pairs_factors(layout))
                factors[(factor_count(layout) + run) * LANES + lane] = row->min_factors[run];
        }
    }
}

// The first of the block's is the highest bit.
INLINE void pack_shared_bits(Layout layout, const Words *words, uint8_t *out) {
    Words bits = {0};
    for (int word = 0; word < layout.block_length / 4; word += 2)
        bits = bits << 1 | (words[word] >> layout.bits & 1);
    store_words(out, bits);
}

INLINE void pack_group(Layout layout, const Words words[GROUP_WORDS], uint8_t *out) {
    Words vectors[8] = {0};
    const int bits = layout.bits, top_width = bits - 4;
    unrolled_for (int w = 0; w < GROUP_WORDS; w++) {
        const int pair = w % 4;
        const Words nibbles = (words[w] & low_bits(layout)) << (w / 4 * 4);
        if (bits == 8)
            vectors[w] = words[w];
        else if (bits < 3)
            vectors[pair * bits / 4] |= nibbles << (pair * bits % 4);
        else if (pair < bits)
            vectors[pair] |= nibbles;
        else
            unrolled_for (int v = 0; v < 3; v++)
                vectors[v] |= nibbles << (3 - v) & 0x88888888;
        if (bits == 5 || bits == 6)
            vectors[4 + w * top_width / 8] |= (words[w] >> 4 & 0x03030303) << (w * top_width % 8);
    }
    unrolled_for (int v = 0; v < layout.bits; v++)
        store_words(out + v * sizeof(Words), vectors[v]);
}

static void transpose_codes(const Unpacked rows[LANES], int length, Words words[UNPACKED_LENGTH / 4]) {
    for (int first = 0; first < length / 4; first += LANES) {
        Words square[LANES];
        unrolled_for (int lane = 0; lane < LANES; lane++)
            square[lane] = load_words(rows[lane].codes + 4 * first);
        transpose(square);
        unrolled_for (int i = 0; i < LANES; i++)
            words[first + i] = square[i];
    }
}

INLINE void pack_columns(Layout layout, const Unpacked rows[LANES], int length, uint8_t *out) {
    Words words[UNPACKED_LENGTH / 4];
    transpose_codes(rows, length, words);
    int groups = layout.block_length / QUANTISED_GROUP;
    for (int block = 0; block < length / layout.block_length; block++, out += block_bytes(layout)) {
        pack_scales(layout, rows, block, out);
        if (layout.shares_top_bit)
            pack_shared_bits(layout, words, out + shared_bits_offset(layout));
        for (int g = 0; g < groups; g++)
            pack_group(layout, words + (block * groups + g) * GROUP_WORDS,
                       out + codes_offset(layout) + g * group_bytes(layout));
    }
}

#define DEFINE_PACKER(name, panel, ...)                                             \
    static void pack_##name(const Unpacked rows[LANES], int length, uint8_t *out) { \
        pack_columns((Layout){__VA_ARGS__}, rows, length, out);                     \
    }
#define PACKER_ENTRY(name, ...) pack_##name,
EACH_LAYOUT(DEFINE_PACKER)
static void (*const packers[])(const Unpacked rows[LANES], int length, uint8_t *out) = {EACH_LAYOUT(PACKER_ENTRY)};

static void pack_code_strip(const Packed *packed, const uint8_t *const stored[LANES], uint8_t *out) {
    const Format *format = packed->format;
    const size_t stored_step = format_bytes(format, UNPACKED_LENGTH), row_bytes = format_bytes(format, packed->columns);
    const size_t packed_step = UNPACKED_LENGTH / format->block_length * block_bytes(format_layout(format));
    Unpacked rows[LANES] = {0};
    for (size_t first = 0, offset = 0; offset < row_bytes; first += UNPACKED_LENGTH, offset += stored_step) {
        int length = (int)smaller(UNPACKED_LENGTH, packed->columns - (int64_t)first);
        int blocks = length / format->block_length;
        for (int lane = 0; lane < LANES; lane++) {
            for (size_t line = 0; line < stored_step; line += ALIGNMENT)
                prefetch(beyond(stored[0], (intptr_t)(LANES * (row_bytes + offset) + lane * stored_step + line)));
            format->unpack(stored[lane] + offset, blocks, &rows[lane]);
        }
        packers[packed->layout](rows, length, out);
        out += packed_step;
    }
}

// A word is an F32 column, or a pair of 16-bit ones.
static void store_float_word(FormatId type, Words word, uint8_t *out) {
    if (type != FORMAT_F16) {
        store_words(out, word);
        return;
    }
    typedef uint16_t Halves __attribute__((vector_size(2 * LANES)));
    Halves even = __builtin_convertvector(word, Halves), odd = __builtin_convertvector(word >> 16, Halves);
    memcpy(out, &even, sizeof even);
    memcpy(out + FLOAT_ROWS * sizeof(uint16_t), &odd, sizeof odd);
}

void ISA(pack_float_strip)(const Packed *packed, const uint8_t *const stored[LANES], int first_row) {
    FormatId type = packed->format->id;
    size_t bytes = format_bytes(packed->format, packed->columns);
    int in_band = first_row % FLOAT_ROWS;
    uint8_t *out = packed->data + (first_row - in_band) * packed->row_bytes + in_band * (type == FORMAT_F16 ? 2 : 4);
    for (size_t offset = 0; offset < bytes; offset += sizeof(Words)) {
        Words square[LANES];
        for (int lane = 0; lane < LANES; lane++) {
            square[lane] = offset + sizeof(Words) <= bytes ? load_words(stored[lane] + offset) : (Words){0};
            if (offset + sizeof(Words) > bytes)
                memcpy(&square[lane], stored[lane] + offset, bytes - offset);
            prefetch(beyond(stored[0], (intptr_t)(LANES * (bytes + offset) + lane * sizeof(Words))));
        }
        transpose(square);
        for (size_t i = 0; i < LANES && offset + 4 * i < bytes; i++)
            store_float_word(type, square[i], out + (offset + 4 * i) * FLOAT_ROWS);
    }
}

// The kernel does not look for NaNs, so one spoils its scale.
static void pack_f8_scales(const Weight *weight, int weight_row, const uint8_t *stored, const Packed *packed, int row) {
    for (int first = 0; first < packed->columns; first += packed->scale_columns) {
        const size_t count = smaller(packed->scale_columns, packed->columns - first);
        const bool has_nan = memchr(stored + first, 0x7f, count) || memchr(stored + first, 0xff, count);
        *f8_scales(packed, row, first) = has_nan ? NAN : weight_scale(weight, weight_row, first);
    }
}

void ISA(pack_rows)(const Weight *weight, int first, int count, const Packed *packed, uint8_t *scratch) {
    size_t gathered_bytes = ISA(pack_scratch_bytes)(weight) / LANES;
    for (int row = 0; row < count; row += LANES) {
        const uint8_t *stored[LANES];
        for (int lane = 0; lane < LANES; lane++)
            stored[lane] =
                weight_row(weight, (int)smaller(first + row + lane, weight->rows - 1), scratch + lane * gathered_bytes);
        if (format_is_quantised(packed->format))
            pack_code_strip(packed, stored, packed->data + row * packed->row_bytes);
        else
            ISA(pack_float_strip)(packed, stored, row);
        for (int lane = 0; packed->scale_columns && lane < LANES; lane++)
            pack_f8_scales(weight, (int)smaller(first + row + lane, weight->rows - 1), stored[lane], packed,
                           row + lane);
    }
}

static void pack_units(const void *argument, int first, int end, int worker) {
    const Job *job = argument;
    Packed rest = *job->packed;
    rest.data += rest.row_bytes * first * ROW_UNIT;
    ISA(pack_rows)(job->weight, first * ROW_UNIT, (end - first) * ROW_UNIT, &rest, view_row(job->scratch, worker));
}

Packed ISA(packed_shape)(const Weight *weight) {
    const Format *format = weight->format;
    Packed packed = {format, weight->rows, weight->columns,
                     .row_bytes = round_up((int64_t)format_bytes(format, weight->columns), 4)};
    if (format->id == FORMAT_F8) {
        packed.scale_columns = weight->scales.block_columns;
        packed.row_bytes += divide_up(packed.columns, packed.scale_columns) * sizeof(float);
    }
    if (!format_is_quantised(format))
        return packed;
    packed.row_bytes = weight->columns / format->block_length * block_bytes(format_layout(format)) / LANES;
    packed.layout = layout_index(format_layout(format));
    packed.decoding.scale_unit = 1 / (float)(1 << format->scale_shift);
    packed.decoding.gain = weight->scales.data ? weight_scale(weight, 0, 0) : 1;
    for (int i = 0; format->table && i < 16; i++)
        packed.decoding.table[i] = format->table[i] + (1 << (format->table_bits - 1));
    return packed;
}

size_t ISA(pack_scratch_bytes)(const Weight *weight) {
    return weight_is_gathered(weight) ? LANES * format_bytes(weight->format, weight->columns) : 0;
}

void ISA(pack)(const Weight *weight, const Packed *packed, Pool *pool, View scratch) {
    pool_run(pool, pack_units, &(Job){weight, packed, scratch}, (int)divide_up(packed->rows, ROW_UNIT));
    if (weight->in_file)
        mapping_forget(weight->data, weight_extent(weight));
}
