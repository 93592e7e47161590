// The one loop that multiplies quantised weights by quantised inputs. For each run of codes, in ascending K:
//
//     sum = fma(float(exact integer dot product) × weight scale, input scale, sum)
//
// and, after each group, one more fma for each run's min. It reads packed strips, or a panel that was expanded from
// them.
#pragma once

#include "backend/cpu/kernels/matmul/packed.h"

enum { MOST_STRIPS = 4 };
_Static_assert(STREAMED_TOKENS >= TILE_TOKENS, "a tile's arrays are too small");

typedef struct {
    Floats scale, offset;
} RunScale;

// A strip's group with a byte for each code, and its scales as floats.
typedef struct {
    Words codes[GROUP_WORDS];
    RunScale runs[2];
    Floats addends[2];
} Expanded;

typedef struct {
    const uint8_t *packed; // The first strip.
    size_t strip_step;     // In bytes.
    const Decoding *decoding;
    Expanded *panel; // [group][TILE_STRIPS]
    unsigned first_group, end_group;
    const void *const *inputs;
    const Floats *carried; // [token][strip], from the groups before the first
    float *sums;
    size_t token_step; // In floats.
    // For each group, a tile prefetches this many bytes of each strip that is yet to come.
    const uint8_t *upcoming;
    size_t upcoming_step;
    unsigned turning_group; // Where a streamed tile starts to prefetch the strips that follow its own.
    intptr_t inputs_ahead;  // From each input to the next tile's, if inputs are evenly spaced.
} CodeTile;

INLINE const uint8_t *block_of(Layout layout, const uint8_t *strip, unsigned group) {
    return strip + group / (layout.block_length / QUANTISED_GROUP) * block_bytes(layout);
}

INLINE unsigned place_in_block(Layout layout, unsigned group) {
    return group % (layout.block_length / QUANTISED_GROUP);
}

INLINE const uint8_t *codes_of(Layout layout, const uint8_t *strip, unsigned group) {
    return block_of(layout, strip, group) + codes_offset(layout) + place_in_block(layout, group) * group_bytes(layout);
}

INLINE Words unpack_pair(Layout layout, const uint8_t *codes, int pair) {
    if (layout.bits < 3)
        return load_words(codes + pair * layout.bits / 4 * sizeof(Words)) >> (pair * layout.bits % 4);
    if (pair < layout.bits)
        return load_words(codes + pair * sizeof(Words));
    Words bits = (load_words(codes) >> 3 & 0x11111111) | (load_words(codes + sizeof(Words)) >> 2 & ~0x11111111);
    return (bits & 0x33333333) | (load_words(codes + 2 * sizeof(Words)) >> 1 & ~0x33333333);
}

INLINE Words unpack_top_bits(Layout layout, const uint8_t *strip, unsigned group, int word) {
    if (layout.shares_top_bit) {
        Words bits = load_words(block_of(layout, strip, group) + shared_bits_offset(layout));
        bits = bits << (place_in_block(layout, group) * GROUP_WORDS / 2) << (word / 2);
        return (Words)((Ints)bits >> 31) & (0x01010101 << layout.bits);
    }
    if (layout.bits <= 4)
        return (Words){0};
    int width = layout.bits - 4, shift = word * width % 8;
    Words top = load_words(codes_of(layout, strip, group) + (4 + word * width / 8) * sizeof(Words));
    return (shift < 4 ? top << (4 - shift) : top >> (shift - 4)) & (width == 1 ? 0x10101010 : 0x30303030);
}

INLINE Words unpack_word(Layout layout, const Decoding *decoding, const uint8_t *strip, unsigned group, int word) {
    if (layout.bits == 8)
        return load_words(codes_of(layout, strip, group) + word * sizeof(Words));
    Words codes = unpack_pair(layout, codes_of(layout, strip, group), word % 4) >> (word / 4 * 4) & low_bits(layout);
    codes |= unpack_top_bits(layout, strip, group, word);
    return layout.table_bits ? look_up_bytes(decoding->table, codes) : codes;
}

