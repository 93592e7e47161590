// GGUF, versions 2 and 3:
//
//     "GGUF" | version u32 | tensor count u64 | field count u64 | fields | tensor entries | padding | data
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/sizes.h"
#include "files/reader.h"
#include "files/sorted.h"

enum { MAX_ENTRIES = 1 << 20, MAX_STRINGS = 1 << 24, MAX_NESTING = 8, MAX_PARTS = 99999, DEFAULT_ALIGNMENT = 32 };

// After a failure, reading gives zeros.
typedef struct {
    Mapping file;
    size_t at;
    Arena *arena;
    Error *error;
} Cursor;

static bool has_room(Cursor *in, uint64_t count, size_t size) {
    if (count > (in->file.size - in->at) / size)
        error_set(in->error, "the header runs past the end of the file: it is truncated or damaged");
    return !failed(in->error);
}

static const uint8_t *take(Cursor *in, uint64_t count, size_t size) {
    if (!has_room(in, count, size))
        return NULL;
    in->at += count * size;
    return in->file.bytes + in->at - count * size;
}

static uint64_t take_number(Cursor *in, size_t size) {
    uint64_t number = 0;
    const uint8_t *bytes = take(in, 1, size);
    if (bytes)
        memcpy(&number, bytes, size);
    return number;
}

static Text take_text(Cursor *in) {
    uint64_t length = take_number(in, 8);
    const uint8_t *bytes = take(in, length, 1);
    return bytes ? (Text){(const char *)bytes, length} : text_of("");
}

// Names go into messages, so they must be fit to print.
static Text take_name(Cursor *in) {
    size_t start = in->at;
    Text name = take_text(in);
    bool printable = name.length > 0;
    for (size_t i = 0; printable && i < name.length; i++)
        printable = name.data[i] >= ' ' && name.data[i] <= '~';
    if (!printable)
        error_set(in->error, "the header has no valid name at byte %zu: the file is damaged or unfinished", start);
    return name;
}

static FieldType take_type(Cursor *in) {
    uint64_t type = take_number(in, 4);
    if (type < FIELD_TYPE_COUNT)
        return (FieldType)type;
    error_set(in->error, "unknown value type %" PRIu64 ": the file is damaged", type);
    return FIELD_U8;
}

// Room for `count` items, each of which takes at least eight bytes of the file.
static void *allocate_items(Cursor *in, uint64_t count, uint64_t limit, size_t size) {
    if (!has_room(in, count, 8))
        return NULL;
    void *items = count <= limit ? arena_allocate(in->arena, count, size) : NULL;
    if (count > limit)
        error_set(in->error, "a list of %" PRIu64 " items is past the limit of %" PRIu64, count, limit);
    else if (!items)
        fail_memory(in->error);
    return items;
}

static void take_value(Cursor *in, Field *field, int depth) {
    field->is_array = field->type == FIELD_ARRAY;
    field->count = 1;
    if (field->is_array) {
        field->type = take_type(in);
        field->count = take_number(in, 8);
    }
    if (field->type == FIELD_STRING) {
        Text *texts = allocate_items(in, field->count, MAX_STRINGS, sizeof(Text));
        for (size_t i = 0; i < field->count && !failed(in->error); i++)
            texts[i] = take_text(in);
        field->texts = texts;
    } else if (field->type != FIELD_ARRAY) {
        field->bytes = take(in, field->count, field_type_bytes(field->type));
        for (size_t i = 0; field->type == FIELD_BOOL && i < field->count && !failed(in->error); i++)
            if (field->bytes[i] > 1)
                error_set(in->error, "a boolean is neither 0 nor 1: the file is damaged");
    } else if (depth == MAX_NESTING) {
        error_set(in->error, "arrays are nested more than %d deep", MAX_NESTING);
    } else {
        for (size_t i = 0; i < field->count && !failed(in->error); i++)
            take_value(in, &(Field){.type = FIELD_ARRAY}, depth + 1);
    }
}

