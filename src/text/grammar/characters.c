// Reads an automaton's characters byte by byte, as UTF-8 or as JSON's escapes. A character's first bytes are taken
// only if one that begins so is allowed.
#include "base/sizes.h"
#include "text/grammar/states.h"
#include "text/unicode.h"

typedef enum {
    BETWEEN,
    IN_UTF8,
    IN_KNOWN_UTF8, // Every ending is alike, so the frame has moved on already.
    AFTER_BACKSLASH,
    IN_HEXADECIMAL,
    BEFORE_LOW_BACKSLASH,
    BEFORE_LOW_U,
} Phase;

enum { FIRST_LOW_SURROGATE = 0xDC00, FIRST_PAIRED = 0x10000, MAX_FRONTIER = 8 };

// The first edge that holds any of these characters and after which the text can end, or NULL.
static const Edge *find_edge(const RuleBody *rule, const Frame *frame, int32_t first, int32_t last) {
    const Edge *edge = edge_from(rule->automaton, frame->place, first), *end = edges_end(rule->automaton, frame->place);
    for (; first <= last && edge < end && edge->first <= last; edge++)
        if (can_finish(rule, edge->target, frame->count + 1LL))
            return edge;
    return NULL;
}

static Reading follow(const RuleBody *rule, Frame *frame, const Edge *edge, Partial partial) {
    if (!edge)
        return READ_REFUSED;
    frame->place = edge->target;
    frame->count = count_one_more(rule, frame->count);
    frame->partial = partial;
    return READ_TAKEN;
}

static Reading take_point(const RuleBody *rule, Frame *frame, int32_t point) {
    return follow(rule, frame, find_edge(rule, frame, point, point), (Partial){0});
}

static Reading wait_if(bool is_possible, Frame *frame, Partial partial) {
    frame->partial = partial;
    return is_possible ? READ_TAKEN : READ_REFUSED;
}

static Reading take_utf8(const RuleBody *rule, Frame *frame, Partial partial) {
    static const int32_t lowest[] = {[2] = 0x80, [3] = 0x800, [4] = FIRST_PAIRED};
    int32_t first = partial.value << 6 * partial.missing, last = first + (1 << 6 * partial.missing) - 1;
    const Edge *edge = find_edge(rule, frame, larger(first, lowest[partial.context]), last);
    if (!edge || edge->first > first || edge->last < last || first < lowest[partial.context])
        return wait_if(edge, frame, partial);
    return follow(rule, frame, edge, (Partial){partial.missing ? IN_KNOWN_UTF8 : BETWEEN, .missing = partial.missing});
}

static int32_t paired(int32_t high, int32_t low) {
    return FIRST_PAIRED + ((high - FIRST_SURROGATE) << 10) + low - FIRST_LOW_SURROGATE;
}

static bool allows_pair(const RuleBody *rule, const Frame *frame, Points high, Points low) {
    high = (Points){larger(high.first, FIRST_SURROGATE), smaller(high.last, FIRST_LOW_SURROGATE - 1)};
    low = (Points){larger(low.first, FIRST_LOW_SURROGATE), smaller(low.last, LAST_SURROGATE)};
    return high.first <= high.last && low.first <= low.last &&
           find_edge(rule, frame, paired(high.first, low.first), paired(high.last, low.last));
}

static Reading take_hexadecimal(const RuleBody *rule, Frame *frame, Partial partial) {
    int32_t first = partial.value << 4 * partial.missing, high = partial.context;
    Points units = {first, first + (1 << 4 * partial.missing) - 1};
    bool may_pair = high ? allows_pair(rule, frame, (Points){high, high}, units)
                         : allows_pair(rule, frame, units, (Points){0, LAST_SURROGATE});
    if (partial.missing)
        return wait_if(may_pair || (!high && find_edge(rule, frame, units.first, units.last)), frame, partial);
    if (high)
        return may_pair ? take_point(rule, frame, paired(high, first)) : READ_REFUSED;
    return may_pair ? wait_if(true, frame, (Partial){BEFORE_LOW_BACKSLASH, .context = first})
                    : take_point(rule, frame, first);
}

static Reading take_escape(const RuleBody *rule, Frame *frame, uint8_t byte) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (byte == 'u')
        return take_hexadecimal(rule, frame, (Partial){IN_HEXADECIMAL, .missing = 4});
    const char *letter = byte ? strchr(letters, byte) : NULL;
    return letter ? take_point(rule, frame, meanings[letter - letters]) : READ_REFUSED;
}

// Where only printable ASCII can follow, as in a date, an escape would only obscure it.
static bool has_use_for_escape(const RuleBody *rule, const Frame *frame) {
    return find_edge(rule, frame, 0, ' ' - 1) || find_edge(rule, frame, '"', '"') ||
           find_edge(rule, frame, '\\', '\\') || find_edge(rule, frame, 0x7F, LAST_POINT);
}

static Reading take_ascii(const RuleBody *rule, Frame *frame, uint8_t byte, Points *alike) {
    static const int borders[] = {' ', '"', '"' + 1, '\\', '\\' + 1};
    for (size_t i = 0; rule->is_escaped && i < COUNT_OF(borders); i++)
        split_at(alike, byte, borders[i]);
    if (rule->is_escaped && byte == '\\')
        return wait_if(has_use_for_escape(rule, frame), frame, (Partial){.phase = AFTER_BACKSLASH});
    if (rule->is_escaped && (byte < ' ' || byte == '"'))
        return byte == '"' && characters_may_end(rule, frame) ? READ_CLOSED : READ_REFUSED;
    const Edge *edge = edge_from(rule->automaton, frame->place, byte);
    if (edge > rule->automaton->edges + rule->automaton->starts[frame->place])
        split_at(alike, byte, edge[-1].last + 1);
    if (edge < edges_end(rule->automaton, frame->place)) {
        split_at(alike, byte, edge->first);
        split_at(alike, byte, edge->last + 1);
    }
    return take_point(rule, frame, byte);
}