// Part 0 is the scale, and part 1 the min.
INLINE Floats unpack_scale(Layout layout, const uint8_t *strip, unsigned group, int run, int part) {
    const uint8_t *block = block_of(layout, strip, group);
    const size_t index = place_in_block(layout, group) * runs_in_group(layout) + run;
    if (layout.scale_kind == SCALE_EXPONENT)
        return (Floats)((Words)widen_bytes(block) << 24 >> 1) * 0.5f;
    if (layout.scale_kind == SCALE_EACH_RUN)
        return (Floats)((Words)widen_bytes(block + index * LANES) << 24 >> 4) * 0x1p112f;
    Floats scale = widen_halves(block + sizeof(uint16_t) * LANES * part);
    if (!factor_count(layout))
        return scale;
    const uint8_t *factors = block + factors_offset(layout) + index * LANES;
    Ints factor = pairs_factors(layout) ? widen_bytes(factors) >> (4 * part) & 15
                                        : widen_bytes(factors + part * factor_count(layout) * LANES);
    return scale * __builtin_convertvector(factor, Floats);
}

INLINE RunScale unpack_run_scale(Layout layout, const Decoding *decoding, const uint8_t *strip, unsigned group,
                                 int run) {
    Floats scale = unpack_scale(layout, strip, group, run, 0);
    if (layout.table_bits && factor_count(layout))
        scale *= decoding->scale_unit;
    return (RunScale){scale, dot_offset(scale)};
}

// Five-bit codes are centred even where they have a min, which keeps AVX2's sums within 16 bits.
INLINE Floats unpack_addend(Layout layout, const uint8_t *strip, unsigned group, int run) {
    Floats addend = -unpack_scale(layout, strip, group, run, 1);
    if (run < runs_in_group(layout) - 1) // The last run's addend meets the sum of the whole group.
        return addend + unpack_scale(layout, strip, group, run + 1, 1);
    return layout.bits == 5 ? multiply_add(unpack_scale(layout, strip, group, 0, 0), splat(16), addend) : addend;
}

INLINE Words start_of(Layout layout, const Group *input, int run) {
    if (layout.bits <= 4 && layout.has_min)
        return dot_start((CodeSum){0, 0}, 0) + (Words){0};
    const int bits = value_bits(layout);
    const bool split = runs_in_group(layout) == 2;
    const Words start = splat_word(split       ? &input->start_6[run]
                                   : bits == 4 ? &input->start_4
                                   : bits == 8 ? &input->start_8
                                               : &input->start_5);
    return bits == 7 ? dot_raise_start(start, split ? 2 : 4) : start;
}

// What a run's addend multiplies.
INLINE float sum_for(Layout layout, const Group *input, int run) {
    return run < runs_in_group(layout) - 1 ? input->first_half_sum : input->sum;
}

INLINE void expand_panel(Layout layout, const CodeTile *given) {
    const CodeTile tile = *given;
    const Decoding decoding = *tile.decoding;
    Expanded *out = tile.panel;
    for (unsigned group = tile.first_group; group < tile.end_group; group++) {
        for (int s = 0; s < TILE_STRIPS; s++, out++) {
            const uint8_t *strip = tile.packed + s * tile.strip_step;
            Expanded expanded;
            unrolled_for (int word = 0; word < GROUP_WORDS; word++)
                expanded.codes[word] = unpack_word(layout, &decoding, strip, group, word);
            unrolled_for (int word = 0; word < GROUP_WORDS; word++)
                out->codes[word] = expanded.codes[word];
            unrolled_for (int run = 0; run < runs_in_group(layout); run++) {
                out->runs[run] = unpack_run_scale(layout, &decoding, strip, group, run);
                if (layout.has_min)
                    out->addends[run] = unpack_addend(layout, strip, group, run);
            }
        }
    }
}

// Fixed when a tile is compiled.
typedef struct {
    Layout layout;
    bool expanded;
    int strips, tokens;
} TileShape;

// Where a tile has got to.
typedef struct {
    const uint8_t *strips[MOST_STRIPS];
    const Decoding *decoding;
    const Expanded *panel;
    const Group *inputs[STREAMED_TOKENS];
    unsigned group;
    Floats sums[MOST_STRIPS][STREAMED_TOKENS];
} Cursor;

