// Layouts as text. A tag lists the axes, outermost first; a capital is an axis's block index; the pairs that follow
// order the inside of a block; and a suffix says what else is stored:
//
//     gOIhw 4i16o4i _s8s8
#include <inttypes.h>
#include <stdio.h>

#include "tensor/descriptor.h"

// Each names the axes in their logical order.
static const char *const namings[] = {
    "a",    "ab",  "abc",  "abcd",  "abcde", "abcdef", "x",     "nc",     "ncw",  "nchw",  "ncdhw", "oi",    "oiw",
    "oihw", "goi", "goiw", "oidhw", "tn",    "tnc",    "goihw", "goidhw", "ldnc", "ldsnc", "ldio",  "ldigo", "ldgo",
};

static bool is_capital(char letter) {
    return letter >= 'A' && letter <= 'Z';
}

static char lower(char letter) {
    return is_capital(letter) ? (char)(letter - 'A' + 'a') : letter;
}

static bool is_letter(char letter) {
    return lower(letter) >= 'a' && lower(letter) <= 'z';
}

static bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

static unsigned letter_set(const char *letters, int count) {
    unsigned set = 0;
    for (int i = 0; i < count; i++)
        set |= 1u << (letters[i] & 0x1f); // The same for both cases.
    return set;
}

static const char *find_naming(const char *tag, int rank, Error *error) {
    int count = 0;
    while (is_letter(tag[count]))
        count++;
    unsigned set = letter_set(tag, count);
    for (size_t i = 0; i < COUNT_OF(namings); i++) {
        if ((int)strlen(namings[i]) != count || letter_set(namings[i], count) != set)
            continue;
        if (count == rank)
            return namings[i];
        error_set(error, "it has %d axes, but there are %d sizes", count, rank);
    }
    error_set(error, "it must name each axis once, as in abcd, nchw, goihw or ldigo");
    return NULL;
}

static int axis_named(const char *naming, char letter) {
    const char *found = letter ? strchr(naming, letter) : NULL;
    return found ? (int)(found - naming) : -1;
}

// Returns what follows them, or NULL.
static const char *parse_blocks(Descriptor *out, const char *text, const char *naming, Error *error) {
    for (int64_t elements = 1; !failed(error) && is_digit(*text); text++) {
        int64_t size = 0;
        while (is_digit(*text))
            size = smaller(size * 10 + (*text++ - '0'), INT32_MAX);
        elements *= size;
        int axis = axis_named(naming, *text);
        if (axis < 0)
            error_set(error, "a block's size must be followed by an axis in lower case");
        else if (size == 0 || elements >= INT32_MAX)
            error_set(error, "a block must have from 1 to 2^31 - 2 elements");
        else if (out->block_count == MAX_BLOCKS)
            error_set(error, "it has more than %d blocks", MAX_BLOCKS);
        else
            out->block_sizes[out->block_count] = (int32_t)size, out->block_axes[out->block_count++] = (uint8_t)axis;
    }
    return failed(error) ? NULL : text;
}

// The axes that _s8s8 keeps a sum for, or 0 if these are not the axes of weights.
static uint32_t compensated_in(const char *naming) {
    uint32_t axes = 0;
    for (int axis = 0; naming[axis]; axis++)
        axes |= (uint32_t)(strchr(naming[0] == 'l' ? "ldgo" : "go", naming[axis]) != NULL) << axis;
    return strchr(naming, 'o') && strchr(naming, 'i') ? axes : 0;
}

static bool parse_suffix(Descriptor *out, const char *suffix, const char *naming, Error *error) {
    if (strcmp(suffix, "_s8s8") == 0) {
        if (!(out->compensated_axes = compensated_in(naming)))
            return fail(error, "_s8s8 needs the axes o and i");
    } else if (strcmp(suffix, "_wino2") == 0 || strcmp(suffix, "_wino4") == 0) {
        out->layout = INLAY_LAYOUT_WINOGRAD;
        for (int axis = (int)larger(out->rank - 2, 0); axis < out->rank; axis++)
            out->padded[axis] = suffix[5] - '0' + 2;
    } else if (*suffix) {
        return fail(error, "only blocks, and then _s8s8, _wino2 or _wino4, may follow the axes");
    }
    return true;
}

static bool has_blocks(const Descriptor *descriptor, int axis) {
    return memchr(descriptor->block_axes, axis, descriptor->block_count) != NULL;
}

static bool parse(Descriptor *out, const char *tag, Error *error) {
    const char *naming = find_naming(tag, out->rank, error);
    const char *suffix = naming ? parse_blocks(out, tag + out->rank, naming, error) : NULL;
    out->layout = INLAY_LAYOUT_BLOCKED;
    if (!suffix || !parse_suffix(out, suffix, naming, error))
        return false;
    size_t stride = 1;
    for (int i = 0; i < out->block_count; i++)
        stride *= out->block_sizes[i];
    for (int i = out->rank - 1; i >= 0; i--) {
        int axis = axis_named(naming, lower(tag[i]));
        // Some of oneDNN's names, such as OhwI24o, have a capital to spare.
        if (is_capital(tag[i]) ? !out->block_count : has_blocks(out, axis))
            return fail(error, "%c must be a capital if it has blocks, and only then", lower(tag[i]));
        int64_t block = descriptor_block(out, axis), count = divide_up(out->padded[axis], block);
        out->padded[axis] = count * block;
        out->strides[axis] = (int64_t)stride;
        if (!checked_multiply(stride, larger(count, 1), &stride) || stride > MAX_ELEMENTS)
            return fail(error, "the padded sizes overflow: a tensor has at most 2^46 elements");
    }
    return !*suffix || descriptor_check(out, error);
}

