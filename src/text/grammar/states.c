#include "text/grammar/states.h"

#include <stdlib.h>

#include "base/sizes.h"

enum { MAX_STATES = 1 << 17, MAX_STATE_BYTES = 128 << 20, MAX_DEPTH = 2000, MAX_WORK = 20 * 1000 * 1000 };

// Where a rule was last entered. Alternatives that share their parts would otherwise be entered once for each path.
typedef struct Entrance {
    uint64_t round;
    State parent;
} Entrance;

static bool may_work(States *states) {
    if (states->depth > MAX_DEPTH)
        error_set(&states->error, "the reply is nested too deeply: its schema's rules go past %d levels", MAX_DEPTH);
    if (++states->work > MAX_WORK || interner_count(&states->sets) > MAX_STATES ||
        states->sets.keys.reserved + states->pending.length > MAX_STATE_BYTES)
        error_set(&states->error,
                  "the reply is nested too deeply, or can be read in too many ways by its schema: a token may take %d "
                  "million steps, %d states and %d MiB",
                  MAX_WORK / 1000000, MAX_STATES, MAX_STATE_BYTES >> 20);
    return !failed(&states->error);
}

static void push(States *states, Frame frame) {
    if (may_work(states) && !buffer_append(&states->pending, &frame, sizeof frame))
        fail_memory(&states->error);
}

static size_t pending_count(const States *states) {
    return BUFFER_COUNT(&states->pending, Frame);
}

static Frame *pending_at(const States *states, size_t index) {
    return &BUFFER_ITEMS(&states->pending, Frame)[index];
}

static State state_of(States *states, const Frame *frames, size_t count) {
    State state = intern(&states->sets, frames, count * sizeof *frames, &states->error);
    enum { ROW_BYTES = 256 * sizeof(State) };
    if (state >= 0 && (size_t)state == states->moves.length / ROW_BYTES) {
        void *row = buffer_extend(&states->moves, ROW_BYTES);
        if (row)
            memset(row, state == STATE_DEAD ? 0 : 0xFF, ROW_BYTES);
        else
            fail_memory(&states->error);
    }
    return failed(&states->error) ? STATE_DEAD : state;
}

static int compare_places(const void *left, const void *right) {
    const Frame *a = left, *b = right;
    return a->rule != b->rule ? a->rule - b->rule : memcmp(a, b, offsetof(Frame, parent));
}

// The many frames of an enum stay in order from byte to byte.
static void sort_frames(Frame *frames, size_t count) {
    size_t sorted = 1;
    while (sorted < count && compare_places(&frames[sorted - 1], &frames[sorted]) <= 0)
        sorted++;
    if (sorted < count)
        qsort(frames, count, sizeof *frames, compare_places);
}

static State collect(States *states, size_t start);

// The union of the parents of some pending frames.
static State unite_parents(States *states, size_t first, size_t end) {
    size_t start = pending_count(states), same = first;
    while (same < end && pending_at(states, same)->parent == pending_at(states, first)->parent)
        same++;
    if (same == end)
        return pending_at(states, first)->parent;
    for (size_t i = same - 1; i < end && may_work(states); i++) {
        Frames frames = frames_of(states, pending_at(states, i)->parent);
        for (size_t j = 0; j < frames.count; j++)
            push(states, frames.items[j]);
    }
    states->depth++;
    State united = collect(states, start);
    states->depth--;
    return united;
}

// Turns the pending frames from `start` on into a state.
static State collect(States *states, size_t start) {
    size_t end = pending_count(states), kept = start;
    State state = STATE_DEAD;
    if (end > start && may_work(states)) {
        sort_frames(pending_at(states, start), end - start);
        for (size_t first = start, next = start; first < end; first = next) {
            while (next < end && compare_places(pending_at(states, first), pending_at(states, next)) == 0)
                next++;
            Frame frame = *pending_at(states, first);
            frame.parent = unite_parents(states, first, next);
            *pending_at(states, kept++) = frame;
        }
        state = state_of(states, pending_at(states, start), kept - start);
    }
    buffer_truncate(&states->pending, start * sizeof(Frame));
    return state;
}

static void go_on(States *states, Frame frame);

