// A model's name on Hugging Face: [hf.co/]owner/name[:tag]
#pragma once

#include "hub/support.h"

enum { MAX_NAME_PART = 96 };

typedef struct {
    char repository[2 * MAX_NAME_PART + 2]; // "owner/name", safe in a path and in a URL.
    const char *tag;                        // Points into the parsed text; NULL where there is none.
} RepositoryName;

bool repository_name_parse(const char *text, RepositoryName *name);
