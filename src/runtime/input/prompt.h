// From a request's messages, or its raw prompt, to tokens.
#pragma once

#include "runtime/input/request.h"

// Fills the request's prompt, and what follows from it: its pictures, branch points and closing tokens.
bool prompt_read(Request *request, json_object *json, const Language *language, Error *error);

bool check_token(int64_t token, int vocabulary_size, Error *error);
bool check_template(const ChatTemplate *chat, Error *error);
