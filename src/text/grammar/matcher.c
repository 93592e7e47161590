#include <stdlib.h>

#include "base/sizes.h"
#include "text/grammar/states.h"

enum { KEPT_MASKS = 32, FEWEST_KEPT_STATES = 2048, MOST_KEPT_STATES = 32768 };

struct GrammarMatcher {
    const TokenIndex *index;
    States states;
    State state;
    // Once there are `spare_states` more than were needed last time, those that the reply has left behind are dropped.
    int32_t needed_states, spare_states;
    uint64_t *masks;
    State mask_owners[KEPT_MASKS];
    uint64_t mask_times[KEPT_MASKS], time;
};

static bool is_sound(const GrammarMatcher *matcher, Error *error) {
    return !failed(&matcher->states.error) || fail(error, "%s", matcher->states.error.message);
}

GrammarMatcher *grammar_matcher_open(const Grammar *grammar, const TokenIndex *index, Error *error) {
    GrammarMatcher *matcher = calloc(1, sizeof *matcher);
    if (!matcher) {
        fail_memory(error);
        return NULL;
    }
    matcher->index = index;
    matcher->spare_states = FEWEST_KEPT_STATES;
    matcher->state = states_open(&matcher->states, grammar);
    matcher->masks = malloc(KEPT_MASKS * index->mask_words * sizeof(uint64_t));
    if (matcher->masks ? is_sound(matcher, error) : fail_memory(error))
        return matcher;
    grammar_matcher_close(matcher);
    return NULL;
}

void grammar_matcher_close(GrammarMatcher *matcher) {
    if (!matcher)
        return;
    states_close(&matcher->states);
    free(matcher->masks);
    free(matcher);
}

static void allow(uint64_t *mask, int32_t token) {
    mask[(uint32_t)token / 64] |= 1ULL << (uint32_t)token % 64;
}

static void walk(GrammarMatcher *matcher, const Buffer *trie, uint64_t *mask) {
    const TrieNode *nodes = BUFFER_ITEMS(trie, TrieNode);
    State path[MAX_TOKEN_BYTES + 1];
    path[0] = matcher->state;
    for (size_t i = 0, count = BUFFER_COUNT(trie, TrieNode); i < count;) {
        TrieNode node = nodes[i];
        State next = states_after_byte(&matcher->states, path[node.depth], node.byte);
        if (next == STATE_DEAD) {
            i = node.after;
            continue;
        }
        if (node.token >= 0)
            allow(mask, node.token);
        path[node.depth + 1] = next;
        i++;
    }
}

// Like characters_reach, for the whole state.
static int reach(const GrammarMatcher *matcher, const Alphabet *alphabet) {
    Frames frames = frames_of(&matcher->states, matcher->state);
    int longest = 0;
    bool is_exact = true;
    for (size_t i = 0; i < frames.count; i++) {
        const RuleBody *rule = rule_body(matcher->states.grammar, frames.items[i].rule);
        int length = rule->form == FORM_CHARACTERS ? characters_reach(rule, &frames.items[i], alphabet) : -1;
        if (length == SHELVED_LENGTH)
            return length;
        // Only a JSON string is known to be followed by nothing in the alphabet.
        is_exact &= length >= 0 && rule->is_escaped;
        longest = larger(longest, length);
    }
    return is_exact ? longest : -1;
}

static void fill_mask(GrammarMatcher *matcher, uint64_t *mask) {
    const TokenIndex *index = matcher->index;
    memset(mask, 0, index->mask_words * sizeof *mask);
    for (const Shelf *shelf = index->shelves; shelf < index->shelves + SHELF_COUNT; shelf++) {
        int length = reach(matcher, shelf->alphabet);
        if (length < 0)
            walk(matcher, &shelf->trie, mask);
        for (size_t i = 0, words = length > 0 ? index->mask_words : 0; i < words; i++)
            mask[i] |= shelf->masks[length * words + i];
        if (length >= 0 && shelf == index->shelves)
            break;
    }
    walk(matcher, &index->rest, mask);
    Frames frames = frames_of(&matcher->states, matcher->state);
    for (size_t i = 0; i < frames.count; i++) {
        const RuleBody *rule = rule_body(matcher->states.grammar, frames.items[i].rule);
        if (rule->form == FORM_TOKEN && rule->token < index->size)
            allow(mask, rule->token);
    }
}

