#include "backend/openvino/feeds.h"

#include <math.h>

static const Node *node_of(const Feeds *feeds, const Port *port) {
    return graph_node(&feeds->plan->graph, port->value);
}

// Padding goes on from the last token, so that no token sees it.
static int32_t token_integer(const Feeds *feeds, const Port *port, int row) {
    static const Store text = {0};
    const Step *step = feeds->step;
    int last = step->row_counts[ROWS_TOKENS] - 1, beyond = (int)larger(0, row - last);
    Place place = step->places[ROWS_TOKENS][row - beyond];
    switch (port->kind) {
    case PORT_LOOKUP:
        return place_lookup(place, &node_of(feeds, port)->lookup);
    case PORT_HAS_INPUTS:
        return place.span->inputs != NULL;
    case PORT_SPAN_ENDS:
        return span_visible_count(place.span, place.position - place.span->position);
    case PORT_POSITIONS:
        return place.position + beyond;
    case PORT_ENDS:
        return place_visible_end(place, &text);
    default:
        return row;
    }
}

static void fill_integers(const Feeds *feeds, const Port *port, int32_t *list, int count) {
    const Step *step = feeds->step;
    for (int row = 0; row < count; row++) {
        if (port->kind == PORT_COUNT)
            list[row] = step->row_counts[ROWS_TOKENS];
        else if (port->kind == PORT_WANTED)
            list[row] = row < step->row_counts[ROWS_WANTED] ? step->places[ROWS_WANTED][row].token_row : 0;
        else
            list[row] = token_integer(feeds, port, row);
    }
}

static void fill_turns(const Port *port, const Rope *rope, Place place, float *out) {
    for (int i = 0; i < rope->head_size; i++) {
        RopeColumn column = rope_column(rope, i);
        if (column.pair < 0) {
            out[i] = port->kind == PORT_COSINES;
        } else if (column.partner < i) {
            out[i] = port->kind == PORT_COSINES ? out[column.partner] : -out[column.partner];
        } else {
            double angle = (float)place_rope_position(place, rope, column.pair) * rope->frequencies[column.pair];
            out[i] = (float)(port->kind == PORT_COSINES ? cos(angle) * rope->magnitude : sin(angle) * column.factor);
        }
    }
}

// `floats` start as zeros.
static void fill_floats(const Feeds *feeds, const Port *port, float *floats) {
    int width = (int)port->shape.sizes[port->shape.rank - 1];
    for (int row = 0; row < feeds->step->row_counts[ROWS_TOKENS]; row++, floats += width) {
        Place place = feeds->step->places[ROWS_TOKENS][row];
        if (port->kind != PORT_INPUTS)
            fill_turns(port, &node_of(feeds, port)->rope, place, floats);
        else if (place.span->inputs)
            memcpy(floats, place_input(place, width), width * sizeof *floats);
    }
}

typedef struct {
    const void *data;
    int64_t length;
} Contents;

// The ports whose contents are used where they lie. The rest give NULL.
static Contents in_place(const Feeds *feeds, const Port *port) {
    if (!port->value)
        return (Contents){0};
    const Node *node = node_of(feeds, port);
    Retention rule = node->op == OP_STORE ? store_retention(&node->store) : KEEP_ALL;
    switch (port->kind) {
    case PORT_VALUE:
        return (Contents){feeds->values[port->value], feeds->sizes.rows[node->rows]};
    case PORT_STATE:
        return (Contents){span_state(feeds->step->spans, node), 0};
    case PORT_HELD:
        return (Contents){feeds->mirror->rings[rule].held, feeds->sizes.slots[rule]};
    case PORT_KEYS:
    case PORT_VALUES:
        return (Contents){mirror_floats(feeds->mirrors, feeds->mirror, port->value, port_stored_kind(port)),
                          feeds->sizes.slots[rule]};
    default:
        return (Contents){0};
    }
}

static Contents in_room(const Feeds *feeds, const Port *port, Buffer *room) {
    room->failed = false;
    buffer_truncate(room, 0);
    int rows = feeds->sizes.rows[port->kind == PORT_WANTED ? ROWS_WANTED : ROWS_TOKENS];
    int64_t count = shape_count(shape_with(port->shape, rows));
    void *data = buffer_extend(room, count * sizeof(float));
    if (data && port->type == ELEMENT_I32)
        fill_integers(feeds, port, data, (int)count);
    else if (data)
        fill_floats(feeds, port, memset(data, 0, count * sizeof(float)));
    return (Contents){data, rows};
}

bool feed_ports(const Feeds *feeds, Compiled *compiled, Error *error) {
    for (Binding *binding = compiled->bindings; binding < compiled->bindings + compiled->binding_count; binding++) {
        if (binding->port.is_output)
            continue;
        Contents contents = in_place(feeds, &binding->port);
        contents = contents.data ? contents : in_room(feeds, &binding->port, &binding->room);
        if (!contents.data)
            return fail_memory(error);
        if (!compiled_bind(compiled, binding, contents.data, contents.length, error))
            return false;
    }
    return true;
}
