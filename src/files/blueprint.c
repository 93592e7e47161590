#include "files/blueprint.h"

#include "base/sizes.h"
#include "files/sorted.h"

enum { ALIGNMENT = 32, VERSION = 3 };

void blueprint_free(Blueprint *blueprint) {
    buffer_free(&blueprint->fields);
    buffer_free(&blueprint->tensors);
    arena_free(&blueprint->arena);
    *blueprint = (Blueprint){0};
}

static bool is_whole(const Blueprint *blueprint, Error *error) {
    return !(blueprint->failed || blueprint->fields.failed || blueprint->tensors.failed) || fail_memory(error);
}

void *blueprint_allocate(Blueprint *blueprint, size_t count, size_t size) {
    void *memory = arena_allocate(&blueprint->arena, count + !count, size);
    blueprint->failed |= !memory;
    return memory;
}

Text blueprint_keep(Blueprint *blueprint, Text text) {
    const char *copy = arena_copy(&blueprint->arena, text);
    blueprint->failed |= !copy;
    return copy ? (Text){copy, text.length} : text_of("");
}

static void remove_item(Buffer *items, void *item, size_t size) {
    memmove(item, (char *)item + size, items->data + items->length - (char *)item - size);
    buffer_truncate(items, items->length - size);
}

void blueprint_remove(Blueprint *blueprint, Text key) {
    Field *fields = BUFFER_ITEMS(&blueprint->fields, Field);
    for (size_t i = BUFFER_COUNT(&blueprint->fields, Field); i-- > 0;)
        if (text_equal(fields[i].key, key))
            remove_item(&blueprint->fields, &fields[i], sizeof *fields);
}

void blueprint_put(Blueprint *blueprint, Field field) {
    blueprint_remove(blueprint, field.key);
    buffer_append(&blueprint->fields, &field, sizeof field);
}

static void *put_items(Blueprint *blueprint, const char *key, FieldType type, bool is_array, size_t count) {
    void *items = blueprint_allocate(blueprint, count, type == FIELD_STRING ? sizeof(Text) : field_type_bytes(type));
    Text kept = blueprint_keep(blueprint, text_of(key));
    if (items && kept.length)
        blueprint_put(blueprint, (Field){kept, type, is_array, count, items, items});
    return items;
}

void *blueprint_put_array(Blueprint *blueprint, const char *key, FieldType type, size_t count) {
    return put_items(blueprint, key, type, true, count);
}

void blueprint_set_number(void *array, FieldType type, size_t index, double number) {
    if (array && type == FIELD_BOOL)
        ((uint8_t *)array)[index] = number != 0;
    else if (array && type == FIELD_F32)
        ((float *)array)[index] = (float)number;
    else if (array)
        ((int32_t *)array)[index] = (int32_t)number;
}

void blueprint_put_number(Blueprint *blueprint, const char *key, FieldType type, double number) {
    blueprint_set_number(put_items(blueprint, key, type, false, 1), type, 0, number);
}

void blueprint_put_text(Blueprint *blueprint, const char *key, Text text) {
    Text *kept = put_items(blueprint, key, FIELD_STRING, false, 1);
    if (kept)
        *kept = blueprint_keep(blueprint, text);
}

// What is asked for is usually among the latest.
PlannedTensor *blueprint_find(const Blueprint *blueprint, const char *name) {
    Text wanted = text_of(name);
    for (size_t i = blueprint_tensor_count(blueprint); i-- > 0;)
        if (text_equal(blueprint_tensors(blueprint)[i].tensor.name, wanted))
            return &blueprint_tensors(blueprint)[i];
    return NULL;
}

PlannedTensor *blueprint_add(Blueprint *blueprint, const char *name, int part_count) {
    PlannedTensor added = {.tensor.name = blueprint_keep(blueprint, text_of(name)),
                           .parts = blueprint_allocate(blueprint, part_count, sizeof(Weight)),
                           .part_count = part_count};
    if (!added.parts || !buffer_append(&blueprint->tensors, &added, sizeof added))
        return NULL;
    return &blueprint_tensors(blueprint)[blueprint_tensor_count(blueprint) - 1];
}

void blueprint_drop(Blueprint *blueprint, PlannedTensor *tensor) {
    if (tensor)
        remove_item(&blueprint->tensors, tensor, sizeof *tensor);
}

void blueprint_copy(Blueprint *blueprint, const Source *source) {
    for (const Field *field = source->metadata.fields; field < source->metadata.fields + source->metadata.count;
         field++)
        if (field->type != FIELD_ARRAY && !text_starts_with(field->key, text_of("split.")) &&
            !text_is(field->key, "general.alignment"))
            buffer_append(&blueprint->fields, field, sizeof *field);
    for (const Tensor *tensor = source->tensors; tensor < source->tensors + source->tensor_count; tensor++) {
        PlannedTensor *copy = blueprint_add(blueprint, tensor->name.data, 1);
        if (!copy)
            return;
        copy->tensor = *tensor;
        copy->columns = tensor->rank && tensor->count ? (int)tensor->shape[tensor->rank - 1] : 1;
        int rows = (int)(tensor->count / copy->columns);
        *copy->parts = (Weight){tensor->name.data, tensor->format, rows, copy->columns, tensor->data, .in_file = true};
    }
}

