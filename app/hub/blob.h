#pragma once

#include "hub/cache.h"
#include "hub/client.h"

// Puts a file in the cache's snapshot, downloading whatever part of its blob is not there. A blob gets its name only
// once its size and hash are right. The file's path and hash must have been validated.
bool blob_fetch(Client *client, const Cache *cache, const File *file, HubError *error);

// How much of the file a download need not fetch.
uint64_t blob_bytes_held(const Cache *cache, const File *file);
