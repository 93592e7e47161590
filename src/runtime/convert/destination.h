// A file that is written under another name, and takes its own only once it is whole and on the disk.
#pragma once

#include "files/source.h"

typedef struct {
    const char *path;
    const char *partial; // NULL where there is no such file.
    int descriptor;
    bool replaces;
} Destination;

// Refuses a path that leads to one of the source's files, or to anything at all unless it `replaces`. The path must
// outlive the destination, which is to be closed after a failure too.
bool destination_open(Destination *destination, const char *path, bool replaces, const Source *source, Arena *arena,
                      Error *error);

// Takes the file's room and writes its start.
bool destination_begin(Destination *destination, Text header, size_t file_bytes, Error *error);

bool destination_flush(Destination *destination, Error *error);
bool destination_commit(Destination *destination, Error *error);
void destination_close(Destination *destination); // Removes what was not committed.
