// A regular expression becomes a graph of nodes, and the sets of threads that run through it become states.
// A lookahead is an automaton of its own, which each thread that passed it carries along.
#include <stdlib.h>

#include "base/sizes.h"
#include "text/grammar/regex.h"

enum { MAX_NODES = 60000, MAX_PROMISES = 6, MATCHED = 0 };

typedef enum { NODE_SET, NODE_FORK, NODE_START, NODE_END, NODE_AHEAD } NodeKind;

// Where in the text a match begins.
typedef enum { ANYWHERE, AT_START, AFTER_START } Origin;

typedef struct {
    NodeKind kind;
    int32_t next, other; // A lookahead's other node is the one that applies at the start of the text.
    const Points *set;
    size_t set_count;
    const Automaton *ahead; // What the whole rest of the text must match.
} Node;

typedef struct {
    uint16_t node, state; // A lookahead, and the state of its automaton.
} Promise;

typedef struct {
    int32_t node, promise_count;
    Promise promises[MAX_PROMISES];
} Thread;

typedef struct {
    Thread thread;
    int32_t previous; // The last visit to the same node before this one, counted from 1.
} Visit;

typedef struct {
    Workspace *workspace;
    Origin origin;
    Buffer nodes;
    int32_t start;
    int32_t *last_visits; // For each node.
    Buffer visits, threads, cuts;
} Machine;

static const Points every_point = {0, LAST_POINT};

static const Automaton *determinise(Workspace *workspace, const Regex *regex, Origin origin);

static Node *node_at(const Machine *machine, int32_t index) {
    return &BUFFER_ITEMS(&machine->nodes, Node)[index];
}

static int32_t add_node(Machine *machine, Node node) {
    int32_t index = (int32_t)BUFFER_COUNT(&machine->nodes, Node);
    if (index >= MAX_NODES)
        error_set(&machine->workspace->error, "its repetitions come to more than %d characters", MAX_NODES / 2);
    else
        buffer_append(&machine->nodes, &node, sizeof node);
    return workspace_check(machine->workspace, &machine->nodes) ? index : MATCHED;
}

static int32_t add_fork(Machine *machine, int32_t next, int32_t other) {
    return add_node(machine, (Node){NODE_FORK, .next = next, .other = other});
}

static int32_t build(Machine *machine, const Regex *regex, int32_t next);

static int32_t build_repeat(Machine *machine, const Regex *regex, int32_t next) {
    int32_t entry = next;
    if (regex->most == ANY_COUNT) {
        entry = add_fork(machine, next, next);
        int32_t body = build(machine, regex->child, entry);
        if (!failed(&machine->workspace->error))
            node_at(machine, entry)->other = body;
    }
    for (int32_t i = regex->least; regex->most != ANY_COUNT && i < regex->most && spend(machine->workspace, 1); i++)
        entry = add_fork(machine, next, build(machine, regex->child, entry));
    for (int32_t i = 0; i < regex->least && spend(machine->workspace, 1); i++)
        entry = build(machine, regex->child, entry);
    return entry;
}

static int32_t build_ahead(Machine *machine, const Regex *regex, Origin origin, Node node) {
    node.ahead = determinise(machine->workspace, regex->child, origin);
    if (regex->kind == REGEX_NOT_AHEAD)
        node.ahead = automaton_complement(machine->workspace, node.ahead);
    return add_node(machine, node);
}

// Gives the node that matches `regex` and goes on to `next`.
static int32_t build(Machine *machine, const Regex *regex, int32_t next) {
    if (!spend(machine->workspace, 2))
        return MATCHED;
    int32_t entry = next;
    switch (regex->kind) {
    case REGEX_SET:
        return add_node(machine, (Node){NODE_SET, next, .set = regex->set, .set_count = regex->set_count});
    case REGEX_SEQUENCE:
        for (const Regex *child = regex->child; child; child = child->previous)
            entry = build(machine, child, entry);
        return entry;
    case REGEX_CHOICE:
        entry = build(machine, regex->child, next);
        for (const Regex *child = regex->child->previous; child; child = child->previous)
            entry = add_fork(machine, entry, build(machine, child, next));
        return entry;
    case REGEX_REPEAT:
        return build_repeat(machine, regex, next);
    case REGEX_START:
    case REGEX_END:
        return add_node(machine, (Node){regex->kind == REGEX_START ? NODE_START : NODE_END, .next = next});
    default:
        entry = build_ahead(machine, regex, AT_START, (Node){.kind = NODE_AHEAD});
        return build_ahead(machine, regex, AFTER_START, (Node){NODE_AHEAD, next, .other = entry});
    }
}

