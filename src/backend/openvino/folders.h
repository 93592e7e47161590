#pragma once

#include "base/error.h"

// Makes the folder and those above it, where they are missing.
bool make_folders(const char *path, Error *error);
