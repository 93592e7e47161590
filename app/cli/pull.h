#pragma once

// The path of a command's MODEL, to free(). A model that is not on this machine is downloaded first, with a progress
// bar on standard error. NULL after saying why not: exit with EXIT_REFUSED.
char *locate_model(const char *model);
