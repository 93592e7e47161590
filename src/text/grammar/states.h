// The places that a reply can be in, built as they are met. A state is a set of frames, and each frame names the
// state in which the reply goes on once its rule has ended. Equal states are one, and so are frames that differ only
// in how they go on, which keeps ambiguous schemas from multiplying.
#pragma once

#include "text/grammar/token_index.h"

typedef int32_t State;
enum { STATE_UNKNOWN = -1, STATE_DEAD };

// A character of which only some bytes were read. Zeroed between characters.
typedef struct {
    uint8_t phase, missing;
    uint16_t context; // The length of its UTF-8, or its high surrogate.
    int32_t value;
} Partial;

typedef struct {
    union {
        uint64_t used; // The bits of members.
        Partial partial;
    };
    Rule rule;
    int32_t place; // The next byte, part or member, or an automaton's state.
    int32_t count; // Of characters, repetitions or members, as far as it matters.
    State parent;
} Frame;

typedef struct {
    const Frame *items;
    size_t count;
} Frames;

typedef struct {
    const Grammar *grammar;
    Interner sets;
    Buffer moves;   // For each state, the 256 that its bytes lead to.
    Buffer pending; // The frames of the states that are being made.
    struct Entrance *entrances;
    uint64_t round;
    int depth;
    int64_t work; // Since the owner last zeroed it.
    Error error;  // After a failure every new move leads to STATE_DEAD.
} States;

// Gives the first state.
State states_open(States *states, const Grammar *grammar);
void states_close(States *states);
// Forgets all that `state` does not need, and gives its new number.
State states_keep_only(States *states, State state);

static inline Frames frames_of(const States *states, State state) {
    Text key = interned(&states->sets, state)->key;
    return (Frames){(const void *)key.data, key.length / sizeof(Frame)};
}

State states_after_token(States *states, State state, int32_t token);
State states_find_move(States *states, State state, uint8_t byte);
State states_unite(States *states, State a, State b);

static inline State states_after_byte(States *states, State state, uint8_t byte) {
    State next = BUFFER_ITEMS(&states->moves, State)[(size_t)state * 256 + byte];
    return next != STATE_UNKNOWN ? next : states_find_move(states, state, byte);
}

// A count that nothing bounds stops rising where it no longer matters, so that states repeat.
static inline int32_t count_one_more(const RuleBody *rule, int32_t count) {
    return count + (rule->most != GRAMMAR_UNBOUNDED || count < rule->least);
}

// Narrows `alike`, a range of bytes around `byte`, to one side of the border between `border - 1` and `border`.
static inline void split_at(Points *alike, int32_t byte, int32_t border) {
    if (byte >= border && alike->first < border)
        alike->first = border;
    if (byte < border && alike->last >= border)
        alike->last = border - 1;
}

// characters.c: the frames of FORM_CHARACTERS.

typedef enum { READ_REFUSED, READ_TAKEN, READ_CLOSED } Reading;

// Also narrows `alike` to bytes that would have the same result.
Reading characters_read(const RuleBody *rule, Frame *frame, uint8_t byte, Points *alike);
bool characters_may_end(const RuleBody *rule, const Frame *frame);
bool characters_may_go_on(const RuleBody *rule, const Frame *frame);
// The length up to which the frame takes every text in the alphabet, provided that it takes no longer one or that this
// is SHELVED_LENGTH. Otherwise -1.
int characters_reach(const RuleBody *rule, const Frame *frame, const Alphabet *alphabet);
