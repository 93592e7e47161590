// Types and descriptors.
#include "base/report.h"
#include "tensor/descriptor.h"
#include <inlay/tensor.h>

int32_t inlay_type_size(inlay_type type) {
    return type_is_valid(type) ? type_bytes(type) : 0;
}

int32_t inlay_type_widens(inlay_type from, inlay_type to) {
    return type_widens(from, to);
}

inlay_type inlay_accumulator_type(inlay_type source, inlay_type weights, inlay_type destination,
                                  inlay_direction direction) {
    Error error = {0};
    Type type = type_accumulator(source, weights, destination, direction, &error);
    if (!type)
        report_null(&error);
    return type;
}

int32_t inlay_describe(inlay_descriptor *out, inlay_type type, int32_t rank, const int64_t *sizes, const char *tag) {
    Error error;
    error_clear(&error);
    bool done = check_given(out, "descriptor", &error) && check_given(sizes, "list of sizes", &error) &&
                descriptor_from_tag(out, type, rank, sizes, tag, &error);
    return done ? 0 : report_status(&error);
}

int32_t inlay_describe_strided(inlay_descriptor *out, inlay_type type, int32_t rank, const int64_t *sizes,
                               const int64_t *strides) {
    Error error = {0};
    bool done = check_given(out, "descriptor", &error) && check_given(sizes, "list of sizes", &error) &&
                check_given(strides, "list of strides", &error) &&
                descriptor_strided(out, type, rank, sizes, strides, &error);
    return done ? 0 : report_status(&error);
}

// The empty descriptor passes.
static bool check(const Descriptor *descriptor, Error *error) {
    static const Descriptor empty;
    return check_given(descriptor, "descriptor", error) &&
           (memcmp(descriptor, &empty, sizeof empty) == 0 || descriptor_check(descriptor, error));
}

int32_t inlay_describe_view(inlay_descriptor *out, const inlay_descriptor *whole, const int64_t *sizes,
                            const int64_t *starts) {
    Error error = {0};
    bool done = check_given(out, "view", &error) && check(whole, &error) &&
                check_given(sizes, "list of sizes", &error) && check_given(starts, "list of starts", &error) &&
                descriptor_view(out, whole, sizes, starts, &error);
    return done ? 0 : report_status(&error);
}

int64_t inlay_descriptor_size(const inlay_descriptor *descriptor) {
    Error error = {0};
    return check(descriptor, &error) ? (int64_t)descriptor_bytes(descriptor) : report_status(&error);
}

static bool check_index(const Descriptor *descriptor, const int64_t *index, Error *error) {
    if (!descriptor_is_placed(descriptor))
        return fail(error, "the descriptor has no layout");
    for (int axis = 0; axis < descriptor->rank; axis++)
        if (index[axis] < 0 || index[axis] >= descriptor->padded[axis])
            return fail(error, "the index is outside axis %d", axis);
    return true;
}

int64_t inlay_descriptor_offset(const inlay_descriptor *descriptor, const int64_t *index) {
    Error error = {0};
    bool valid =
        check(descriptor, &error) && check_given(index, "index", &error) && check_index(descriptor, index, &error);
    return valid ? descriptor_offset(descriptor, index) : report_status(&error);
}

int32_t inlay_descriptor_equal(const inlay_descriptor *a, const inlay_descriptor *b) {
    Error error = {0};
    return check(a, &error) && check(b, &error) ? descriptor_equal(a, b) : report_status(&error);
}

uint64_t inlay_descriptor_hash(const inlay_descriptor *descriptor) {
    Error error = {0};
    if (check(descriptor, &error))
        return descriptor_hash(descriptor);
    report_null(&error);
    return 0;
}

char *inlay_descriptor_text(const inlay_descriptor *descriptor) {
    Error error = {0};
    Buffer out = {0};
    if (check(descriptor, &error))
        buffer_print(&out, "%s", descriptor->rank ? descriptor_text(descriptor).text : "empty");
    return hand_over(&out, NULL, &error);
}