const Weight *blueprint_row_source(const PlannedTensor *tensor, int64_t row, int *index) {
    row = tensor->row_order ? tensor->row_order[row] : row;
    *index = (int)(row % tensor->parts->rows);
    return &tensor->parts[row / tensor->parts->rows];
}

void blueprint_row_to_floats(const PlannedTensor *tensor, int64_t row, float *scratch, float *out) {
    int index;
    const Weight *part = blueprint_row_source(tensor, row, &index);
    weight_row_to_floats(part, index, tensor->column_order ? scratch : out);
    for (int i = 0; tensor->column_order && i < tensor->columns; i++)
        out[i] = scratch[tensor->column_order[i]];
}

static void append_number(Buffer *out, uint64_t number, size_t size) {
    buffer_append(out, &number, size);
}

static void append_text(Buffer *out, Text text) {
    append_number(out, text.length, 8);
    buffer_append_text(out, text);
}

static void append_field(Buffer *out, const Field *field) {
    append_text(out, field->key);
    if (field->is_array)
        append_number(out, FIELD_ARRAY, 4);
    append_number(out, field->type, 4);
    if (field->is_array)
        append_number(out, field->count, 8);
    if (field->type != FIELD_STRING)
        buffer_append(out, field->bytes, field->count * field_type_bytes(field->type));
    for (size_t i = 0; field->type == FIELD_STRING && i < field->count; i++)
        append_text(out, field->texts[i]);
}

static void append_entry(Buffer *out, const PlannedTensor *entry) {
    const Tensor *tensor = &entry->tensor;
    append_text(out, tensor->name);
    append_number(out, tensor->rank, 4);
    for (int i = tensor->rank - 1; i >= 0; i--)
        append_number(out, tensor->shape[i], 8);
    append_number(out, tensor->format->id, 4);
    append_number(out, entry->offset, 8);
}

static void measure(Tensor *tensor, const PlannedTensor *entry, const Format *format) {
    tensor->format = format;
    tensor->type_name = format->name;
    tensor->count = (size_t)blueprint_rows(entry) * entry->columns;
    tensor->bytes = format_bytes(format, tensor->count);
}

bool blueprint_lay_out(Blueprint *blueprint, Buffer *header, size_t *file_bytes, Error *error) {
    static const char padding[ALIGNMENT];
    PlannedTensor *tensors = blueprint_tensors(blueprint);
    size_t count = blueprint_tensor_count(blueprint), end = 0;
    buffer_append(header, "GGUF", 4);
    append_number(header, VERSION, 4);
    append_number(header, count, 8);
    append_number(header, BUFFER_COUNT(&blueprint->fields, Field), 8);
    for (size_t i = 0; i < BUFFER_COUNT(&blueprint->fields, Field); i++)
        append_field(header, &BUFFER_ITEMS(&blueprint->fields, Field)[i]);
    for (size_t i = 0; i < count; i++) {
        measure(&tensors[i].tensor, &tensors[i], tensors[i].tensor.format);
        tensors[i].offset = end;
        end = round_up((int64_t)(end + tensors[i].tensor.bytes), ALIGNMENT);
        append_entry(header, &tensors[i]);
    }
    buffer_append(header, padding, round_up((int64_t)header->length, ALIGNMENT) - header->length);
    for (size_t i = 0; i < count; i++)
        tensors[i].offset += header->length;
    *file_bytes = header->length + end;
    return header->failed ? fail_memory(error) : is_whole(blueprint, error);
}

// A matrix points to its source, so that the address is at least a real one.
static const uint8_t *data_without_file(const PlannedTensor *entry, Arena *arena) {
    if (blueprint_rows(entry) > 1)
        return entry->parts->data;
    float *values = ARENA_NEW(arena, float, (size_t)entry->columns + entry->parts->columns);
    if (values)
        blueprint_row_to_floats(entry, 0, values + entry->columns, values);
    return (const uint8_t *)values;
}

bool blueprint_view(const Blueprint *blueprint, const char *path, const uint8_t *file, Source *view, Error *error) {
    *view = (Source){.path = path, .tensor_count = blueprint_tensor_count(blueprint)};
    size_t field_count = BUFFER_COUNT(&blueprint->fields, Field);
    Field *fields = ARENA_NEW(&view->arena, Field, field_count + 1);
    Tensor *tensors = ARENA_NEW(&view->arena, Tensor, view->tensor_count + 1);
    if (!fields || !tensors)
        return fail_memory(error);
    memcpy(fields, buffer_text(&blueprint->fields).data, blueprint->fields.length);
    sort_by_name(fields, field_count, sizeof *fields);
    view->metadata = (Metadata){fields, field_count};
    for (size_t i = 0; i < view->tensor_count; i++) {
        const PlannedTensor *entry = &blueprint_tensors(blueprint)[i];
        tensors[i] = entry->tensor;
        measure(&tensors[i], entry, file ? entry->tensor.format : format_find(FORMAT_F32));
        if (!(tensors[i].data = file ? file + entry->offset : data_without_file(entry, &view->arena)))
            return fail_memory(error);
        view->file_bytes += tensors[i].bytes;
    }
    sort_by_name(tensors, view->tensor_count, sizeof *tensors);
    view->tensors = tensors;
    return is_whole(blueprint, error);
}