static void resume(States *states, State parent) {
    Frames frames = frames_of(states, parent);
    for (size_t i = 0; i < frames.count; i++)
        go_on(states, frames.items[i]);
}

static void enter(States *states, Rule rule, State parent) {
    Entrance *entrance = &states->entrances[rule];
    if (!is_live(states->grammar, rule) || (entrance->round == states->round && entrance->parent == parent))
        return;
    *entrance = (Entrance){states->round, parent};
    go_on(states, (Frame){.rule = rule, .parent = parent});
}

// Enters a rule, after which `then` goes on.
static void call(States *states, Rule rule, Frame then) {
    if (is_live(states->grammar, rule))
        enter(states, rule, state_of(states, &then, 1));
}

static bool is_left(const Member *member, int32_t index, const Frame *frame) {
    return member->bit ? !(frame->used & member->bit) : index >= frame->place / 2;
}

// Calls each member that may come next, or with `only_asks` none. Says whether there is one.
static bool offer_members(States *states, const RuleBody *rule, Frame frame, int32_t required_left, bool only_asks) {
    bool has_room = frame.count + (int64_t)required_left < rule->most, is_in_order = true, found = false;
    Frame after = frame;
    after.count = larger(count_one_more(rule, frame.count), 1);
    after.place &= ~1;
    for (int32_t i = 0; i < rule->count; i++) {
        const Member *member = &rule->members[i];
        if (!is_left(member, i, &frame) || !is_live(states->grammar, member->rule) || (!member->bit && !is_in_order) ||
            (!member->is_required && !has_room))
            continue;
        found = true;
        is_in_order &= member->bit || !member->is_required;
        Frame then = after;
        then.used |= member->bit;
        then.place = member->bit ? after.place : 2 * (i + 1);
        if (!only_asks)
            call(states, member->rule, then);
    }
    if (has_room && !only_asks)
        call(states, rule->other, after);
    return found || (has_room && is_live(states->grammar, rule->other));
}

// The place is twice the index of the next member in order, and one more just after a separator.
static void go_on_in_members(States *states, const RuleBody *rule, Frame frame) {
    int32_t required_left = 0;
    states->work += rule->count / 2;
    for (int32_t i = 0; i < rule->count; i++)
        required_left += rule->members[i].is_required && is_left(&rule->members[i], i, &frame);
    bool is_separated = frame.place & 1, needs_separator = frame.count > 0 && !is_separated;
    if (!is_separated && required_left == 0 && frame.count >= rule->least)
        resume(states, frame.parent);
    if (offer_members(states, rule, frame, required_left, needs_separator) && needs_separator) {
        frame.place |= 1;
        call(states, rule->separator, frame);
    }
}

static void go_on_in_sequence(States *states, const RuleBody *rule, Frame frame) {
    if (rule->count == 0) {
        resume(states, frame.parent);
        return;
    }
    Rule part = rule->parts[frame.place++];
    if (frame.place == rule->count)
        enter(states, part, frame.parent);
    else
        call(states, part, frame);
}

static void go_on_in_repeat(States *states, const RuleBody *rule, Frame frame) {
    if (frame.count >= rule->least)
        resume(states, frame.parent);
    if (frame.count < rule->most) {
        frame.count = count_one_more(rule, frame.count);
        call(states, rule->repeated, frame);
    }
}

// Pushes the frames that wait for a byte or a token, and that this one leads to without any.
static void go_on(States *states, Frame frame) {
    const RuleBody *rule = rule_body(states->grammar, frame.rule);
    if (!may_work(states))
        return;
    states->depth++;
    if (rule->form == FORM_SEQUENCE) {
        go_on_in_sequence(states, rule, frame);
    } else if (rule->form == FORM_CHOICE) {
        states->work += rule->count / 4;
        for (int32_t i = 0; i < rule->count; i++)
            enter(states, rule->parts[i], frame.parent);
    } else if (rule->form == FORM_REPEAT) {
        go_on_in_repeat(states, rule, frame);
    } else if (rule->form == FORM_MEMBERS) {
        go_on_in_members(states, rule, frame);
    } else if (rule->form == FORM_CHARACTERS && !rule->is_escaped) {
        if (characters_may_end(rule, &frame))
            resume(states, frame.parent);
        if (characters_may_go_on(rule, &frame))
            push(states, frame);
    } else if (rule->form == FORM_TEXT && frame.place == rule->count) {
        resume(states, frame.parent);
    } else {
        push(states, frame);
    }
    states->depth--;
}

