// The files of a repository, on the hub or in a folder.
#pragma once

#include "hub/support.h"

enum { SHA1_DIGITS = 40, SHA256_DIGITS = 64 };

typedef struct {
    char *path; // Relative to the repository or folder.
    uint64_t size;
    time_t modified;              // In a folder only.
    char hash[SHA256_DIGITS + 1]; // On the hub only: SHA-256 for a large file, or else git's SHA-1. Not yet validated.
    bool wanted;
} File;

typedef struct {
    File *files;
    size_t count, capacity;
} FileList;

// The new entry, valid until the next is added.
File *files_add(FileList *list, const char *path, uint64_t size, HubError *error);
void files_sort(FileList *list);
File *files_find(const FileList *list, const char *path); // In a sorted list.
void files_free(FileList *list);

// Both give a sorted list, which is empty where the folder is missing or unreadable.
bool files_under(const Path *folder, FileList *list, HubError *error); // At any depth, following links.
bool folders_in(const Path *folder, FileList *list, HubError *error);  // Its children alone.