static bool is_empty(const uint64_t *mask, size_t words) {
    while (words && !*mask)
        mask++, words--;
    return words == 0;
}

// The slot that holds this state's mask, or else the one that was used longest ago.
static int find_slot(const GrammarMatcher *matcher) {
    int oldest = 0;
    for (int i = 0; i < KEPT_MASKS; i++) {
        if (matcher->mask_owners[i] == matcher->state)
            return i;
        oldest = matcher->mask_times[i] < matcher->mask_times[oldest] ? i : oldest;
    }
    return oldest;
}

const uint64_t *grammar_mask(GrammarMatcher *matcher, Error *error) {
    if (!is_sound(matcher, error))
        return NULL;
    int slot = find_slot(matcher);
    uint64_t *mask = matcher->masks + slot * matcher->index->mask_words;
    if (matcher->mask_owners[slot] != matcher->state) {
        matcher->states.work = 0;
        int32_t before = interner_count(&matcher->states.sets);
        fill_mask(matcher, mask);
        // A mask that was costly to make, as for a large enum, must not be the one to drop itself.
        int32_t wanted = smaller(4 * (interner_count(&matcher->states.sets) - before), MOST_KEPT_STATES);
        matcher->spare_states = larger(matcher->spare_states, wanted);
        if (!grammar_may_end(matcher) && is_empty(mask, matcher->index->mask_words))
            error_set(&matcher->states.error, "the model's vocabulary cannot spell what the schema needs next");
    }
    matcher->mask_owners[slot] = matcher->state;
    matcher->mask_times[slot] = ++matcher->time;
    return is_sound(matcher, error) ? mask : NULL;
}

static State state_after(GrammarMatcher *matcher, int32_t token) {
    States *states = &matcher->states;
    if (token < 0 || token >= matcher->index->size || failed(&states->error))
        return STATE_DEAD;
    states->work = 0;
    Text bytes = token_index_bytes(matcher->index, token);
    State state = bytes.length ? matcher->state : STATE_DEAD;
    for (size_t i = 0; i < bytes.length; i++)
        state = states_after_byte(states, state, bytes.data[i]);
    return states_unite(states, state, states_after_token(states, matcher->state, token));
}

bool grammar_allows(GrammarMatcher *matcher, int32_t token) {
    return state_after(matcher, token) != STATE_DEAD;
}

bool grammar_accept(GrammarMatcher *matcher, int32_t token, Error *error) {
    State next = state_after(matcher, token);
    if (next == STATE_DEAD)
        return is_sound(matcher, error) && fail(error, "the token %d does not fit the grammar", token);
    matcher->state = next;
    if (interner_count(&matcher->states.sets) > 2 * matcher->needed_states + matcher->spare_states) {
        matcher->state = states_keep_only(&matcher->states, next);
        matcher->needed_states = interner_count(&matcher->states.sets);
        memset(matcher->mask_owners, 0, sizeof matcher->mask_owners);
    }
    return is_sound(matcher, error);
}

bool grammar_may_end(const GrammarMatcher *matcher) {
    Frames frames = matcher->state == STATE_DEAD ? (Frames){0} : frames_of(&matcher->states, matcher->state);
    for (size_t i = 0; i < frames.count; i++)
        if (frames.items[i].rule == RULE_FINISHED)
            return true;
    return false;
}

bool grammar_must_end(const GrammarMatcher *matcher) {
    return grammar_may_end(matcher) && frames_of(&matcher->states, matcher->state).count == 1;
}
