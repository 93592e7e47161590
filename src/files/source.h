// One opened model, mapped where it lies: a GGUF file with its other parts, or a safetensors folder.
// It does not change once open, so any number of threads may read it.
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/mapping.h"
#include "files/json.h"
#include "files/metadata.h"
#include "quant/format.h"
#include "tensor/descriptor.h"

typedef struct {
    Text name; // As the file spells it. It ends in a NUL.
    const char *type_name;
    const Format *format; // NULL for a type that cannot be a weight, such as a stored mask's.
    int rank;
    int64_t shape[MAX_RANK]; // Outermost first, as in PyTorch, for GGUF too.
    size_t count;            // Of elements.
    const uint8_t *data;
    size_t bytes;
} Tensor;

typedef struct Source {
    const char *path;      // As it was given.
    const char *folder;    // That holds config.json; NULL for GGUF.
    Metadata metadata;     // Empty for a folder.
    json_object *config;   // NULL for GGUF, and for a folder that holds only a tokenizer.
    const Tensor *tensors; // Sorted by name.
    size_t tensor_count;
    size_t file_bytes; // Of all the files that hold tensors.
    Buffer files;      // Their Mappings.
    Buffer origins;    // What each of them was when it was mapped.
    Arena arena;
} Source;

// `path` is any part of a GGUF model, a folder, or a .safetensors file in one. No tensor is read, but for a few pages
// that tell an unfinished download. Errors name the file.
Source *source_open(const char *path, Error *error);
void source_close(Source *source);

// Fails if a file has been cut short since, when reading its mapping would raise SIGBUS. It may still be cut later.
bool source_check_files(const Source *source, Error *error);

// A source may hold no more than a tokenizer and a template. This fails, saying what is missing, where it does.
bool source_require_model(const Source *source, Error *error);

static inline bool source_is_gguf(const Source *source) {
    return source->folder == NULL;
}

// NULL where there is none.
const Tensor *source_tensor(const Source *source, const char *name);

// A file beside config.json, such as "tokenizer.json". Where the folder lacks it, and for GGUF, these succeed and give
// NULL. The path lives in `arena`; the caller releases the object.
bool source_side_path(const Source *source, const char *name, Arena *arena, const char **path, Error *error);
bool source_side_json(const Source *source, const char *name, json_object **object, Error *error);
