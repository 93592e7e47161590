// Writes OpenVINO's IR: XML for the layers and edges, and constants as offsets into one buffer of weights.
// Builders do not fail; ir_finish reports it if memory ran out on the way.
#pragma once

#include "backend/openvino/library.h"
#include "graph/graph.h"

// An output of a layer, or 0 for none. Output i of a layer is its first one plus i.
typedef int Wire;
enum { MAX_LAYER_OUTPUTS = 4, MAX_SHAPE_RANK = 8, ANY_SIZE = -1 };

// Also any short list of integers.
typedef struct {
    int rank;
    int64_t sizes[MAX_SHAPE_RANK];
} Shape;

#define SHAPE(...) ((Shape){(int)COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define SCALAR ((Shape){0})

Shape shape_from(const int64_t *sizes, int rank);
Shape shape_join(Shape a, Shape b);
Shape shape_with(Shape shape, int64_t size); // In place of ANY_SIZE.
int64_t shape_count(Shape shape);

// A stretch of the weights buffer. A matrix is read only if the model has to be compiled.
typedef struct {
    size_t offset, size;
    const void *bytes;    // Or else:
    const Weight *weight; // Its elements or codes lie at `offset`.
    size_t scales, shifts;
} Piece;

// A zeroed Ir is empty.
typedef struct {
    Buffer layers, edges, pieces;
    Arena arena;
    size_t weights_size;
    int layer_count;
    bool failed;
} Ir;

void ir_free(Ir *ir);
bool ir_finish(const Ir *ir, Buffer *xml, Error *error);

// In the IR's arena. When memory runs out they give "" and NULL.
const char *ir_text(Ir *ir, const char *format, ...) PRINTF_LIKE(2);
void *ir_allocate(Ir *ir, size_t count, size_t size);
const char *ir_list(Ir *ir, Shape list); // "1,2,3"
const char *element_name(Element type);

typedef struct {
    const char *type;
    const char *attributes; // These may be NULL.
    const char *opset, *name, *body;
    int outputs;
} Layer;

Wire ir_layer(Ir *ir, Layer layer, const Wire *inputs, int input_count);

#define WIRES(...) (const Wire[]){__VA_ARGS__}, (int)COUNT_OF(((Wire[]){__VA_ARGS__}))
#define LAYER_WITH(ir, type, attributes, ...) ir_layer(ir, (Layer){type, attributes, .outputs = 1}, WIRES(__VA_ARGS__))
#define LAYER(ir, type, ...) LAYER_WITH(ir, type, NULL, __VA_ARGS__)

// Inputs and outputs are numbered in the order in which they are made.
Wire ir_parameter(Ir *ir, Element type, Shape shape, const char *name);
int ir_result(Ir *ir, Wire x); // Gives its layer.

size_t ir_reserve(Ir *ir, size_t size); // In the weights buffer.
void ir_add_piece(Ir *ir, Piece piece);
Wire ir_stored(Ir *ir, Element type, Shape shape, size_t offset);
Wire ir_constant(Ir *ir, Element type, Shape shape, const void *bytes); // The bytes must outlive the IR.
Wire ir_zeros(Ir *ir, Element type, Shape shape);
Wire ir_float(Ir *ir, float value);
Wire ir_integer(Ir *ir, int32_t value);
Wire ir_sizes(Ir *ir, Shape list); // As i64, which is what shapes and axes are.
Wire ir_count_up(Ir *ir, int count);

// Layers with attributes, or with constants for inputs. Axes may count from the end.
Wire ir_convert(Ir *ir, Wire x, Element type);
Wire ir_reshape(Ir *ir, Wire x, Shape shape);
Wire ir_transpose(Ir *ir, Wire x, Shape order);
Wire ir_slice(Ir *ir, Wire x, int axis, int64_t first, int64_t end);
Wire ir_gather(Ir *ir, Wire x, Wire indices, int axis);
Wire ir_concat(Ir *ir, Wire a, Wire b, int axis);                  // Either may be 0.
Wire ir_pad(Ir *ir, Wire x, Shape before, Shape after, Wire fill); // A negative amount crops.
Wire ir_reduce(Ir *ir, const char *type, Wire x, int axis);        // The axis stays, with size 1.
Wire ir_matmul(Ir *ir, Wire a, Wire b, bool transpose_b);
Wire ir_softmax(Ir *ir, Wire x, int axis);
Wire ir_size_of(Ir *ir, Wire x, int axis);  // A list of one.
Wire ir_expand(Ir *ir, Wire x, Wire sizes); // Broadcasts each to the other.

// With no b, these give a.
Wire ir_add(Ir *ir, Wire a, Wire b);
Wire ir_multiply(Ir *ir, Wire a, Wire b);
Wire ir_scale(Ir *ir, Wire x, float factor);

Wire ir_round_bits(Ir *ir, Wire x, int bits); // Of an f32's significand. Numbers near its largest become NaN.
Wire ir_activate(Ir *ir, Wire x, Activation activation);
Wire ir_elementwise(Ir *ir, Op op, Wire a, Wire b, float factor, Activation activation); // Each op reads its own.
Wire ir_normalise(Ir *ir, Wire x, float epsilon, bool centred);                          // Along the last axis.

// A loop over the first axis of its rows, which carries one state. Between loop_begin and loop_end, layers go into its
// body, and may use only constants and what the functions below give.
typedef struct {
    Ir *ir;
    Buffer outer_layers, outer_edges, port_map;
    Wire inputs[MAX_INPUTS + 1], state;
    int input_count;
    bool backwards;
} Loop;

Loop loop_begin(Ir *ir, Wire first_state, Shape shape, bool backwards);
Wire loop_row(Loop *loop, Wire rows, Shape shape); // The shape of one, whose first size is 1.
Wire loop_whole(Loop *loop, Wire x, Shape shape);
Wire loop_end(Loop *loop, Wire row, Wire next_state); // All the rows; and its next output, the last state.