INLINE void add_run(TileShape shape, Cursor *at, int run) {
    const Layout layout = shape.layout;
    const int words = GROUP_WORDS / runs_in_group(layout);
    if (shape.expanded && run > 0) // Or the first run's input scales are kept, in registers that the codes need.
        __asm__ volatile("" ::: "memory");
    Words dots[MOST_STRIPS][STREAMED_TOKENS], codes[MOST_STRIPS];
    each_token (t)
        each_strip (s)
            dots[s][t] = start_of(layout, &at->inputs[t][at->group], run);
    unrolled_for (int word = run * words; word < (run + 1) * words; word++) {
        each_strip (s)
            codes[s] = shape.expanded ? at->panel[s].codes[word]
                                      : unpack_word(layout, at->decoding, at->strips[s], at->group, word);
        each_token (t) {
            Words input = splat_word(at->inputs[t][at->group].codes + 4 * word);
            each_strip (s)
                dots[s][t] = dot_add(dots[s][t], codes[s], input, value_bits(layout));
        }
    }
    Floats products[MOST_STRIPS][STREAMED_TOKENS];
    each_strip (s) {
        RunScale run_scale = shape.expanded ? at->panel[s].runs[run]
                                            : unpack_run_scale(layout, at->decoding, at->strips[s], at->group, run);
        each_token (t) {
            products[s][t] = dot_scale(dots[s][t], run_scale.scale, run_scale.offset, value_bits(layout));
            SETTLE(products[s][t]);
        }
    }
    each_token (t) {
        Floats input_scale = splat(at->inputs[t][at->group].scale);
        each_strip (s) {
            at->sums[s][t] = multiply_add(products[s][t], input_scale, at->sums[s][t]);
            SETTLE(at->sums[s][t]);
        }
    }
}

INLINE void add_mins(TileShape shape, Cursor *at, int run) {
    Floats addends[MOST_STRIPS];
    each_strip (s)
        addends[s] =
            shape.expanded ? at->panel[s].addends[run] : unpack_addend(shape.layout, at->strips[s], at->group, run);
    each_token (t) {
        Floats input_sum = splat(sum_for(shape.layout, &at->inputs[t][at->group], run));
        each_strip (s)
            at->sums[s][t] = multiply_add(addends[s], input_sum, at->sums[s][t]);
    }
}

INLINE void code_tile(TileShape shape, const CodeTile *tile) {
    Cursor at;
    at.panel = tile->panel;
    at.decoding = tile->decoding;
    each_strip (s)
        at.strips[s] = tile->packed + s * tile->strip_step;
    each_token (t)
        at.inputs[t] = tile->inputs[t];
    each_token (t)
        each_strip (s)
            at.sums[s][t] = shape.expanded && tile->first_group ? tile->carried[t * TILE_STRIPS + s] : splat(0);
    const uint8_t *upcoming = tile->upcoming;
    for (at.group = tile->first_group; at.group < tile->end_group; at.group++) {
        if (!shape.expanded && at.group == tile->turning_group)
            upcoming = beyond(tile->packed, (intptr_t)(shape.strips * tile->strip_step));
        for (size_t line = 0; line < tile->upcoming_step; line += ALIGNMENT)
            each_strip (s)
                prefetch(beyond(upcoming, (intptr_t)(s * tile->strip_step + line)));
        upcoming = beyond(upcoming, (intptr_t)tile->upcoming_step);
        each_token (t)
            if (shape.expanded)
                __builtin_prefetch(beyond(&at.inputs[t][at.group], tile->inputs_ahead));
        unrolled_for (int run = 0; run < runs_in_group(shape.layout); run++)
            add_run(shape, &at, run);
        unrolled_for (int run = 0; run < runs_in_group(shape.layout) * shape.layout.has_min; run++)
            add_mins(shape, &at, run);
        if (shape.expanded)
            at.panel += TILE_STRIPS;
    }
    float *sums = tile->sums;
    const size_t token_step = tile->token_step;
    each_token (t)
        each_strip (s)
            store(sums + t * token_step + s * LANES, at.sums[s][t]);
}
