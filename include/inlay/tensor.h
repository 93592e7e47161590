// Inlay's tensor library: describe tensors, build a graph of one op or many, compile it once, and run it many times.
// docs/tensors.md is the manual.
//
// Errors     A function that fails returns NULL, -1 or the value 0, and inlay_last_error() says why. A graph keeps its
//            first error, and every later call on it fails with that error, so checking inlay_compile is enough.
// Ownership  Arguments are only borrowed, a constant's data until the graph is compiled. A program outlives its graph.
//            Closing NULL does nothing.
// Options    A zeroed struct of options gives the defaults, so set its fields by name.
// Threads    A program may be run from many threads at once; a graph is built by one at a time.
#ifndef INLAY_TENSOR_H
#define INLAY_TENSOR_H

#include "inlay.h"
#include "tensor_types.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// Types

int32_t inlay_type_size(inlay_type type);                  // In bytes; 0 for no type.
int32_t inlay_type_widens(inlay_type from, inlay_type to); // 1 if `to` holds every value of `from`, or else 0.

// What sums are kept in. The direction says which of the three is written. INLAY_NO_TYPE is an error.
inlay_type inlay_accumulator_type(inlay_type source, inlay_type weights, inlay_type destination,
                                  inlay_direction direction);

// Descriptors

// `tag` is such as "nchw", "ba", "gOIhw4i16o4i_s8s8", "FRACTAL_NZ", "packed_rnn64" or "any"; NULL is row-major.
int32_t inlay_describe(inlay_descriptor *out, inlay_type type, int32_t rank, const int64_t *sizes, const char *tag);
int32_t inlay_describe_strided(inlay_descriptor *out, inlay_type type, int32_t rank, const int64_t *sizes,
                               const int64_t *strides);

// Part of a tensor, in the same buffer. It may not cut a block.
int32_t inlay_describe_view(inlay_descriptor *out, const inlay_descriptor *whole, const int64_t *sizes,
                            const int64_t *starts);

int64_t inlay_descriptor_size(const inlay_descriptor *descriptor); // The bytes that its buffer needs.
int64_t inlay_descriptor_offset(const inlay_descriptor *descriptor, const int64_t *index); // In elements.

// 1 if they place every element alike, 0 if not, and -1 if one is not valid. Equal descriptors have one hash.
int32_t inlay_descriptor_equal(const inlay_descriptor *a, const inlay_descriptor *b);
uint64_t inlay_descriptor_hash(const inlay_descriptor *descriptor); // 0 if it is not valid.

// For people, such as "f32 1x40x7x7 aBcd16b". The text goes to inlay_free().
char *inlay_descriptor_text(const inlay_descriptor *descriptor);

// Graphs

typedef struct inlay_graph inlay_graph;
typedef int32_t inlay_value; // A tensor in a graph. 0 stands for an optional operand that is left out.

inlay_graph *inlay_graph_open(void);
void inlay_graph_close(inlay_graph *graph);

// Inputs and outputs are the program's arguments, numbered together from 0 in the order of these calls. An output's
// descriptor has the value's type and sizes; NULL is row-major. inlay_graph_output returns the argument's number.
inlay_value inlay_graph_input(inlay_graph *graph, const inlay_descriptor *descriptor);
int32_t inlay_graph_output(inlay_graph *graph, inlay_value value, const inlay_descriptor *descriptor);

// `size` is in bytes. Compiling copies the data, in whatever form its ops want.
inlay_value inlay_graph_constant(inlay_graph *graph, const inlay_descriptor *descriptor, const void *data,
                                 uint64_t size);

// The value's type and sizes. Its layout may still be INLAY_LAYOUT_ANY.
int32_t inlay_value_descriptor(inlay_graph *graph, inlay_value value, inlay_descriptor *out);

// Programs

typedef struct inlay_program inlay_program;

typedef struct inlay_compile_options {
    const char *backend; // "cpu", "cpu:avx2" and so on, or "reference". NULL is "cpu".
    int32_t threads;     // 0 for one a core.
} inlay_compile_options;

