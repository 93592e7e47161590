// From a model's name to its path, with a progress bar on standard error if it has to be downloaded first.
#pragma once

#include "hub/hub.h"

typedef char *Fetch(const char *model, const HubWatcher *watcher, HubError *error); // hub_resolve or hub_pull.

// Each gives a path to free(), or NULL. The last two then say why: exit with EXIT_REFUSED.
char *fetch_with_progress(Fetch *fetch, const char *model, HubError *error);
char *fetch_or_refuse(Fetch *fetch, const char *model);
char *locate_model(const char *model); // A command's MODEL.