static Reading take_first_byte(const RuleBody *rule, Frame *frame, uint8_t byte, Points *alike) {
    // Lead bytes whose characters are all valid.
    static const struct {
        Points bytes, points;
    } runs[] = {{{0xC2, 0xDF}, {0x80, 0x7FF}}, {{0xE1, 0xEC}, {0x1000, 0xCFFF}}};
    if (byte < 0x80)
        return take_ascii(rule, frame, byte, alike);
    if (byte < 0xC2 || byte > 0xF4 || !find_edge(rule, frame, 0x80, LAST_POINT)) {
        split_at(alike, byte, 0xC2);
        split_at(alike, byte, 0xF5);
        return READ_REFUSED;
    }
    Points same = {byte, byte};
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        const Edge *edge = find_edge(rule, frame, runs[i].points.first, runs[i].points.first);
        if (byte >= runs[i].bytes.first && byte <= runs[i].bytes.last && edge && edge->last >= runs[i].points.last)
            same = runs[i].bytes;
    }
    split_at(alike, byte, same.first);
    split_at(alike, byte, same.last + 1);
    int length = (int)point_length((char)byte);
    return take_utf8(rule, frame, (Partial){IN_UTF8, length - 1, length, byte & 0x7F >> length});
}

Reading characters_read(const RuleBody *rule, Frame *frame, uint8_t byte, Points *alike) {
    Partial partial = frame->partial;
    split_at(alike, byte, 0x80);
    split_at(alike, byte, 0xC0);
    if (partial.phase == BETWEEN)
        return take_first_byte(rule, frame, byte, alike);
    if ((partial.phase == IN_UTF8 || partial.phase == IN_KNOWN_UTF8) != is_continuation((char)byte))
        return READ_REFUSED;
    partial.missing--;
    if (partial.phase == IN_KNOWN_UTF8)
        return wait_if(true, frame, partial.missing ? partial : (Partial){0});
    *alike = (Points){byte, byte};
    switch (partial.phase) {
    case IN_UTF8:
        partial.value = partial.value << 6 | (byte & 0x3F);
        return take_utf8(rule, frame, partial);
    case AFTER_BACKSLASH:
        return take_escape(rule, frame, byte);
    case BEFORE_LOW_BACKSLASH:
        return wait_if(byte == '\\', frame, (Partial){BEFORE_LOW_U, .context = partial.context});
    case BEFORE_LOW_U:
        return wait_if(byte == 'u', frame, (Partial){IN_HEXADECIMAL, 4, .context = partial.context});
    default:;
        int64_t digit = read_hexadecimal((Text){(const char *)&byte, 1}, 0, 1);
        partial.value = partial.value * 16 + digit;
        return digit < 0 ? READ_REFUSED : take_hexadecimal(rule, frame, partial);
    }
}

bool characters_may_end(const RuleBody *rule, const Frame *frame) {
    return frame->partial.phase == BETWEEN && frame->count >= rule->least &&
           rule->automaton->shortest[frame->place] == 0;
}

bool characters_may_go_on(const RuleBody *rule, const Frame *frame) {
    return frame->partial.phase != BETWEEN || find_edge(rule, frame, 0, LAST_POINT);
}

// The automaton's states after all texts of one length, and whether any character was taken or refused on the way.
typedef struct {
    int32_t states[MAX_FRONTIER];
    int count;
    bool has_refused, is_overfull;
} Frontier;

static void add_to_frontier(Frontier *frontier, int32_t state) {
    for (int i = 0; i < frontier->count; i++)
        if (frontier->states[i] == state)
            return;
    frontier->is_overfull |= frontier->count == MAX_FRONTIER;
    if (!frontier->is_overfull)
        frontier->states[frontier->count++] = state;
}

static void spread(const RuleBody *rule, Frame from, Points points, Frontier *frontier) {
    const Edge *edge;
    while (!(frontier->has_refused && frontier->count) && (edge = find_edge(rule, &from, points.first, points.last))) {
        frontier->has_refused |= edge->first > points.first;
        add_to_frontier(frontier, edge->target);
        points.first = edge->last + 1;
    }
    frontier->has_refused |= points.first <= points.last;
}

int characters_reach(const RuleBody *rule, const Frame *frame, const Alphabet *alphabet) {
    if (frame->partial.phase != BETWEEN)
        return frame->partial.phase == IN_UTF8 || frame->partial.phase == IN_KNOWN_UTF8 ? 0 : -1;
    Frontier frontier = {{frame->place}, .count = 1};
    Frame from = *frame;
    for (int length = 0; length < SHELVED_LENGTH; length++) {
        Frontier next = {0};
        for (int i = 0; i < frontier.count; i++) {
            from.place = frontier.states[i];
            for (int j = 0; j < alphabet->count; j++)
                spread(rule, from, alphabet->ranges[j], &next);
        }
        if (next.has_refused || next.is_overfull)
            return next.count ? -1 : length;
        frontier = next;
        from.count = count_one_more(rule, from.count);
    }
    return SHELVED_LENGTH;
}
