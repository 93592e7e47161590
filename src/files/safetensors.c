// A folder of config.json and safetensors files:
//
//     header length u64 | {"name": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [0, 12]}, ...} | data
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/sizes.h"
#include "files/reader.h"
#include "private/paths.h"

enum { MAX_HEADER_BYTES = 100 << 20 };

static bool set_type(Entry *entry, Text name, Error *error) {
    static const FormatId floats[] = {FORMAT_F32, FORMAT_F16, FORMAT_BF16, FORMAT_F8};
    static const struct {
        const char *name;
        int bytes;
    } others[] = {{"BOOL", 1}, {"U8", 1},          {"I8", 1},          {"F8_E5M2", 1}, {"F8_E8M0", 1}, {"U16", 2},
                  {"I16", 2},  {"U32", 4},         {"I32", 4},         {"U64", 8},     {"I64", 8},     {"F64", 8},
                  {"C64", 8},  {"F8_E4M3FNUZ", 1}, {"F8_E5M2FNUZ", 1}, {"F4", 0},      {"F6_E2M3", 0}, {"F6_E3M2", 0}};
    Tensor *tensor = &entry->tensor;
    for (size_t i = 0; i < COUNT_OF(floats); i++)
        if (text_is(name, format_find(floats[i])->name)) {
            tensor->format = format_find(floats[i]);
            tensor->type_name = tensor->format->name;
        }
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (text_is(name, others[i].name)) {
            tensor->type_name = others[i].name;
            entry->plain_bytes = others[i].bytes;
        }
    if (!tensor->type_name)
        return fail(error, "unknown tensor type \"%.*s\"", TEXT_ARGUMENTS(name));
    return tensor->format || entry->plain_bytes ||
           fail(error, "the tensor type %s is not supported", tensor->type_name);
}

// Returns how many there are, or -1 unless this is an array of at most `limit` sizes.
static int read_sizes(json_object *array, int64_t *sizes, size_t limit) {
    if (!json_object_is_type(array, json_type_array) || json_object_array_length(array) > limit)
        return -1;
    int count = (int)json_object_array_length(array);
    for (int i = 0; i < count; i++) {
        json_object *size = json_object_array_get_idx(array, i);
        if (!json_object_is_type(size, json_type_int) || (sizes[i] = json_object_get_int64(size)) < 0)
            return -1;
    }
    return count;
}

static bool read_entry(json_object *description, Entry *entry, Error *error) {
    Tensor *tensor = &entry->tensor;
    int64_t range[2];
    if ((tensor->rank = read_sizes(json_member(description, "shape"), tensor->shape, MAX_RANK)) < 0)
        return fail(error, "\"shape\" must be an array of at most %d sizes", MAX_RANK);
    if (read_sizes(json_member(description, "data_offsets"), range, 2) != 2)
        return fail(error, "\"data_offsets\" must be a start and an end");
    entry->offset = range[0];
    if (!set_type(entry, json_text(json_member(description, "dtype")), error) || !entry_measure(entry, error))
        return false;
    return range[1] - range[0] == (int64_t)tensor->bytes ||
           fail(error, "its shape takes %zu bytes, but its offsets span %" PRId64 ": the file is damaged",
                tensor->bytes, range[1] - range[0]);
}

static bool read_entries(Source *source, json_object *header, Mapping file, size_t data_start, Buffer *tensors,
                         Error *error) {
    Entry *entries = ARENA_NEW(&source->arena, Entry, json_object_object_length(header));
    if (!entries)
        return fail_memory(error);
    size_t count = 0, data_bytes = 0;
    json_object_object_foreach(header, key, description) {
        if (strcmp(key, "__metadata__") == 0)
            continue;
        const char *name = arena_copy(&source->arena, text_of(key));
        if (!name)
            return fail_memory(error);
        Entry *entry = &entries[count++];
        entry->tensor.name = text_of(name);
        if (!read_entry(description, entry, error))
            return fail_in(error, "%s", name);
        data_bytes += entry->tensor.bytes;
    }
    // The format allows no gaps, so that a damaged length or a lost entry cannot go unseen.
    return entries_place(entries, count, file, data_start, tensors, error) &&
           (data_start + data_bytes == file.size ||
            fail(error, "%zu bytes belong to no tensor: the file is damaged", file.size - data_start - data_bytes));
}

