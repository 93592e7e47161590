// Which of a repository's files make the model that a name asks for.
#pragma once

#include "hub/files.h"
#include "hub/name.h"

#define TOKENIZER_FILE "tokenizer.json"

// Is this one of the small files that go with safetensors weights?
bool is_side_file(const char *path);

// Is this an "mmproj" file, which goes with GGUF weights?
bool is_image_encoder(const char *path);

// Whether the name asks for a safetensors folder rather than GGUF.
bool chooses_folder(const FileList *list, const RepositoryName *name);

// The file that names the safetensors shards; NULL where the weights are in one file.
File *shard_index(const FileList *list);

// Marks the model's files as wanted, and no others, and gives the path to open. The shard index is read from
// `snapshot`.
bool choose_model(FileList *list, const RepositoryName *name, const Path *snapshot, Path *model, HubError *error);

// The shortest tag that asks for this file, which must be the first of a GGUF model's.
bool gguf_tag(const FileList *list, const File *file, Path *tag);
