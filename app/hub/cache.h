// Hugging Face's cache, as huggingface_hub lays it out:
//
//   models--OWNER--NAME/blobs/HASH               a file's bytes; HASH.incomplete until they are checked
//                       snapshots/COMMIT/PATH    a relative link to its blob
//                       refs/main                the commit
//                       .no_exist/COMMIT/PATH    says that the repository has no such file
//                       trees/COMMIT.json        all of the repository's files; only read here
//   .locks/models--OWNER--NAME/HASH.lock         held, by flock, while the blob is written
#pragma once

#include "hub/files.h"
#include "hub/name.h"

typedef struct {
    Path folder, locks;
    char commit[SHA1_DIGITS + 1];
    Path snapshot;
} Cache;

bool cache_locate(Cache *cache, const RepositoryName *name, HubError *error);
bool cache_use_commit(Cache *cache, const char *commit, HubError *error);

// The file's path and hash must have been validated.
bool cache_has(const Cache *cache, const File *file);
bool cache_link(const Cache *cache, const File *file, HubError *error);

bool cache_mark_absent(const Cache *cache, const char *path, HubError *error);
bool cache_set_main(const Cache *cache, HubError *error);