inlay_program *inlay_compile(inlay_graph *graph, const inlay_compile_options *options); // `options` may be NULL.
void inlay_program_close(inlay_program *program);

// The graph after a pass (NULL for all, or "none"), with its layouts and memory plan. The text goes to inlay_free().
char *inlay_graph_dump(inlay_graph *graph, const inlay_compile_options *options, const char *pass, int32_t graphviz);

// An argument's descriptor has its layout chosen, and lives as long as the program.
int32_t inlay_program_argument_count(const inlay_program *program);
const inlay_descriptor *inlay_program_argument(const inlay_program *program, int32_t index);

// 1 for an output or an input that is accumulated into, or else 0.
int32_t inlay_program_writes(const inlay_program *program, int32_t index);

// Takes a buffer for each argument. One that is written may overlap no other.
int32_t inlay_run(const inlay_program *program, const inlay_buffer *buffers, int32_t count);

// Reorder, reshape and pad

// x × scales, in the type and layout of `to`. Integers are rounded and saturate. The optional f32 `scales` have x's
// rank, and along each axis x's size or 1.
inlay_value inlay_reorder(inlay_graph *graph, inlay_value x, const inlay_descriptor *to, inlay_value scales,
                          inlay_rounding rounding);

// The same elements in row-major order, with other sizes.
inlay_value inlay_reshape(inlay_graph *graph, inlay_value x, int32_t rank, const int64_t *sizes);

// `left` and `right` have an amount for each axis. A circular pad wraps as often as it needs to.
inlay_value inlay_pad(inlay_graph *graph, inlay_value x, const int64_t *left, const int64_t *right, double fill);
inlay_value inlay_pad_circular(inlay_graph *graph, inlay_value x, const int64_t *left, const int64_t *right);

// Elementwise ops, softmax and norms

typedef enum inlay_activation {
    INLAY_NO_ACTIVATION,
    INLAY_SILU,
    INLAY_GELU,
    INLAY_GELU_TANH,
    INLAY_RELU,
    INLAY_RELU_SQUARED,
    INLAY_SIGMOID,
    INLAY_TANH,
    INLAY_SOFTPLUS,
    INLAY_EXP,
} inlay_activation;

// These take f32, f16 or bf16, compute in f32 and give the type that they took. An axis of size 1 is broadcast.
inlay_value inlay_add(inlay_graph *graph, inlay_value a, inlay_value b);
inlay_value inlay_multiply(inlay_graph *graph, inlay_value a, inlay_value b);
inlay_value inlay_scale(inlay_graph *graph, inlay_value x, float factor);
inlay_value inlay_activate(inlay_graph *graph, inlay_value x, inlay_activation activation);
inlay_value inlay_softmax(inlay_graph *graph, inlay_value x, int32_t axis);

// Over the axes from `axis` on, whose sizes the optional gain and bias have.
inlay_value inlay_layer_norm(inlay_graph *graph, inlay_value x, int32_t axis, inlay_value gain, inlay_value bias,
                             float epsilon);
inlay_value inlay_rms_norm(inlay_graph *graph, inlay_value x, int32_t axis, inlay_value gain, float epsilon);

// Matmul, inner product and RNNs

const inlay_codec *inlay_lz4(void);

// Cuts a strided b [k, n] into tiles of 16 × tiling_n outputs by 32 × tiling_k inputs, and compresses each. Free the
// result with inlay_free.
void *inlay_compress_weights(const inlay_descriptor *weights, const void *data, uint64_t size, const inlay_codec *codec,
                             int32_t tiling_n, int32_t tiling_k, uint64_t *compressed_size);

