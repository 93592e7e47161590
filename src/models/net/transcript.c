#include "models/net/transcript.h"

#include <stdio.h>

typedef enum { UNKNOWN, READ, STATED } Standing;

typedef struct {
    Standing standing;
    Scalar value;
} Slot;

typedef struct {
    Text key;
    FieldType type;
    bool is_forgotten;
    Slot whole, *layers;
    int layer_count;
    const float *list;
    size_t list_length;
} Note;

static Note *note_of(Block b, const char *key) {
    if (!transcribes(b) || strchr(key, '#'))
        return NULL;
    Transcript *transcript = b.net->transcript;
    for (size_t i = 0; i < BUFFER_COUNT(&transcript->notes, Note); i++)
        if (text_is(BUFFER_ITEMS(&transcript->notes, Note)[i].key, key))
            return &BUFFER_ITEMS(&transcript->notes, Note)[i];
    Note *note = buffer_extend(&transcript->notes, sizeof *note);
    if (note)
        *note = (Note){.key = blueprint_keep(transcript->blueprint, text_of(key))};
    else
        fail_memory(b.net->error);
    return note;
}

static void set(Block b, const char *key, FieldType type, Standing standing, Scalar value) {
    Note *note = note_of(b, key);
    if (!note || b.layer >= b.net->layer_count)
        return;
    Blueprint *blueprint = b.net->transcript->blueprint;
    if (b.layer != NO_LAYER && !note->layers) {
        if (!(note->layers = blueprint_allocate(blueprint, b.net->layer_count, sizeof(Slot))))
            return;
        note->layer_count = b.net->layer_count;
    }
    Slot *slot = b.layer == NO_LAYER ? &note->whole : &note->layers[b.layer];
    if (slot->standing == STATED && standing == READ)
        return;
    value.text = type == FIELD_STRING ? blueprint_keep(blueprint, value.text) : (Text){0};
    *slot = (Slot){standing, value};
    note->type = type;
}

void note_setting(Block b, const char *key, FieldType type, Scalar value) {
    set(b, key, type, READ, value);
}

void state_size(Block b, const char *key, int64_t size) {
    set(b, key, FIELD_U32, STATED, (Scalar){.number = (double)size});
}

void state_real(Block b, const char *key, double value) {
    set(b, key, FIELD_F32, STATED, (Scalar){.number = value});
}

void state_flag(Block b, const char *key, bool flag) {
    set(b, key, FIELD_BOOL, STATED, (Scalar){.number = flag});
}

void state_text(Block b, const char *key, Text text) {
    set(b, key, FIELD_STRING, STATED, (Scalar){.text = text});
}

static const float *keep_floats(Block b, const float *values, size_t count) {
    float *kept = net_allocate(b.net, count + 1, sizeof *kept);
    return kept ? memcpy(kept, values, count * sizeof *kept) : NULL;
}

void state_list(Block b, const char *key, FieldType type, const float *values, size_t count) {
    Note *note = note_of(b, key);
    if (note)
        *note = (Note){note->key, type, .list = keep_floats(b, values, count), .list_length = count};
}

void forget_setting(Block b, const char *key) {
    Note *note = note_of(b, key);
    if (note)
        note->is_forgotten = true;
}

// The slot that holds for every layer, or NULL if they differ. Flags that are stated for layers stay an array, since
// one number in its place could be taken for a period. `*first` is the first layer's that has any.
static const Slot *common_slot(const Note *note, const Slot **first) {
    *first = NULL;
    if (note->whole.standing == STATED)
        return &note->whole;
    bool differ = false;
    for (int i = 0; note->layers && i < note->layer_count; i++) {
        const Slot *slot = &note->layers[i];
        if (slot->standing == UNKNOWN)
            continue;
        *first = *first ? *first : slot;
        differ |= slot->value.number != (*first)->value.number || !text_equal(slot->value.text, (*first)->value.text) ||
                  (note->type == FIELD_BOOL && slot->standing == STATED);
    }
    return differ ? NULL : *first ? *first : &note->whole;
}

