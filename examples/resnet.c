// Classifies a photograph with ResNet-50: example_resnet FOLDER PHOTO.jpg [RUNS]
// FOLDER has the config.json and model.safetensors of microsoft/resnet-50. With RUNS, it also prints the best time.
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <jpeglib.h>
#include <json-c/json.h>

#include <inlay/tensor.h>

enum { SIDE = 224, RESIZED = 256, CLASSES = 1000, SHOWN = 5, NAME = 128 };

typedef struct {
    inlay_graph *graph;
    json_object *header;
    char *data;
    int64_t size;
} Net;

static void require(bool holds, const char *subject, const char *problem) {
    if (holds)
        return;
    fprintf(stderr, "%s: %s\n", subject, problem);
    exit(1);
}

static FILE *open_file(const char *path) {
    FILE *file = fopen(path, "rb");
    require(file, path, "cannot open it");
    return file;
}

static void *allocate(size_t size) {
    void *memory = calloc(size + 1, 1);
    require(memory, "resnet", "out of memory");
    return memory;
}

// A safetensors file is the length of a JSON header, that header, and the data.
static Net read_weights(const char *path) {
    FILE *file = open_file(path);
    int64_t length = 0, size = fseek(file, 0, SEEK_END) ? 0 : ftell(file) - 8;
    bool whole = !fseek(file, 0, SEEK_SET) && fread(&length, 8, 1, file) && length > 0 && length < size;
    require(whole, path, "it is not a safetensors file");
    char *header = (char *)allocate(length), *data = (char *)allocate(size - length);
    require(fread(header, length, 1, file) && fread(data, size - length, 1, file), path, "cannot read it");
    Net net = {inlay_graph_open(), json_tokener_parse(header), data, size - length};
    free(header);
    fclose(file);
    return net;
}

static int64_t list_entry(json_object *tensor, const char *key, size_t index, int64_t otherwise) {
    json_object *list = json_object_object_get(tensor, key);
    bool has = json_object_is_type(list, json_type_array) && index < json_object_array_length(list);
    return has ? json_object_get_int64(json_object_array_get_idx(list, index)) : otherwise;
}

// Axes that the stored tensor lacks get size 1. If `rows` is not 0, the first must have that size.
static float *find(const Net *net, const char *layer, const char *part, int rank, int64_t rows, inlay_descriptor *out) {
    char name[2 * NAME];
    snprintf(name, sizeof name, "%s.%s", layer, part);
    json_object *tensor = json_object_object_get(net->header, name);
    int64_t sizes[4], start = list_entry(tensor, "data_offsets", 0, -1), end = list_entry(tensor, "data_offsets", 1, 0);
    for (int axis = 0; axis < rank; axis++)
        sizes[axis] = list_entry(tensor, "shape", axis, 1);
    require(start >= 0 && start % 4 == 0 && start < end && end <= net->size, name, "it is not in the file");
    require(inlay_describe(out, INLAY_F32, rank, sizes, NULL) == 0 && inlay_descriptor_size(out) == end - start &&
                (!rows || sizes[0] == rows),
            name, "it has the wrong type or shape");
    return (float *)(net->data + start);
}

static inlay_value constant(const Net *net, const inlay_descriptor *descriptor, const float *data) {
    return inlay_graph_constant(net->graph, descriptor, data, inlay_descriptor_size(descriptor));
}

// A convolution and its batch norm, which is a scale and a bias for each channel.
static inlay_value convolve(const Net *net, const char *block, const char *part, inlay_value x, int32_t stride) {
    char layer[NAME];
    snprintf(layer, sizeof layer, "resnet.%s.%s", block, part);
    inlay_descriptor kernel, vector;
    const float *weights = find(net, layer, "convolution.weight", 4, 0, &kernel);
    const int64_t channels = kernel.sizes[0];
    float *scales = find(net, layer, "normalization.weight", 1, channels, &vector);
    float *bias = find(net, layer, "normalization.bias", 1, channels, &vector);
    const float *mean = find(net, layer, "normalization.running_mean", 1, channels, &vector);
    const float *variance = find(net, layer, "normalization.running_var", 1, channels, &vector);
    for (int64_t i = 0; i < channels; i++) {
        scales[i] /= sqrtf(variance[i] + 1e-5f);
        bias[i] -= mean[i] * scales[i];
    }
    const int32_t pad = (int32_t)kernel.sizes[2] / 2;
    inlay_convolution_options options = {
        .window = {.strides = {stride, stride}, .before = {pad, pad}, .after = {pad, pad}},
        .scales = constant(net, &vector, scales),
        .bias = constant(net, &vector, bias)};
    return inlay_convolution(net->graph, x, constant(net, &kernel, weights), &options);
}

