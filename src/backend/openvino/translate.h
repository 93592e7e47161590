// Turns one part of a plan into IR. A model's values are f32 [rows, width]; ops/tensors.h says what a tensor is.
#pragma once

#include "backend/openvino/plan.h"
#include "backend/openvino/weights.h"

// What a compiled part takes and gives. Most are a list for the step's tokens, whose padding is harmless.
typedef enum {
    PORT_VALUE,      // A node's, from or for another part.
    PORT_LOOKUP,     // The row that a lookup reads.
    PORT_INPUTS,     // The floats that a span gives,
    PORT_HAS_INPUTS, // and whether it does.
    PORT_COSINES,    // Of a RoPE, for each column of a head. The host works them out, since a device may use f16.
    PORT_SINES,      // With the sign that the column needs.
    PORT_WANTED,     // The token of each wanted row.
    PORT_INDICES,    // 0, 1, 2, ...
    PORT_COUNT,      // Of the tokens that are not padding.
    PORT_SPAN_ENDS,  // As span_visible_count.
    PORT_POSITIONS,
    PORT_ENDS,  // As place_visible_end.
    PORT_STATE, // A recurrent node's, in and out.
    // For a store. The past goes in, and the step's own come out.
    PORT_KEYS,   // [heads, 1, size, slots], which a product reads without repacking them.
    PORT_VALUES, // [heads, 1, slots, size]
    PORT_HELD,   // The position in each slot, or NO_POSITION.
    PORT_MASK,   // Never a port, but made once for all the layers that share it.
} PortKind;

enum { NO_POSITION = 1 << 30 };

typedef struct {
    PortKind kind;
    Value value; // The node that it is for, if any; or the first of those that share it.
    Element type;
    Shape shape; // One size may be ANY_SIZE.
    bool is_output;
    Wire wire;
} Port;

static inline StoredKind port_stored_kind(const Port *port) {
    return port->kind == PORT_KEYS ? STORED_KEY : STORED_VALUE;
}

static inline int slot_axis(PortKind kind) {
    return kind == PORT_KEYS ? 3 : 2;
}

// With static shapes, the padded sizes that a part is compiled for. Or else they are ANY_SIZE.
typedef struct {
    int rows[ROWS_WANTED + 1];
    int slots[PART_COUNT]; // Of the mirrored stores, by their retention.
    int joins_past;        // For prompts: attention copies the past beside their keys, and is then one fused kernel.
    int keeps_inputs;      // As floats, where quantised weights would have them rounded to int8.
} Sizes;

Sizes any_sizes(void);

typedef struct Translation Translation;
struct Translation {
    const Plan *plan;
    const Part *part;
    Sizes sizes;
    // Makes a port's layers: an input's, or an output's from its wire. NULL for a plain parameter or result.
    Wire (*connect)(Translation *translation, Port port);
    // The rest starts zeroed.
    Ir ir;
    const Graph *graph;
    Buffer ports;
    Wire *wires; // By Value.
};

bool translate_part(Translation *translation, Buffer *xml, Error *error);
void translation_free(Translation *translation);

// Whether the device can run this node.
bool translator_takes(const Device *device, const Graph *graph, const Node *node);

// For the translators in ops/.
Wire wire_of(Translation *t, Value value);                                        // 0 for NO_VALUE.
Wire port_find(const Translation *t, PortKind kind, Value value, bool is_output); // 0 if it is not made yet.
Wire port_in(Translation *t, PortKind kind, Value value, Element type, Shape shape);
Wire port_for_tokens(Translation *t, PortKind kind, Value value); // Of i32.
void port_out(Translation *t, PortKind kind, Value value, Shape shape, Wire x);

Wire wanted_rows(Translation *t, Wire x);
Wire is_real_token(Translation *t); // [tokens, 1], and false for padding.

static inline Wire operand(Translation *t, const Node *node, int index) {
    return wire_of(t, node->inputs[index]);
}

static inline Value value_of(const Translation *t, const Node *node) {
    return (Value)(node - graph_node(t->graph, 1)) + 1;
}

// What RoPE does to a column of a head: it becomes itself × cosine + its partner × sine × `factor`.
typedef struct {
    int pair; // −1 if it does not turn.
    int partner;
    float factor;
} RopeColumn;

RopeColumn rope_column(const Rope *rope, int column);

typedef Wire Translator(Translation *t, const Node *node);
typedef bool Condition(const Device *device, const Graph *graph, const Node *node);

Translator translate_constant, translate_lookup, translate_matmul, translate_norm, translate_rope,
    translate_elementwise, translate_blend, translate_slice, translate_wanted, translate_input, translate_pool;
Translator translate_attend, translate_attend_span;
Translator translate_route, translate_routed, translate_mix, translate_join;
Translator translate_convolve, translate_scan, translate_linear_attend;
Translator translate_data, translate_view, translate_reorder, translate_pad, translate_map;
Translator translate_gemm, translate_rnn, translate_convolution, translate_window_pool;
Condition takes_routed, takes_tensors, takes_gemm, takes_convolution;