static bool take_metadata(Cursor *in, uint64_t count, Metadata *metadata) {
    Field *fields = allocate_items(in, count, MAX_ENTRIES, sizeof(Field));
    for (size_t i = 0; fields && i < count; i++) {
        fields[i].key = take_name(in);
        if (failed(in->error))
            return false;
        fields[i].type = take_type(in);
        take_value(in, &fields[i], 0);
        if (failed(in->error))
            return fail_in(in->error, "%.*s", TEXT_ARGUMENTS(fields[i].key));
    }
    if (!fields)
        return false;
    const Text *twice = sort_by_name(fields, count, sizeof *fields);
    *metadata = (Metadata){fields, count};
    return !twice || fail(in->error, "the key %.*s occurs twice", TEXT_ARGUMENTS(*twice));
}

static bool set_type(Entry *entry, uint32_t id, Error *error) {
    // GGUF's types beyond those in quant/, for messages. Those with a size hold plain numbers.
    static const struct {
        const char *name;
        int bytes;
    } others[] = {
        [9] = {"Q8_1", 0}, [15] = {"Q8_K", 0}, [24] = {"I8", 1},       [25] = {"I16", 2},      [26] = {"I32", 4},
        [27] = {"I64", 8}, [28] = {"F64", 8},  [31] = {"Q4_0_4_4", 0}, [32] = {"Q4_0_4_8", 0}, [33] = {"Q4_0_8_8", 0},
    };
    Tensor *tensor = &entry->tensor;
    if (id != FORMAT_F8 && (tensor->format = format_find(id))) {
        tensor->type_name = tensor->format->name;
        return true;
    }
    if (id >= COUNT_OF(others) || !others[id].name)
        return fail(error, "unknown tensor type %" PRIu32, id);
    tensor->type_name = others[id].name;
    entry->plain_bytes = others[id].bytes;
    return entry->plain_bytes || fail(error, "the tensor type %s is not supported", tensor->type_name);
}

static bool take_entry(Cursor *in, int64_t alignment, Entry *entry) {
    Tensor *tensor = &entry->tensor;
    uint64_t rank = take_number(in, 4);
    if (rank > MAX_RANK)
        return fail(in->error, "it has %" PRIu64 " dimensions: the file is damaged", rank);
    tensor->rank = (int)rank;
    for (int i = tensor->rank - 1; i >= 0; i--)
        tensor->shape[i] = (int64_t)take_number(in, 8);
    uint32_t type = take_number(in, 4);
    entry->offset = take_number(in, 8);
    if (entry->offset % alignment)
        error_set(in->error, "its offset is not a multiple of %" PRId64 ": the file is damaged", alignment);
    return !failed(in->error) && set_type(entry, type, in->error) && entry_measure(entry, in->error);
}

static bool take_tensors(Cursor *in, uint64_t count, const Metadata *metadata, Buffer *tensors) {
    int64_t alignment = DEFAULT_ALIGNMENT;
    if (!metadata_get_integer(metadata, "general.alignment", &alignment, in->error))
        return false;
    // The specification allows the former, and llama.cpp the latter.
    if (alignment < 1 || alignment > INT32_MAX || (alignment % 8 && (alignment & (alignment - 1))))
        return fail(in->error, "\"general.alignment\" must be a multiple of 8 or a power of two, not %" PRId64,
                    alignment);
    Entry *entries = allocate_items(in, count, MAX_ENTRIES, sizeof(Entry));
    for (size_t i = 0; entries && i < count; i++) {
        Text name = take_name(in);
        if (failed(in->error))
            return false;
        if (!(name.data = arena_copy(in->arena, name)))
            return fail_memory(in->error);
        entries[i].tensor.name = name;
        if (!take_entry(in, alignment, &entries[i]))
            return fail_in(in->error, "%.*s", TEXT_ARGUMENTS(name));
    }
    return entries && entries_place(entries, count, in->file, round_up((int64_t)in->at, alignment), tensors, in->error);
}

static bool take_version(Cursor *in) {
    Text contents = mapping_text(&in->file);
    // The formats before GGUF began with "ggml", "ggmf" or "ggjt", backwards.
    if (contents.length >= 4 && text_is(text_slice(contents, 2, 4), "gg"))
        return fail(in->error, "this is a GGML file, from before GGUF: find a GGUF version of the model");
    if (!text_starts_with(contents, text_of("GGUF")))
        return fail(in->error, "not a GGUF file, a safetensors file or a model's folder");
    take(in, 4, 1);
    uint32_t version = take_number(in, 4);
    if (version && version % (1 << 24) == 0)
        return fail(in->error, "big-endian GGUF is not supported");
    return version == 2 || version == 3 ||
           fail(in->error, "GGUF version %" PRIu32 " is not supported, only 2 and 3", version);
}