// Compiling moves these, and the additions, into the convolutions.
static inlay_value relu(const Net *net, inlay_value x) {
    return inlay_activate(net->graph, x, INLAY_RELU);
}

static inlay_value bottleneck(const Net *net, int stage, int index, inlay_value x) {
    char block[NAME / 2];
    snprintf(block, sizeof block, "encoder.stages.%d.layers.%d", stage, index);
    const int32_t stride = stage > 0 && index == 0 ? 2 : 1;
    inlay_value shortcut = index == 0 ? convolve(net, block, "shortcut", x, stride) : x;
    x = relu(net, convolve(net, block, "layer.0", x, 1));
    x = relu(net, convolve(net, block, "layer.1", x, stride));
    return relu(net, inlay_add(net->graph, convolve(net, block, "layer.2", x, 1), shortcut));
}

// Its arguments are the pixels, and the probability of each class.
static inlay_program *compile_resnet(const Net *net) {
    static const int depths[] = {3, 4, 6, 3};
    static const int64_t sizes[] = {1, 3, SIDE, SIDE};
    static const int32_t first_taps[] = {3, 3}, last_taps[] = {SIDE / 32, SIDE / 32};
    static const inlay_window halving = {.strides = {2, 2}, .before = {1, 1}, .after = {1, 1}};
    inlay_graph *graph = net->graph;
    inlay_descriptor pixels, matrix, vector;
    inlay_describe(&pixels, INLAY_F32, 4, sizes, "nhwc");
    inlay_value x = relu(net, convolve(net, "embedder", "embedder", inlay_graph_input(graph, &pixels), 2));
    x = inlay_pooling(graph, x, INLAY_POOL_MAXIMUM, first_taps, &halving);
    for (int stage = 0; stage < 4; stage++)
        for (int index = 0; index < depths[stage]; index++)
            x = bottleneck(net, stage, index, x);
    x = inlay_pooling(graph, x, INLAY_POOL_AVERAGE, last_taps, NULL);
    const float *weights = find(net, "classifier.1", "weight", 4, CLASSES, &matrix);
    const float *bias = find(net, "classifier.1", "bias", 1, CLASSES, &vector);
    inlay_convolution_options classifier = {.bias = constant(net, &vector, bias)};
    x = inlay_convolution(graph, x, constant(net, &matrix, weights), &classifier);
    inlay_graph_output(graph, inlay_softmax(graph, x, 1), NULL);
    inlay_program *program = inlay_compile(graph, NULL);
    require(program, "resnet", inlay_last_error());
    return program;
}

typedef struct {
    int width, height;
    unsigned char *rgb;
} Photo;

// libjpeg reports a bad file itself, and exits.
static Photo read_photo(const char *path) {
    FILE *file = open_file(path);
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_decompress(&jpeg);
    jpeg_stdio_src(&jpeg, file);
    jpeg_read_header(&jpeg, TRUE);
    jpeg.out_color_space = JCS_RGB;
    jpeg_start_decompress(&jpeg);
    const size_t row_bytes = (size_t)jpeg.output_width * 3;
    Photo photo = {(int)jpeg.output_width, (int)jpeg.output_height,
                   (uint8_t *)allocate(row_bytes * jpeg.output_height)};
    while (jpeg.output_scanline < jpeg.output_height) {
        JSAMPROW row = photo.rgb + jpeg.output_scanline * row_bytes;
        jpeg_read_scanlines(&jpeg, &row, 1);
    }
    require(errors.num_warnings == 0, path, "it is damaged");
    jpeg_destroy_decompress(&jpeg);
    fclose(file);
    return photo;
}

