#include "text/grammar/automaton.h"

#include "base/sizes.h"
#include "files/sorted.h"
#include "text/unicode.h"

const Edge *edge_from(const Automaton *automaton, int32_t state, int32_t point) {
    const Edge *low = automaton->edges + automaton->starts[state], *high = edges_end(automaton, state);
    while (low < high) {
        const Edge *middle = low + (high - low) / 2;
        if (middle->last < point)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int32_t automaton_step(const Automaton *automaton, int32_t state, int32_t point) {
    const Edge *edge = edge_from(automaton, state, point);
    return edge < edges_end(automaton, state) && edge->first <= point ? edge->target : -1;
}

bool automaton_matches(const Automaton *automaton, Text text) {
    int32_t state = automaton ? 0 : -1;
    for (size_t at = 0; at < text.length && state >= 0;)
        state = automaton_step(automaton, state, next_point(text, &at));
    return state >= 0 && automaton->shortest[state] == 0;
}

struct Explorer {
    Workspace *workspace;
    Interner states;
    Buffer edges, starts, shortest;
    size_t first_edge; // Of the state that is being expanded.
};

static void add_edge(Explorer *explorer, Edge edge) {
    if (edge.first > edge.last)
        return;
    size_t count = BUFFER_COUNT(&explorer->edges, Edge);
    Edge *previous = count > explorer->first_edge ? &BUFFER_ITEMS(&explorer->edges, Edge)[count - 1] : NULL;
    if (previous && previous->target == edge.target && previous->last + 1 == edge.first)
        previous->last = edge.last;
    else
        buffer_append(&explorer->edges, &edge, sizeof edge);
}

void explore_edge(Explorer *explorer, int32_t first, int32_t last, Text target) {
    if (first > last || !spend(explorer->workspace, 8 + (int64_t)target.length / 8))
        return;
    int32_t id = intern(&explorer->states, target.data, target.length, &explorer->workspace->error);
    if (id >= MAX_AUTOMATON_STATES)
        error_set(&explorer->workspace->error, "too complex: it needs more than %d states", MAX_AUTOMATON_STATES);
    add_edge(explorer, (Edge){first, smaller(last, FIRST_SURROGATE - 1), id});
    add_edge(explorer, (Edge){larger(first, LAST_SURROGATE + 1), last, id});
}

// One character more than the least of `lengths` at the state's targets.
static int32_t shortest_through_edges(const Automaton *automaton, int32_t state, const int32_t *lengths) {
    int32_t best = UNREACHABLE;
    for (int32_t i = automaton->starts[state]; i < automaton->starts[state + 1]; i++)
        best = smaller(best, lengths[automaton->edges[i].target] + 1LL);
    return best;
}

// States are numbered breadth first, so a backward pass settles nearly all of them.
static void find_shortest(Workspace *workspace, const Automaton *automaton, int32_t *shortest) {
    for (bool changed = true; changed && spend(workspace, automaton->starts[automaton->count] / 4);) {
        changed = false;
        for (int32_t state = automaton->count - 1; state >= 0; state--) {
            int32_t length = shortest_through_edges(automaton, state, shortest);
            changed |= length < shortest[state];
            shortest[state] = smaller(shortest[state], length);
        }
    }
}

static const Automaton *keep_without_dead_ends(Explorer *explorer) {
    Workspace *workspace = explorer->workspace;
    int32_t *starts = workspace_copy(workspace, explorer->starts.data, explorer->starts.length);
    int32_t *shortest = workspace_copy(workspace, explorer->shortest.data, explorer->shortest.length);
    Edge *edges = workspace_copy(workspace, explorer->edges.data, explorer->edges.length);
    if (!starts || !shortest || !edges)
        return NULL;
    Automaton automaton = {interner_count(&explorer->states), starts, edges, shortest};
    find_shortest(workspace, &automaton, shortest);
    for (int32_t state = 0, read = 0, kept = 0; state < automaton.count; state++) {
        for (; read < starts[state + 1]; read++)
            if (shortest[edges[read].target] != UNREACHABLE)
                edges[kept++] = edges[read];
        starts[state + 1] = kept;
    }
    return workspace_copy(workspace, &automaton, sizeof automaton);
}

const Automaton *explore(Workspace *workspace, Text start, Expand *expand, void *context) {
    Explorer explorer = {.workspace = workspace};
    intern(&explorer.states, start.data, start.length, &workspace->error);
    buffer_append(&explorer.starts, &(int32_t){0}, sizeof(int32_t));
    for (int32_t state = 0; state < interner_count(&explorer.states) && spend(workspace, 8); state++) {
        int32_t shortest = expand(&explorer, interned(&explorer.states, state)->key, context) ? 0 : UNREACHABLE;
        explorer.first_edge = BUFFER_COUNT(&explorer.edges, Edge);
        buffer_append(&explorer.starts, &(int32_t){(int32_t)explorer.first_edge}, sizeof(int32_t));
        buffer_append(&explorer.shortest, &shortest, sizeof shortest);
    }
    bool is_whole = workspace_check(workspace, &explorer.edges) && workspace_check(workspace, &explorer.starts) &&
                    workspace_check(workspace, &explorer.shortest);
    const Automaton *automaton = is_whole ? keep_without_dead_ends(&explorer) : NULL;
    interner_free(&explorer.states);
    buffer_free(&explorer.edges);
    buffer_free(&explorer.starts);
    buffer_free(&explorer.shortest);
    return automaton;
}

static bool expand_pair(Explorer *explorer, Text state, void *context) {
    const Automaton *const *pair = context;
    const int32_t *at = (const void *)state.data;
    const Edge *a = edge_from(pair[0], at[0], 0), *b = edge_from(pair[1], at[1], 0);
    while (a < edges_end(pair[0], at[0]) && b < edges_end(pair[1], at[1]) && spend(explorer->workspace, 1)) {
        int32_t targets[] = {a->target, b->target};
        explore_edge(explorer, larger(a->first, b->first), smaller(a->last, b->last), BYTES_OF(targets));
        if (a->last < b->last)
            a++;
        else
            b++;
    }
    return pair[0]->shortest[at[0]] == 0 && pair[1]->shortest[at[1]] == 0;
}

const Automaton *automaton_both(Workspace *workspace, const Automaton *a, const Automaton *b) {
    const Automaton *pair[] = {a, b};
    int32_t start[] = {0, 0};
    return a && b ? explore(workspace, BYTES_OF(start), expand_pair, pair) : NULL;
}

static bool expand_complement(Explorer *explorer, Text state, void *context) {
    const Automaton *automaton = context;
    int32_t at = *(const int32_t *)(const void *)state.data, outside = -1, next = 0;
    if (at != outside) {
        for (const Edge *edge = edge_from(automaton, at, 0); edge < edges_end(automaton, at); edge++) {
            explore_edge(explorer, next, edge->first - 1, BYTES_OF(outside));
            explore_edge(explorer, edge->first, edge->last, BYTES_OF(edge->target));
            next = edge->last + 1;
        }
    }
    explore_edge(explorer, next, LAST_POINT, BYTES_OF(outside));
    return at == outside || automaton->shortest[at] != 0;
}

const Automaton *automaton_complement(Workspace *workspace, const Automaton *automaton) {
    int32_t start = 0;
    return automaton ? explore(workspace, BYTES_OF(start), expand_complement, (void *)automaton) : NULL;
}

// The sorted texts from `first` up to `end`, which share `length` bytes.
typedef struct {
    size_t first, end, length;
} Prefix;

static bool expand_prefix(Explorer *explorer, Text state, void *context) {
    const Text *texts = context;
    const Prefix *prefix = (const void *)state.data;
    Prefix next = {.end = prefix->first};
    while (next.end < prefix->end && texts[next.end].length == prefix->length)
        next.end++;
    bool may_end = next.end > prefix->first;
    while (next.end < prefix->end) {
        next = (Prefix){next.end, next.end, prefix->length};
        int32_t point = next_point(texts[next.first], &next.length);
        Text character = text_slice(texts[next.first], prefix->length, next.length);
        while (next.end < prefix->end &&
               text_starts_with(text_slice(texts[next.end], prefix->length, texts[next.end].length), character))
            next.end++;
        explore_edge(explorer, point, point, BYTES_OF(next));
    }
    return may_end;
}

const Automaton *automaton_of_texts(Workspace *workspace, const Text *texts, size_t count) {
    int64_t steps = 0; // To sort them, and to read each.
    for (size_t i = 0; i < count; i++)
        steps += 32 + (int64_t)texts[i].length;
    spend(workspace, steps);
    Text *sorted = workspace_copy(workspace, texts, count * sizeof *texts);
    if (!sorted)
        return NULL;
    sort_by_name(sorted, count, sizeof *sorted);
    Prefix start = {.end = count};
    return explore(workspace, BYTES_OF(start), expand_prefix, sorted);
}

// How many bytes of the delimiter stand at the end, once `character` follows `matched` of them.
static size_t match_further(Text delimiter, size_t matched, Text character) {
    Text seen = text_slice(delimiter, 0, matched);
    for (size_t kept = matched + 1; kept-- > 0;)
        if (text_ends_with(seen, text_slice(delimiter, 0, kept)) &&
            text_starts_with(text_slice(delimiter, kept, delimiter.length), character))
            return kept + character.length;
    return 0;
}

// The delimiter's lowest character from `floor` on, and LAST_POINT + 1 if there is none.
static int32_t lowest_character(Text delimiter, int32_t floor, Text *character) {
    int32_t lowest = LAST_POINT + 1;
    for (size_t at = 0; at < delimiter.length;) {
        size_t start = at;
        int32_t point = next_point(delimiter, &at);
        if (point >= floor && point < lowest) {
            lowest = point;
            *character = text_slice(delimiter, start, at);
        }
    }
    return lowest;
}

static bool expand_before(Explorer *explorer, Text state, void *context) {
    Text delimiter = *(const Text *)context, character = {0};
    size_t matched = *(const size_t *)(const void *)state.data, none = 0;
    for (int32_t floor = 0; floor <= LAST_POINT;) {
        int32_t point = lowest_character(delimiter, floor, &character);
        explore_edge(explorer, floor, point - 1, BYTES_OF(none));
        size_t next = point <= LAST_POINT ? match_further(delimiter, matched, character) : delimiter.length;
        if (next < delimiter.length)
            explore_edge(explorer, point, point, BYTES_OF(next));
        floor = point + 1;
    }
    // A delimiter that overlaps itself could be completed by its own start.
    size_t at = 0;
    for (; matched < delimiter.length; at += character.length) {
        character = (Text){delimiter.data + at, point_length(delimiter.data[at])};
        matched = match_further(delimiter, matched, character);
    }
    return at == delimiter.length;
}

const Automaton *automaton_before(Workspace *workspace, Text delimiter) {
    enum { MAX_DELIMITER = 128 };
    if (delimiter.length > MAX_DELIMITER || !is_valid_text(delimiter))
        error_set(&workspace->error, "a delimiter must be valid UTF-8 of at most %d bytes", MAX_DELIMITER);
    size_t start = 0;
    return explore(workspace, BYTES_OF(start), expand_before, &delimiter);
}

const int32_t *automaton_lengths(Workspace *workspace, const Automaton *automaton, int32_t least) {
    if (!automaton || least == 0)
        return automaton ? automaton->shortest : NULL;
    size_t count = automaton->count;
    spend(workspace, (int64_t)least * automaton->starts[count] / 4);
    int32_t *lengths = workspace_allocate(workspace, (least + (size_t)1) * count, sizeof *lengths);
    if (!lengths)
        return NULL;
    memcpy(lengths, automaton->shortest, count * sizeof *lengths);
    for (size_t row = 1; row <= (size_t)least; row++)
        for (size_t state = 0; state < count; state++)
            lengths[row * count + state] = shortest_through_edges(automaton, state, lengths + (row - 1) * count);
    return lengths;
}