// One file of a model, which is part 0 of 1 unless it says otherwise.
typedef struct {
    Metadata metadata;
    int64_t index, count, total_tensors;
} Part;

static bool read_part(Source *source, const char *path, Part *part, Buffer *tensors, Error *error) {
    Cursor in = {.arena = &source->arena, .error = error};
    if (!source_map(source, path, &in.file, error))
        return false;
    take_version(&in);
    uint64_t tensor_count = take_number(&in, 8), field_count = take_number(&in, 8);
    *part = (Part){.count = 1, .total_tensors = -1};
    bool valid = take_metadata(&in, field_count, &part->metadata) &&
                 take_tensors(&in, tensor_count, &part->metadata, tensors) &&
                 metadata_get_integer(&part->metadata, "split.no", &part->index, error) &&
                 metadata_get_integer(&part->metadata, "split.count", &part->count, error) &&
                 metadata_get_integer(&part->metadata, "split.tensors.count", &part->total_tensors, error);
    if (valid && part->count > 1 && (part->count > MAX_PARTS || part->index < 0 || part->index >= part->count))
        valid = fail(error, "\"split.no\" and \"split.count\" are out of range: the file is damaged");
    return valid || fail_in(error, "%s", path);
}

#define PART_SUFFIX "-%05d-of-%05d.gguf"

static bool read_other_parts(Source *source, const Part *given, Buffer *tensors, Error *error) {
    int count = (int)given->count;
    char suffix[40];
    snprintf(suffix, sizeof suffix, PART_SUFFIX, (int)given->index + 1, count);
    if (!text_ends_with(text_of(source->path), text_of(suffix)))
        return fail(error, "%s: this is one part of a split model, so its name must end in %s", source->path, suffix);
    int stem_length = (int)(strlen(source->path) - strlen(suffix));
    for (int i = 0; i < count; i++) {
        const char *path = arena_print(&source->arena, "%.*s" PART_SUFFIX, stem_length, source->path, i + 1, count);
        if (!path)
            return fail_memory(error);
        Part part = *given;
        if (access(path, F_OK) != 0 && errno == ENOENT)
            return fail(error, "%s: part %d of %d is missing", path, i + 1, count);
        if (i != given->index && !read_part(source, path, &part, tensors, error))
            return false;
        if (part.index != i || part.count != count || part.total_tensors != given->total_tensors)
            return fail(error, "%s: this is not part %d of the same model", path, i + 1);
        if (i == 0)
            source->metadata = part.metadata;
    }
    size_t found = BUFFER_COUNT(tensors, Tensor);
    return given->total_tensors < 0 || (size_t)given->total_tensors == found ||
           fail(error, "%s: the parts hold %zu tensors, not %" PRId64, source->path, found, given->total_tensors);
}

// A type keeps its name when its layout changes.
static bool check_quantization(const Source *source, const Buffer *tensors, Error *error) {
    enum { KNOWN_VERSION = 2 };
    int64_t version = KNOWN_VERSION;
    if (!metadata_get_integer(&source->metadata, "general.quantization_version", &version, error))
        return fail_in(error, "%s", source->path);
    for (size_t i = 0; version > KNOWN_VERSION && i < BUFFER_COUNT(tensors, Tensor); i++) {
        const Format *format = BUFFER_ITEMS(tensors, Tensor)[i].format;
        if (format && format->block_length > 1)
            return fail(error, "%s: quantization version %" PRId64 " is not supported, only %d", source->path, version,
                        KNOWN_VERSION);
    }
    return true;
}

bool gguf_read(Source *source, Buffer *tensors, Error *error) {
    Part part;
    if (!read_part(source, source->path, &part, tensors, error))
        return false;
    source->metadata = part.metadata;
    return (part.count <= 1 || read_other_parts(source, &part, tensors, error)) &&
           check_quantization(source, tensors, error);
}