static bool accepts_anything(const Automaton *automaton, int32_t state) {
    const Edge *edges = edge_from(automaton, state, 0);
    return automaton->shortest[state] == 0 && edges_end(automaton, state) - edges == 2 && edges[0].target == state &&
           edges[1].target == state && edges[0].first == 0 && edges[0].last == FIRST_SURROGATE - 1 &&
           edges[1].first == LAST_SURROGATE + 1 && edges[1].last == LAST_POINT;
}

static void add_promise(Machine *machine, Thread *thread, Promise promise) {
    for (int i = 0; i < thread->promise_count; i++)
        if (thread->promises[i].node == promise.node && thread->promises[i].state == promise.state)
            return;
    if (accepts_anything(node_at(machine, promise.node)->ahead, promise.state))
        return;
    if (thread->promise_count == MAX_PROMISES)
        error_set(&machine->workspace->error, "more than %d lookaheads apply at once", MAX_PROMISES);
    else
        thread->promises[thread->promise_count++] = promise;
}

static int compare_threads(const void *a, const void *b) {
    return memcmp(a, b, sizeof(Thread));
}

static void visit(Machine *machine, Thread thread, int32_t node) {
    thread.node = node;
    const Visit *visits = BUFFER_ITEMS(&machine->visits, Visit);
    for (int32_t i = machine->last_visits[node]; i; i = visits[i - 1].previous)
        if (!spend(machine->workspace, 1) || compare_threads(&visits[i - 1].thread, &thread) == 0)
            return;
    if (buffer_append(&machine->visits, &(Visit){thread, machine->last_visits[node]}, sizeof(Visit)))
        machine->last_visits[node] = (int32_t)BUFFER_COUNT(&machine->visits, Visit);
}

// Follows the visits made so far through all that reads no character, and leaves the result in `threads`.
static Text settle(Machine *machine, bool at_start, bool at_end) {
    at_start &= machine->origin != AFTER_START;
    buffer_truncate(&machine->threads, 0);
    for (size_t i = 0; i < BUFFER_COUNT(&machine->visits, Visit) && spend(machine->workspace, 6); i++) {
        Thread thread = BUFFER_ITEMS(&machine->visits, Visit)[i].thread;
        const Node *node = node_at(machine, thread.node);
        if (node->kind == NODE_FORK)
            visit(machine, thread, node->other);
        if (node->kind == NODE_AHEAD)
            add_promise(machine, &thread, (Promise){at_start ? node->other : thread.node, 0});
        if (node->kind == NODE_SET || (node->kind == NODE_END && !at_end))
            buffer_append(&machine->threads, &thread, sizeof thread);
        else if (node->kind != NODE_START || at_start)
            visit(machine, thread, node->next);
    }
    for (size_t i = 0; i < BUFFER_COUNT(&machine->visits, Visit); i++)
        machine->last_visits[BUFFER_ITEMS(&machine->visits, Visit)[i].thread.node] = 0;
    buffer_truncate(&machine->visits, 0);
    if (machine->threads.length) {
        Thread *threads = BUFFER_ITEMS(&machine->threads, Thread);
        qsort(threads, BUFFER_COUNT(&machine->threads, Thread), sizeof(Thread), compare_threads);
        // After a match that promises nothing, the other threads do not matter.
        if (threads[0].node == MATCHED && threads[0].promise_count == 0)
            buffer_truncate(&machine->threads, sizeof(Thread));
    }
    return buffer_text(&machine->threads);
}

static int compare_with_points(const void *point, const void *points) {
    const Points *range = points;
    return (*(const int32_t *)point > range->last) - (*(const int32_t *)point < range->first);
}

static void read_point(Machine *machine, const Thread *thread, int32_t point) {
    const Node *node = node_at(machine, thread->node);
    if (node->kind != NODE_SET || !bsearch(&point, node->set, node->set_count, sizeof(Points), compare_with_points))
        return;
    Thread next = {0};
    for (const Promise *promise = thread->promises; promise < thread->promises + thread->promise_count; promise++) {
        int32_t state = automaton_step(node_at(machine, promise->node)->ahead, promise->state, point);
        if (state < 0)
            return;
        add_promise(machine, &next, (Promise){promise->node, state});
    }
    visit(machine, next, node->next);
}

