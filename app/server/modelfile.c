#include "server/modelfile.h"

#include "hub/modelfile.h"
#include "private/saved_json.h"
#include "server/privacy.h"

static json_object *with_modelfile(Exchange *exchange, const char *text, size_t length) {
    json_object *request = NULL;
    TextFault fault;
    HubError error = {0};
    if (!parse_saved_json(text, length, &request, &fault))
        reject_for_memory(exchange);
    else if (fault.cause)
        reject(exchange, 400, "invalid JSON: %s", fault.cause);
    else if (!modelfile_apply(exchange->model_name, exchange->model_path, request, &error))
        reject_for_hub(exchange, 500, &error);
    if (!rejected(exchange))
        return request;
    json_object_put(request);
    return NULL;
}

bool add_modelfile(Exchange *exchange, Writer *request) {
    bool applies = !request->failed && ollama_holds(exchange->model_path);
    json_object *whole = applies ? with_modelfile(exchange, request->data, request->length) : NULL;
    if (whole) {
        writer_clear(request);
        emit(request, "%j", whole);
        json_object_put(whole);
    }
    if (request->failed)
        reject_for_memory(exchange);
    return !rejected(exchange);
}

json_object *modelfile_defaults(Exchange *exchange) {
    static const char empty[] = "{\"messages\":[]}";
    return with_modelfile(exchange, empty, strlen(empty));
}
