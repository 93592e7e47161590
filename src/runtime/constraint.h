// What a request allows its reply to say.
#pragma once

#include "runtime/request.h"

// Checks `response_format`, and says whether it asks for JSON. `*schema` is NULL if any object will do.
bool response_format_read(json_object *json, bool *wants_json, json_object **schema, Error *error);

// Gives the request its grammar and its end tokens, if it asks for a format. Its prompt has been read.
bool constraint_read(Request *request, json_object *json, Error *error);