static void add_cuts(Machine *machine, int32_t first, int32_t last) {
    if (spend(machine->workspace, 8))
        buffer_append(&machine->cuts, (int32_t[]){first, last + 1}, 2 * sizeof(int32_t));
}

static int compare_cuts(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

// Between two neighbouring cuts, every thread treats all characters alike.
static void find_cuts(Machine *machine, const Thread *threads, size_t count) {
    buffer_truncate(&machine->cuts, 0);
    for (const Thread *thread = threads; thread < threads + count && spend(machine->workspace, 1); thread++) {
        const Node *node = node_at(machine, thread->node);
        for (size_t i = 0; i < node->set_count; i++)
            add_cuts(machine, node->set[i].first, node->set[i].last);
        for (int i = 0; i < thread->promise_count; i++) {
            const Automaton *ahead = node_at(machine, thread->promises[i].node)->ahead;
            int32_t state = thread->promises[i].state;
            for (const Edge *edge = edge_from(ahead, state, 0); edge < edges_end(ahead, state); edge++)
                add_cuts(machine, edge->first, edge->last);
        }
    }
    if (machine->cuts.length)
        qsort(machine->cuts.data, BUFFER_COUNT(&machine->cuts, int32_t), sizeof(int32_t), compare_cuts);
}

static bool may_end(Machine *machine, const Thread *threads, size_t count, bool at_start) {
    for (size_t i = 0; i < count; i++)
        visit(machine, threads[i], threads[i].node);
    settle(machine, at_start, true);
    for (size_t i = 0; i < BUFFER_COUNT(&machine->threads, Thread); i++) {
        const Thread *thread = &BUFFER_ITEMS(&machine->threads, Thread)[i];
        bool is_kept = thread->node == MATCHED;
        for (int j = 0; j < thread->promise_count; j++)
            is_kept &= node_at(machine, thread->promises[j].node)->ahead->shortest[thread->promises[j].state] == 0;
        if (is_kept)
            return true;
    }
    return false;
}

// The state without threads is the first.
static bool expand_threads(Explorer *explorer, Text state, void *context) {
    Machine *machine = context;
    bool at_start = state.length == 0;
    if (at_start) {
        visit(machine, (Thread){0}, machine->start);
        state = settle(machine, true, false);
        if (!(state.data = workspace_copy(machine->workspace, state.data, state.length)))
            return false;
    }
    const Thread *threads = (const void *)state.data;
    size_t count = state.length / sizeof(Thread);
    find_cuts(machine, threads, count);
    const int32_t *cuts = BUFFER_ITEMS(&machine->cuts, int32_t);
    for (size_t i = 0; i + 1 < BUFFER_COUNT(&machine->cuts, int32_t); i++) {
        if (cuts[i] == cuts[i + 1] || !spend(machine->workspace, (int64_t)count))
            continue;
        for (size_t j = 0; j < count; j++)
            read_point(machine, &threads[j], cuts[i]);
        Text target = settle(machine, false, false);
        if (target.length)
            explore_edge(explorer, cuts[i], cuts[i + 1] - 1, target);
    }
    return may_end(machine, threads, count, at_start);
}

// Anything may follow a match and, from ANYWHERE, come before it.
static const Automaton *determinise(Workspace *workspace, const Regex *regex, Origin origin) {
    Machine machine = {.workspace = workspace, .origin = origin};
    add_node(&machine, (Node){NODE_SET, MATCHED, .set = &every_point, .set_count = 1});
    machine.start = build(&machine, regex, MATCHED);
    if (origin == ANYWHERE) {
        Regex any = {REGEX_SET, .set = &every_point, .set_count = 1};
        machine.start = build(&machine, &(Regex){REGEX_REPEAT, &any, .most = ANY_COUNT}, machine.start);
    }
    machine.last_visits = workspace_allocate(workspace, BUFFER_COUNT(&machine.nodes, Node), sizeof(int32_t));
    const Automaton *automaton = explore(workspace, text_of(""), expand_threads, &machine);
    Buffer *buffers[] = {&machine.nodes, &machine.visits, &machine.threads, &machine.cuts};
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        workspace_check(workspace, buffers[i]);
        buffer_free(buffers[i]);
    }
    return failed(&workspace->error) ? NULL : automaton;
}

const Automaton *automaton_of_pattern(Workspace *workspace, Text pattern) {
    const Regex *regex = regex_parse(workspace, pattern);
    return regex ? determinise(workspace, regex, ANYWHERE) : NULL;
}
