// The expanded tile of an instruction set that multiplies two rows by two tokens at once. A vector of sums holds
//
//     token 0 row 0 | token 0 row 1 | token 1 row 0 | token 1 row 1
//
// for one half of a strip. Each sum takes code_tile.h's steps, and so has the bits that a streamed tile gives it.
#pragma once

#include "backend/cpu/kernels/matmul/code_tile.h"

#ifdef TOKEN_PAIRS

enum { HALVES = 2 * TILE_STRIPS, MOST_PAIRS = TILE_TOKENS / 2 };

#define each_half(h) unrolled_for (int(h) = 0; (h) < HALVES; (h)++)
#define each_pair(p) unrolled_for (int(p) = 0; (p) < (shape.tokens + 1) / 2; (p)++)

// Two words of four rows become eight signed codes of each half's rows.
INLINE void prepare_panel(Layout layout, const CodeTile *tile) {
    expand_panel(layout, tile);
    for (unsigned i = 0; i < (tile->end_group - tile->first_group) * TILE_STRIPS; i++) {
        for (Words *codes = tile->panel[i].codes; codes < tile->panel[i].codes + GROUP_WORDS; codes += 2) {
            const Words first = codes[0], second = codes[1];
            unrolled_for (int half = 0; half < 2; half++)
                codes[half] = signed_weights(zip(first, second, half), value_bits(layout));
        }
    }
}

INLINE Floats join_floats(Floats a, Floats b, bool upper) {
    return (Floats)join_halves((Words)a, (Words)b, upper);
}

// Adds a run of one group, for a pair of tokens.
INLINE void add_pair_run(Layout layout, const Expanded *panel, const Group *a, const Group *b, int run,
                         Floats sums[HALVES]) {
    const int words = GROUP_WORDS / runs_in_group(layout);
    Words dots[HALVES];
    each_half (h)
        dots[h] = join_halves(start_of(layout, a, run), start_of(layout, b, run), false);
    unrolled_for (int word = run * words; word < (run + 1) * words; word += 2) {
        const int first = word / 4 * (int)sizeof(Words);
        const Words inputs = join_halves(load_words(a->codes + first), load_words(b->codes + first), word % 4);
        each_half (h)
            dots[h] = dot_add_pairs(dots[h], panel[h / 2].codes[word + h % 2], inputs);
    }
    const Floats input_scales = join_floats(splat(a->scale), splat(b->scale), false);
    each_half (h) {
        const Floats scale = join_floats(panel[h / 2].runs[run].scale, panel[h / 2].runs[run].scale, h % 2);
        sums[h] = multiply_add(dot_scale(dots[h], scale, dot_offset(scale), value_bits(layout)), input_scales, sums[h]);
        SETTLE(sums[h]);
    }
}

INLINE void add_pair_group(Layout layout, const Expanded *panel, const Group *a, const Group *b, Floats sums[HALVES]) {
    unrolled_for (int run = 0; run < runs_in_group(layout); run++)
        add_pair_run(layout, panel, a, b, run, sums);
    unrolled_for (int run = 0; run < runs_in_group(layout) * layout.has_min; run++) {
        const Floats input_sums = join_floats(splat(sum_for(layout, a, run)), splat(sum_for(layout, b, run)), false);
        each_half (h) {
            const Floats addends = panel[h / 2].addends[run];
            sums[h] = multiply_add(join_floats(addends, addends, h % 2), input_sums, sums[h]);
        }
    }
}

// An odd token is paired with itself.
INLINE int partner(TileShape shape, int pair) {
    return 2 * pair + 1 < shape.tokens ? 2 * pair + 1 : 2 * pair;
}

INLINE void panel_tile(TileShape shape, const CodeTile *given) {
    const CodeTile tile = *given;
    Floats sums[MOST_PAIRS][HALVES];
    each_pair (p)
        each_half (h)
            sums[p][h] = tile.first_group ? join_floats(tile.carried[2 * p * TILE_STRIPS + h / 2],
                                                        tile.carried[partner(shape, p) * TILE_STRIPS + h / 2], h % 2)
                                          : splat(0);
    for (unsigned group = tile.first_group, done = 0; group < tile.end_group; group++, done++) {
        for (size_t line = 0; line < tile.upcoming_step; line += ALIGNMENT)
            each_strip (s)
                prefetch(beyond(tile.upcoming, (intptr_t)(s * tile.strip_step + done * tile.upcoming_step + line)));
        each_pair (p)
            add_pair_group(shape.layout, tile.panel + done * TILE_STRIPS, (const Group *)tile.inputs[2 * p] + group,
                           (const Group *)tile.inputs[partner(shape, p)] + group, sums[p]);
    }
    each_token (t)
        each_strip (s)
            store(tile.sums + t * tile.token_step + s * LANES,
                  join_floats(sums[t / 2][2 * s], sums[t / 2][2 * s + 1], t % 2));
}

#else

INLINE void prepare_panel(Layout layout, const CodeTile *tile) {
    expand_panel(layout, tile);
}

INLINE void panel_tile(TileShape shape, const CodeTile *tile) {
    code_tile(shape, tile);
}

#endif