// What one pixel of the crop covers, along one axis of the photograph.
typedef struct {
    int first, end;
    double centre, width;
} Footprint;

static Footprint footprint(int index, int size, int shorter) {
    const int resized = size * RESIZED / shorter, margin = (resized - SIDE) / 2;
    const double step = (double)size / resized, centre = (margin + index + 0.5) * step, width = fmax(step, 1);
    return (Footprint){(int)fmax(centre - 2 * width, 0), (int)fmin(centre + 2 * width + 1, size), centre, width};
}

static double bicubic(Footprint footprint, int position) {
    const double x = fabs(position + 0.5 - footprint.centre) / footprint.width;
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

// Pillow, which prepares the model's images elsewhere, rounds after each axis.
static double to_byte(double value) {
    return fmin(fmax(round(value), 0), 255);
}

static double resample(const unsigned char *row, Footprint across) {
    double sum = 0, total = 0;
    for (int x = across.first; x < across.end; x++) {
        const double share = bicubic(across, x);
        sum += share * row[(size_t)x * 3];
        total += share;
    }
    return to_byte(sum / total);
}

// As the model was trained: the shorter side is resized to 256, the middle cut out, and each colour normalised.
static void crop(Photo photo, float *pixels) {
    static const double means[] = {0.485, 0.456, 0.406}, deviations[] = {0.229, 0.224, 0.225};
    const int shorter = photo.width < photo.height ? photo.width : photo.height;
    for (int i = 0; i < SIDE * SIDE; i++) {
        Footprint down = footprint(i / SIDE, photo.height, shorter), across = footprint(i % SIDE, photo.width, shorter);
        for (int c = 0; c < 3; c++) {
            double sum = 0, total = 0;
            for (int y = down.first; y < down.end; y++) {
                sum += bicubic(down, y) * resample(photo.rgb + (size_t)y * photo.width * 3 + c, across);
                total += bicubic(down, y);
            }
            *pixels++ = (float)((to_byte(sum / total) / 255 - means[c]) / deviations[c]);
        }
    }
}

static void print_likeliest(float *probabilities, json_object *labels) {
    for (int shown = 0; shown < SHOWN; shown++) {
        int best = 0;
        for (int i = 1; i < CLASSES; i++)
            best = probabilities[i] > probabilities[best] ? i : best;
        char key[16];
        snprintf(key, sizeof key, "%d", best);
        const char *label = json_object_get_string(json_object_object_get(labels, key));
        printf("%.4f  %s\n", probabilities[best], label ? label : key);
        probabilities[best] = -1;
    }
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

int main(int count, char **arguments) {
    static float pixels[SIDE * SIDE * 3], probabilities[CLASSES];
    const long runs = count == 4 ? strtol(arguments[3], NULL, 10) : 1;
    require((count == 3 || count == 4) && runs > 0, "usage", "example_resnet FOLDER PHOTO.jpg [RUNS]");
    Photo photo = read_photo(arguments[2]);
    crop(photo, pixels);
    free(photo.rgb);

    char path[4096];
    snprintf(path, sizeof path, "%s/config.json", arguments[1]);
    json_object *config = json_object_from_file(path);
    require(config, path, "cannot read it as JSON");
    snprintf(path, sizeof path, "%s/model.safetensors", arguments[1]);
    Net net = read_weights(path);
    inlay_program *program = compile_resnet(&net);
    inlay_graph_close(net.graph);
    json_object_put(net.header);
    free(net.data);

    double best = INFINITY;
    for (long run = 0; run < runs; run++) {
        const inlay_buffer buffers[] = {{pixels, sizeof pixels}, {probabilities, sizeof probabilities}};
        const double start = seconds();
        const bool ran = inlay_run(program, buffers, 2) == 0;
        require(ran, "resnet", inlay_last_error());
        best = fmin(best, seconds() - start);
    }
    print_likeliest(probabilities, json_object_object_get(config, "id2label"));
    if (count == 4)
        printf("%.2f ms\n", best * 1e3);
    json_object_put(config);
    inlay_program_close(program);
    return 0;
}
