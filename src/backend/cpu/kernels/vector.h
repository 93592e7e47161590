// What every kernel builds on the instruction set's own header. The build defines ISA_NAME and ISA_HEADER.
#pragma once

#include ISA_HEADER

#include "backend/cpu/view.h"

// A name that several of one instruction set's files share.
#define ISA(name) ISA_JOIN(ISA_NAME, name)
#define ISA_JOIN(set, name) ISA_PASTE(set, name)
#define ISA_PASTE(set, name) set##_##name

INLINE Floats splat(float value) {
    return value - (Floats){0};
}

INLINE Words splat_word(const void *address) {
    uint32_t word;
    memcpy(&word, address, sizeof word);
    return word + (Words){0};
}

INLINE Words load_words(const void *address) {
    Words words;
    memcpy(&words, address, sizeof words);
    return words;
}

INLINE Floats load(const float *address) {
    return (Floats)load_words(address);
}

INLINE void store_words(void *address, Words words) {
    memcpy(address, &words, sizeof words);
}

INLINE void store(float *address, Floats values) {
    store_words(address, (Words)values);
}

#ifndef MASKED_ACCESS

// These touch only `bytes` bytes, which are less than a vector. The rest loads as zeros.
INLINE Words load_first(const void *address, int bytes) {
    Words words = {0};
    memcpy(&words, address, bytes);
    return words;
}

INLINE void store_first(void *address, Words words, int bytes) {
    memcpy(address, &words, bytes);
}

#endif

// Stores no more than `count` lanes.
INLINE void store_some(float *address, Floats values, int count) {
    if (count >= LANES) {
        store(address, values);
        return;
    }
    float lanes[LANES];
    store(lanes, values);
    memcpy(address, lanes, count * sizeof(float));
}

INLINE Floats choose(Ints mask, Floats chosen, Floats otherwise) {
    return (Floats)((mask & (Ints)chosen) | (~mask & (Ints)otherwise));
}

INLINE Ints lanes_below(int count) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (Ints)load_words(numbers) < count;
}

// Lanes from `count` on become zero.
INLINE Floats keep_some(Floats values, int count) {
    return count >= LANES ? values : choose(lanes_below(count), values, splat(0));
}

// These two leave their result in every lane.
INLINE Floats sum_lanes(Floats x) {
    unrolled_for (int distance = LANES / 2; distance >= 1; distance /= 2)
        x += swap_lanes(x, distance);
    return x;
}

INLINE Floats largest_lane(Floats x) {
    unrolled_for (int distance = LANES / 2; distance >= 1; distance /= 2)
        x = at_least(x, swap_lanes(x, distance));
    return x;
}

// Each round of perfect shuffles moves one bit of the index from the row to the lane.
INLINE void transpose(Words rows[LANES]) {
    unrolled_for (int round = 1; round < LANES; round *= 2) {
        Words next[LANES];
        unrolled_for (int i = 0; i < LANES; i++)
            next[i] = zip(rows[i / 2], rows[LANES / 2 + i / 2], i % 2);
        unrolled_for (int i = 0; i < LANES; i++)
            rows[i] = next[i];
    }
}

// Adding this to a small float rounds it, and leaves the integer in the sum's low bits.
#define ROUNDER 0x1.8p23f

INLINE void prefetch(const void *address) {
    __builtin_prefetch(address, 0, 2);
}

// An address that is only prefetched, and so may lie outside any object.
INLINE const uint8_t *beyond(const void *address, intptr_t distance) {
    return (const uint8_t *)((uintptr_t)address + distance); // NOLINT(performance-no-int-to-ptr)
}

INLINE void prefetch_bytes(const void *start, size_t count) {
    for (size_t offset = 0; offset < count; offset += ALIGNMENT)
        prefetch(beyond(start, (intptr_t)offset));
}
