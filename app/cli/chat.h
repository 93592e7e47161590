// A conversation at the terminal, and its slash commands.
#pragma once

#include "cli/conversation.h"

// Returns the exit status.
int chat(Conversation *conversation, inlay_model *model);
