// Each writes the library's request, which is OpenAI's chat request, from the exchange's body.
#pragma once

#include "server/body.h"

void translate_anthropic(Exchange *exchange, Writer *request);
void translate_responses(Exchange *exchange, Writer *request);
void translate_ollama_chat(Exchange *exchange, Writer *request);
void translate_ollama_generate(Exchange *exchange, Writer *request);

// A tool of a Responses request, and the namespace that holds it, if any.
typedef struct {
    json_object *tool, *space;
} OfferedTool;

OfferedTool find_offered_tool(Exchange *exchange, const char *name);

// Writes ,{...} for one function. `description` and `parameters` may be NULL.
static inline void emit_function(Writer *request, json_object *name, json_object *description, json_object *parameters,
                                 json_object *strict) {
    emit(request, ",{'type':'function','function':{'name':%j", name);
    emit_present(request, "description", description);
    emit_present(request, "parameters", parameters);
    emit_present(request, "strict", strict);
    emit(request, "}}");
}

static inline void emit_schema(Writer *request, json_object *schema) {
    emit(request, ",'response_format':{'type':'json_schema','json_schema':{'name':'response','schema':%j}}", schema);
}