// Columns in blocks of 32 bytes, each holding all the rows, which are padded to 16.
static bool parse_fractal(Descriptor *out, Error *error) {
    if (out->rank < 2)
        return fail(error, "it needs two axes at least");
    char tag[32];
    int batches = out->rank - 2;
    snprintf(tag, sizeof tag, "%.*s%c%c16%c%d%c", batches, "abcd", 'B' + batches, 'A' + batches, 'a' + batches,
             32 / type_bytes(out->type), 'b' + batches);
    return parse(out, tag, error);
}

static bool parse_packed_rnn(Descriptor *out, const char *band, Error *error) {
    if (out->rank != 5 || !*band || strlen(band) > 4 || band[strspn(band, "0123456789")])
        return fail(error, "it needs the five axes of ldigo, and ends with the outputs in a band, as in packed_rnn64");
    char tag[32];
    snprintf(tag, sizeof tag, out->type == INLAY_S8 ? "ldOgI%so4i_s8s8" : "ldOgi%so", band);
    if (!parse(out, tag, error))
        return false;
    out->layout = INLAY_LAYOUT_PACKED_RNN;
    return descriptor_check(out, error);
}

static bool parse_named(Descriptor *out, const char *tag, Error *error) {
    static const char packed_rnn[] = "packed_rnn";
    if (strncmp(tag, packed_rnn, sizeof packed_rnn - 1) == 0)
        return parse_packed_rnn(out, tag + sizeof packed_rnn - 1, error);
    return strcmp(tag, "FRACTAL_NZ") == 0 ? parse_fractal(out, error) : parse(out, tag, error);
}

bool descriptor_from_tag(Descriptor *out, Type type, int rank, const int64_t *sizes, const char *tag, Error *error) {
    Descriptor parsed;
    if (!descriptor_any(&parsed, type, rank, sizes, error))
        return false;
    if (!tag)
        parsed = descriptor_plain(&parsed);
    else if (strcmp(tag, "any") != 0 && !parse_named(&parsed, tag, error))
        return fail_in(error, "the tag '%.80s'", tag);
    *out = parsed;
    return true;
}

Descriptor descriptor_with_tag(const Descriptor *like, const char *tag) {
    Descriptor tagged = {0};
    Error error;
    error_clear(&error);
    descriptor_from_tag(&tagged, like->type, like->rank, like->sizes, tag, &error);
    return tagged;
}

PRINTF_LIKE(2) static void append(DescriptorText *out, const char *format, ...) {
    size_t length = strlen(out->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out->text + length, sizeof out->text - length, format, arguments);
    va_end(arguments);
}

// Only the letters of weights can say which axes are compensated.
static const char *naming_of(const Descriptor *descriptor) {
    for (size_t i = 0; descriptor->compensated_axes && i < COUNT_OF(namings); i++)
        if ((int)strlen(namings[i]) == descriptor->rank && compensated_in(namings[i]) == descriptor->compensated_axes)
            return namings[i];
    return "abcdef";
}

static void append_tag(DescriptorText *out, const Descriptor *descriptor) {
    const char *naming = naming_of(descriptor);
    bool listed[MAX_RANK] = {0};
    for (int place = 0; place < descriptor->rank; place++) {
        int outermost = 0;
        for (int axis = 1; axis < descriptor->rank; axis++)
            if (!listed[axis] && (listed[outermost] || descriptor->strides[axis] > descriptor->strides[outermost]))
                outermost = axis;
        append(out, "%c", naming[outermost] + (has_blocks(descriptor, outermost) ? 'A' - 'a' : 0));
        listed[outermost] = true;
    }
    for (int i = 0; i < descriptor->block_count; i++)
        append(out, "%d%c", descriptor->block_sizes[i], naming[descriptor->block_axes[i]]);
    if (descriptor->layout == INLAY_LAYOUT_WINOGRAD)
        append(out, "_wino%d", (int)descriptor->padded[descriptor->rank - 1] - 2);
    append(out, "%s", descriptor->compensated_axes ? "_s8s8" : "");
}

DescriptorText descriptor_text(const Descriptor *descriptor) {
    DescriptorText out = {""};
    append(&out, "%s", type_name(descriptor->type));
    for (int axis = 0; axis < descriptor->rank; axis++)
        append(&out, "%c%" PRId64, axis ? 'x' : ' ', descriptor->sizes[axis]);
    if (!descriptor_is_placed(descriptor))
        return out;
    append(&out, " ");
    if (descriptor->layout == INLAY_LAYOUT_PACKED_RNN)
        append(&out, "packed_rnn%d", descriptor->block_sizes[0]);
    else
        append_tag(&out, descriptor);
    for (int axis = 0; !descriptor_is_dense(descriptor) && axis < descriptor->rank; axis++)
        append(&out, "%s%" PRId64, axis ? "," : " strides ", descriptor->strides[axis]);
    if (descriptor->offset)
        append(&out, " from %" PRId64, descriptor->offset);
    return out;
}