static Reading read_byte(const RuleBody *rule, Frame *frame, uint8_t byte, Points *alike) {
    if (rule->form != FORM_TEXT)
        return rule->form == FORM_CHARACTERS ? characters_read(rule, frame, byte, alike) : READ_REFUSED;
    uint8_t expected = rule->bytes[frame->place++];
    split_at(alike, byte, expected);
    split_at(alike, byte, expected + 1);
    return byte == expected ? READ_TAKEN : READ_REFUSED;
}

State states_find_move(States *states, State state, uint8_t byte) {
    Frames frames = frames_of(states, state);
    Points alike = {0, 255};
    states->round++;
    states->work += (int64_t)frames.count / 8;
    for (size_t i = 0, count = may_work(states) ? frames.count : 0; i < count; i++) {
        Frame frame = frames.items[i];
        Reading reading = read_byte(rule_body(states->grammar, frame.rule), &frame, byte, &alike);
        if (reading == READ_TAKEN)
            go_on(states, frame);
        else if (reading == READ_CLOSED)
            resume(states, frame.parent);
    }
    State next = collect(states, 0);
    for (int32_t i = alike.first; i <= alike.last; i++)
        BUFFER_ITEMS(&states->moves, State)[(size_t)state * 256 + i] = next;
    return next;
}

State states_after_token(States *states, State state, int32_t token) {
    Frames frames = frames_of(states, state);
    states->round++;
    for (size_t i = 0; i < frames.count; i++) {
        const RuleBody *rule = rule_body(states->grammar, frames.items[i].rule);
        if (rule->form == FORM_TOKEN && rule->token == token)
            resume(states, frames.items[i].parent);
    }
    return collect(states, 0);
}

State states_unite(States *states, State a, State b) {
    if (a == STATE_DEAD || b == STATE_DEAD)
        return a == STATE_DEAD ? b : a;
    push(states, (Frame){.parent = a});
    push(states, (Frame){.parent = b});
    State united = failed(&states->error) ? STATE_DEAD : unite_parents(states, 0, 2);
    buffer_truncate(&states->pending, 0);
    return united;
}

State states_open(States *states, const Grammar *grammar) {
    *states = (States){grammar, .entrances = calloc(rule_count(grammar), sizeof(Entrance)), .round = 1};
    if (!states->entrances)
        fail_memory(&states->error);
    state_of(states, &(Frame){0}, 0);
    if (!failed(&states->error))
        call(states, grammar->root, (Frame){.rule = RULE_FINISHED});
    return collect(states, 0);
}

void states_close(States *states) {
    interner_free(&states->sets);
    buffer_free(&states->moves);
    buffer_free(&states->pending);
    free(states->entrances);
}

// A parent is older than its children, so one pass down finds what is needed and one pass up copies it.
State states_keep_only(States *states, State state) {
    State *numbers = calloc(state + 1, sizeof *numbers);
    if (!numbers)
        return state;
    numbers[state] = STATE_UNKNOWN;
    for (State i = state; i > STATE_DEAD; i--)
        for (size_t j = 0; numbers[i] && j < frames_of(states, i).count; j++)
            numbers[frames_of(states, i).items[j].parent] = STATE_UNKNOWN;
    States old = {.sets = states->sets};
    states->sets = (Interner){0};
    buffer_truncate(&states->moves, 0);
    numbers[STATE_DEAD] = state_of(states, &(Frame){0}, 0);
    for (State i = STATE_DEAD + 1; i <= state; i++) {
        if (!numbers[i])
            continue;
        Frames frames = frames_of(&old, i);
        for (size_t j = 0; j < frames.count; j++) {
            Frame frame = frames.items[j];
            frame.parent = numbers[frame.parent];
            push(states, frame);
        }
        numbers[i] = collect(states, 0);
    }
    state = numbers[state];
    interner_free(&old.sets);
    free(numbers);
    return state;
}
