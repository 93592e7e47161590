#include "models/net/scales.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/sizes.h"

static json_object *quantisation_of(const Source *source) {
    return json_member(source->config, "quantization_config");
}

static bool has_text(json_object *object, const char *key, const char *text) {
    return text_is(json_text(json_member(object, key)), text);
}

static bool is_f8(const Source *source) {
    json_object *config = quantisation_of(source);
    return has_text(config, "quant_method", "fp8") || has_text(config, "quant_method", "compressed-tensors");
}

// The one name covers integers, packed floats and rotated weights too.
static bool require_plain_floats(json_object *config, Error *error) {
    json_object *transforms = json_member(config, "transform_config");
    if (json_object_is_type(transforms, json_type_object) && json_object_object_length(transforms) > 0)
        return fail(error, "quantised safetensors (compressed-tensors with transforms) are not supported");
    return has_text(config, "format", "float-quantized") || has_text(config, "format", "naive-quantized") ||
           fail(error, "quantised safetensors (compressed-tensors, %.*s) are not supported: use a GGUF file",
                TEXT_ARGUMENTS(json_text(json_member(config, "format"))));
}

bool require_known_quantisation(const Source *source, Error *error) {
    json_object *config = quantisation_of(source);
    Text method = json_text(json_member(config, "quant_method"));
    if (text_is(method, "compressed-tensors"))
        return require_plain_floats(config, error);
    return !config || text_is(method, "mxfp4") || text_is(method, "fp8") ||
           fail(error, "quantised safetensors (%.*s) are not supported: use a GGUF file",
                TEXT_ARGUMENTS(method.length ? method : text_of("quantization_config")));
}

// A weight's own scale is never marked as used: it is no parameter, and is left over whenever its weight is.
bool is_spare_scale(const Source *source, const Tensor *tensor) {
    static const char *const patterns[] = {"*_scale_inv",       "*.weight_scale", "*.input_scale",
                                           "*activation_scale", "*.[qkv]_scale",  NULL};
    return source_is_gguf(source) ? text_ends_with(tensor->name, text_of(".input_scale"))
                                  : is_f8(source) && matches_any(patterns, tensor->name.data);
}

static const Tensor *find_scales(const Source *source, const Tensor *weights) {
    char name[MAX_NAME + sizeof "_scale_inv"];
    snprintf(name, sizeof name, "%s_scale%s", weights->name.data, "_inv");
    const Tensor *scales = source_tensor(source, name);
    snprintf(name, sizeof name, "%s_scale%s", weights->name.data, "");
    return scales ? scales : source_tensor(source, name);
}

// Takes blocks of this size if the tensor has a scale for each.
static bool try_blocks(Weight *weight, const Tensor *tensor, int count, int64_t rows, int64_t columns) {
    if (rows < 1 || columns < 1 || (columns < weight->columns && columns % 4))
        return false;
    rows = smaller(rows, weight->rows);
    columns = smaller(columns, weight->columns);
    const int64_t down = divide_up(weight->rows, rows), across = divide_up(weight->columns, columns);
    if (tensor->count != (size_t)(count * down * across) ||
        (tensor->rank > 1 && tensor->shape[tensor->rank - 1] != across))
        return false;
    weight->scales = (BlockScales){tensor->format, tensor->data, (int)rows, (int)columns, .matrix_rows = weight->rows};
    return true;
}

static bool try_listed_blocks(Weight *weight, const Tensor *tensor, int count, json_object *sizes) {
    return json_length(sizes) == 2 &&
           try_blocks(weight, tensor, count, json_object_get_int64(json_object_array_get_idx(sizes, 0)),
                      json_object_get_int64(json_object_array_get_idx(sizes, 1)));
}

// The settings' blocks, or else a scale for each row or each matrix.
static bool fit_scales(json_object *config, Weight *weight, const Tensor *tensor, int count) {
    json_object *groups = json_member(config, "config_groups");
    if (json_object_is_type(groups, json_type_object)) {
        json_object_iter group;
        json_object_object_foreachC(groups, group) {
            if (try_listed_blocks(weight, tensor, count,
                                  json_member(json_member(group.val, "weights"), "block_structure")))
                return true;
        }
    }
    return try_listed_blocks(weight, tensor, count, json_member(config, "weight_block_size")) ||
           try_blocks(weight, tensor, count, 1, weight->columns) ||
           try_blocks(weight, tensor, count, weight->rows, weight->columns);
}

// NVFP4's own scales have a narrow range, so NAME.weight may come with NAME.scale, a number for each matrix.
static Weight *add_matrix_scales(Block b, Weight *weight, int count) {
    const Source *source = b.net->settings.source;
    if (!weight || weight->format->id != FORMAT_NVFP4 || !text_ends_with(text_of(weight->name), text_of(".weight")))
        return weight;
    char name[MAX_NAME];
    snprintf(name, sizeof name, "%.*sscale", (int)(strlen(weight->name) - strlen("weight")), weight->name);
    const Tensor *scales = source_tensor(source, name);
    if (!scales)
        return weight;
    if (!scales->format || format_is_quantised(scales->format) ||
        !try_blocks(weight, scales, count, weight->rows, weight->columns))
        refuse(b, "%s: expected %d float%s", name, count, count == 1 ? "" : "s");
    mark_used(b, scales);
    return net_failed(b.net) ? NULL : weight;
}

Weight *bind_scaled_matrices(Block b, const NamedTensor *found, int count, int64_t rows, int64_t columns) {
    const Source *source = b.net->settings.source;
    const Tensor *tensor = found->tensor;
    if (!tensor || !tensor->format || tensor->format->id != FORMAT_F8)
        return add_matrix_scales(b, bind_matrices(b, found, count, rows, columns), count);
    Weight *weight = bind_any_matrices(b, found, count, rows, columns);
    const Tensor *scales = find_scales(source, tensor);
    if (!weight)
        return NULL;
    if (!is_f8(source))
        refuse(b, "%s is F8, but config.json has no quantization_config for that", found->name);
    else if (!scales)
        refuse(b, "the tensor %s_scale_inv (or %s_scale) is missing", found->name, found->name);
    else if (!scales->format || scales->format->id == FORMAT_F8)
        refuse(b, "%s: scales of type %s are not supported", scales->name.data, scales->type_name);
    else if (!fit_scales(quantisation_of(source), weight, scales, count))
        refuse(b, "%s: its shape fits neither the settings' blocks, nor a scale for each row or matrix",
               scales->name.data);
    return net_failed(b.net) ? NULL : weight;
}

Weight *bind_matrices(Block b, const NamedTensor *found, int count, int64_t rows, int64_t columns) {
    const Source *source = b.net->settings.source;
    const Tensor *tensor = found->tensor;
    if (tensor && tensor->format && tensor->format->id == FORMAT_F8)
        refuse(b, "%s: F8 is supported only for the text model's matrices, with a row for each output", found->name);
    else if (tensor && tensor->format && is_f8(source) && find_scales(source, tensor))
        refuse(b, "%s has scales, but is %s and not F8", found->name, tensor->type_name);
    return bind_any_matrices(b, found, count, rows, columns);
}