static void put_note(Blueprint *blueprint, const char *key, const Note *note) {
    const Slot *first, *common = common_slot(note, &first);
    if (note->list) {
        void *items = blueprint_put_array(blueprint, key, note->type, note->list_length);
        for (size_t i = 0; i < note->list_length; i++)
            blueprint_set_number(items, note->type, i, note->list[i]);
    } else if (common && note->type == FIELD_STRING) {
        blueprint_put_text(blueprint, key, common->value.text);
    } else if (common) {
        blueprint_put_number(blueprint, key, note->type, common->value.number);
    } else {
        void *items = blueprint_put_array(blueprint, key, note->type, note->layer_count);
        for (int i = 0; items && i < note->layer_count; i++) {
            Scalar value = (note->layers[i].standing ? &note->layers[i] : first)->value;
            if (note->type == FIELD_STRING)
                ((Text *)items)[i] = value.text;
            else
                blueprint_set_number(items, note->type, i, value.number);
        }
    }
}

void transcript_finish(Transcript *transcript, const char *prefix) {
    for (size_t i = 0; i < BUFFER_COUNT(&transcript->notes, Note); i++) {
        const Note *note = &BUFFER_ITEMS(&transcript->notes, Note)[i];
        char key[2 * MAX_NAME];
        snprintf(key, sizeof key, "%s.%s", prefix, note->key.data);
        if (!note->is_forgotten && (note->list || note->layers || note->whole.standing))
            put_note(transcript->blueprint, key, note);
    }
    buffer_free(&transcript->notes);
}

static void spell(Block b, const char *name, const char *suffix, char whole[MAX_NAME]) {
    char scoped[MAX_NAME];
    scope_name(b, name, scoped);
    names_spell(whole, "", scoped, b.layer, suffix);
}

PlannedTensor *noted(Block b, const char *name) {
    if (!transcribes(b))
        return NULL;
    char whole[MAX_NAME];
    spell(b, name, "", whole);
    return blueprint_find(b.net->transcript->blueprint, whole);
}

// A stack's members make its outermost dimension, and a single row is a vector.
void note_member(Block b, const char *name, const char *suffix, int index, int count, const Weight *weight) {
    if (!transcribes(b) || !weight)
        return;
    char whole[MAX_NAME];
    spell(b, name, suffix, whole);
    Blueprint *blueprint = b.net->transcript->blueprint;
    PlannedTensor *entry = blueprint_find(blueprint, whole);
    if (!entry && !(entry = blueprint_add(blueprint, whole, count))) {
        fail_memory(b.net->error);
        return;
    }
    entry->parts[index] = *weight;
    entry->columns = weight->columns;
    Tensor *tensor = &entry->tensor;
    tensor->format = weight->format;
    tensor->rank = 0;
    if (count > 1)
        tensor->shape[tensor->rank++] = count;
    if (weight->rows > 1)
        tensor->shape[tensor->rank++] = weight->rows;
    tensor->shape[tensor->rank++] = weight->columns;
}

const Weight *note_weight(Block b, const char *name, const char *suffix, const Weight *weight) {
    note_member(b, name, suffix, 0, 1, weight);
    return weight;
}

void note_floats(Block b, const char *name, const float *values, int count) {
    if (transcribes(b))
        note_weight(b, name, "", float_matrix(b, "", keep_floats(b, values, count), 1, count));
}

void rename_noted(Block b, const char *name, const char *other) {
    PlannedTensor *entry = noted(b, name);
    if (!entry)
        return;
    char whole[MAX_NAME];
    spell(b, other, "", whole);
    entry->tensor.name = blueprint_keep(b.net->transcript->blueprint, text_of(whole));
}

void forget_weight(Block b, const char *name) {
    if (transcribes(b))
        blueprint_drop(b.net->transcript->blueprint, noted(b, name));
}

void reshape_noted_as(Block b, const char *name, const int64_t *shape, size_t rank) {
    PlannedTensor *entry = noted(b, name);
    if (!entry)
        return;
    entry->tensor.rank = (int)rank;
    memcpy(entry->tensor.shape, shape, rank * sizeof *shape);
}