// Zeros give the plain product. In full, it is
// activation((a · b + s32 bias) × scales × token_scales + float bias), rounded to `type`.
typedef struct inlay_matmul_options {
    int32_t transpose_a, transpose_b; // The operand's last two axes are exchanged.
    int32_t einsum;                   // a is [m, batch, k], and the result [m, batch, n].
    int32_t shuffle_k; // Each thread starts elsewhere along k, so float results may differ from run to run.
    inlay_type type;   // By default a's; for integers s32, or f32 if they are scaled.
    inlay_activation activation;
    inlay_value bias, scales; // [n]
    inlay_value token_scales; // The result's sizes without n.
    inlay_value accumulate;   // An f32 input of the graph. The result is added to it, atomically for each element.
    const char *block_format; // Such as "Q4_K": b is a u8 constant [n, a row's bytes], as a GGUF file stores it.
    const inlay_codec *codec; // b is a u8 constant that holds what inlay_compress_weights gave.
} inlay_matmul_options;

// a [..., m, k] times b [..., k, n], whose batch axes broadcast. Both are floats, or a is s8 or u8 and b is s8.
// `options` may be NULL.
inlay_value inlay_matmul(inlay_graph *graph, inlay_value a, inlay_value b, const inlay_matmul_options *options);

// x [n, c, ...] and weights [o, c, ...] give [n, o], which is also the shape of `gradient`.
inlay_value inlay_inner_product(inlay_graph *graph, inlay_value x, inlay_value weights,
                                const inlay_matmul_options *options);
inlay_value inlay_inner_product_data_gradient(inlay_graph *graph, inlay_value gradient, inlay_value weights);
inlay_value inlay_inner_product_weights_gradient(inlay_graph *graph, inlay_value gradient, inlay_value x);

typedef struct inlay_rnn_options {
    inlay_cell cell;
    inlay_activation activation;              // Of a vanilla RNN; by default tanh.
    int32_t reverse;                          // The only direction runs from the last step to the first.
    inlay_value input_weights, state_weights; // [layers, directions, inputs, gates, outputs]
    inlay_value bias;                         // [layers, directions, gates, outputs]; optional.
    inlay_value states;                       // [layers, directions, states, batch, outputs]; by default zeros.
    // For a u8 x and s8 weights: a code is value × data_scale + data_shift, or weight × weight_scales[gate, output].
    inlay_value weight_scales;
    float data_scale, data_shift;
} inlay_rnn_options;

// x [time, batch, inputs] gives f32 [time, batch, directions × outputs]. Each direction is a stack of its own.
// `last_states` may be NULL.
inlay_value inlay_rnn(inlay_graph *graph, inlay_value x, const inlay_rnn_options *options, inlay_value *last_states);

// Convolution and pooling

// The result is min(activation(convolution × scales + bias + sum), ceiling). Any field may be left 0.
typedef struct inlay_convolution_options {
    inlay_window window;
    inlay_value scales, bias; // f32, with an element for each of the result's channels.
    inlay_value sum;          // With the result's type and sizes.
    inlay_activation activation;
    float ceiling;   // 0 for none.
    inlay_type type; // The result's. Otherwise it is x's; or for int8, f32 with scales and s32 without.
    inlay_convolution_algorithm algorithm;
} inlay_convolution_options;

// x is ncw, nchw or ncdhw, and the weights oiw, oihw or oidhw, after g if there are groups. `options` may be NULL.
inlay_value inlay_convolution(inlay_graph *graph, inlay_value x, inlay_value weights,
                              const inlay_convolution_options *options);

// From the gradient of a convolution's result. The descriptor gives the type and sizes of the one that is wanted.
inlay_value inlay_convolution_data_gradient(inlay_graph *graph, inlay_value gradient, inlay_value weights,
                                            const inlay_descriptor *x, const inlay_window *window);
inlay_value inlay_convolution_weights_gradient(inlay_graph *graph, inlay_value x, inlay_value gradient,
                                               const inlay_descriptor *weights, const inlay_window *window);

// `taps` has the window's size along each axis after the images and the channels. A NULL `window` is all zeros.
inlay_value inlay_pooling(inlay_graph *graph, inlay_value x, inlay_pooling_kind kind, const int32_t *taps,
                          const inlay_window *window);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