static bool read_contents(Source *source, Mapping file, Buffer *tensors, Error *error) {
    uint64_t length;
    if (file.size <= sizeof length)
        return fail(error, "the file is truncated: it has only %zu bytes", file.size);
    memcpy(&length, file.bytes, sizeof length);
    if (length > MAX_HEADER_BYTES)
        return fail(error, "not a safetensors file, or a damaged one: its header claims more than 100 MiB");
    size_t data_start = sizeof length + length;
    if (data_start > file.size)
        return fail(error, "the header runs past the end of the file: it is truncated or damaged");
    json_object *header = json_parse_object(text_slice(mapping_text(&file), sizeof length, data_start), error);
    if (!header)
        return fail_in(error, "the header is damaged");
    bool valid = read_entries(source, header, file, data_start, tensors, error);
    json_object_put(header);
    return valid;
}

static bool read_file(Source *source, const char *path, Buffer *tensors, Error *error) {
    Mapping file;
    return source_map(source, path, &file, error) &&
           (read_contents(source, file, tensors, error) || fail_in(error, "%s", path));
}

#define INDEX_NAME "model.safetensors.index.json"

static bool read_shard(Source *source, const char *name, Buffer *tensors, Error *error) {
    if (!*name || strchr(name, '/'))
        return fail(error, "%s/" INDEX_NAME ": \"%s\" is not the name of a file in this folder", source->folder, name);
    const char *path = arena_print(&source->arena, "%s/%s", source->folder, name);
    if (!path)
        return fail_memory(error);
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return fail(error, "%s: this shard is missing", path);
    return read_file(source, path, tensors, error);
}

// The names of an index's files, as the keys of an object, so that each occurs once.
static json_object *list_shards(const Source *source, json_object *index, Error *error) {
    json_object *map = json_member(index, "weight_map");
    if (!json_object_is_type(map, json_type_object)) {
        error_set(error, "%s/" INDEX_NAME ": \"weight_map\" must be an object", source->folder);
        return NULL;
    }
    json_object *shards = json_object_new_object();
    json_object_iter item;
    json_object_object_foreachC(map, item) {
        if (!shards || json_object_object_add(shards, json_text(item.val).data, NULL) != 0)
            fail_memory(error);
    }
    if (!shards)
        fail_memory(error);
    return shards;
}

// A file that the index lists stands for the whole model; any other stands for itself.
static bool read_indexed(Source *source, json_object *index, const char *file, Buffer *tensors, Error *error) {
    json_object *shards = list_shards(source, index, error);
    if (!failed(error) && file && !json_object_object_get_ex(shards, path_last_part(file), NULL)) {
        read_file(source, file, tensors, error);
    } else if (!failed(error)) {
        json_object_iter shard;
        json_object_object_foreachC(shards, shard) {
            if (!read_shard(source, shard.key, tensors, error))
                break;
        }
    }
    json_object_put(shards);
    return !failed(error);
}

static bool has_file(const Source *source, const char *name, Error *error) {
    Arena arena = {0};
    const char *path;
    bool found = source_side_path(source, name, &arena, &path, error) && path;
    arena_free(&arena);
    return found;
}

bool source_require_model(const Source *source, Error *error) {
    Text type = text_of("");
    if (source_is_gguf(source) && metadata_get_text(&source->metadata, "general.type", &type, &(Error){0}) &&
        text_is(type, "adapter"))
        return fail(error, "this is a LoRA adapter, not a model: merge it into its base model first");
    if (source_is_gguf(source))
        return source->tensor_count || fail(error, "the file holds no tensors");
    if (!source->config)
        return fail(error, "the folder has no config.json (for a GGUF model, name the file)");
    if (source->file_bytes)
        return true;
    if (has_file(source, "pytorch_model.bin", error))
        return fail(error, "pickled weights (pytorch_model.bin) are not supported: save them as safetensors");
    return fail(error, "the folder has neither model.safetensors nor " INDEX_NAME);
}

bool safetensors_read(Source *source, const char *file, Buffer *tensors, Error *error) {
    if (!source_side_json(source, "config.json", &source->config, error))
        return false;
    if (!source->config && !has_file(source, "tokenizer.json", error) &&
        !has_file(source, "tokenizer_config.json", error))
        return source_require_model(source, error) || fail_in(error, "%s", source->folder);
    json_object *index = NULL;
    if (failed(error) || (!file && !source_side_path(source, "model.safetensors", &source->arena, &file, error)) ||
        !source_side_json(source, INDEX_NAME, &index, error))
        return false;
    if (!index)
        return !file || read_file(source, file, tensors, error);
    bool valid = read_indexed(source, index, file, tensors, error);
    json_object_put(index);
    return valid;
}
