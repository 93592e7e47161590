#include "hub/modelfile.h"
#include "server/dialects/requests.h"
#include "server/models.h"

// The library tells an image's format from its bytes.
static void emit_content(Exchange *exchange, json_object *owner, const char *key, Writer *request) {
    json_object *text = optional_at(exchange, owner, key, json_type_string);
    json_object *images = optional_at(exchange, owner, "images", json_type_array);
    if (!length_of(images)) {
        emit(request, ",'content':%S", json_object_get_string(text), length_of(text));
        return;
    }
    emit(request, ",'content':[");
    each_item (image, images) {
        if (is_string(image))
            emit(request, ",{'type':'image_url','image_url':{'url':'data:image/*;base64,%e'}}",
                 json_object_get_string(image), length_of(image));
        else
            reject(exchange, 400, "\"images\" must hold strings of base64");
    }
    emit(request, length_of(text) ? ",{'type':'text','text':%j}]" : "]", text);
}

static void emit_message(Exchange *exchange, json_object *message, Writer *request) {
    static const Keys keys = {.passed = "role thinking:reasoning_content tool_name:name",
                              .read = "content images tool_calls",
                              .passes_others = true};
    json_object *calls = optional_at(exchange, message, "tool_calls", json_type_array);
    emit(request, ",{");
    pass_keys(exchange, message, &keys, request);
    emit_content(exchange, message, "content", request);
    emit(request, length_of(calls) ? ",'tool_calls':[" : "");
    each_item (call, calls) {
        json_object *function = required_at(exchange, call, "function", json_type_object);
        json_object *arguments = any_at(function, "arguments");
        emit(request, ",{");
        emit_present(request, "id", any_at(call, "id"));
        emit(request, ",'type':'function','function':{'name':%j,'arguments':",
             required_at(exchange, function, "name", json_type_string));
        emit(request, arguments ? "%j}}" : "{}}}", arguments);
    }
    emit(request, length_of(calls) ? "]}" : "}");
}

static void emit_options(Exchange *exchange, Writer *request) {
    static const Keys keys = {
        .passed = "seed temperature top_k top_p min_p stop presence_penalty frequency_penalty logit_bias ignore_eos "
                  "speculate repeat_penalty:repetition_penalty repeat_last_n:repetition_window",
        .read = "num_predict max_tokens num_ctx",
        .idle = "num_keep num_batch num_gpu num_thread main_gpu low_vram numa f16_kv use_mmap use_mlock "
                "mirostat_tau mirostat_eta draft_num_predict",
        .neutral = "mirostat=0 typical_p=1 tfs_z=1 penalize_newline=true vocab_only=false logits_all=false "
                   "embedding_only=false"};
    json_object *options = optional_at(exchange, exchange->body, "options", json_type_object);
    json_object *limit =
        optional_at(exchange, options, any_at(options, "num_predict") ? "num_predict" : "max_tokens", json_type_int);
    json_object *context = optional_at(exchange, options, "num_ctx", json_type_int);
    pass_keys(exchange, options, &keys, request);
    if (json_object_get_int64(context) > 0)
        emit_present(request, "max_context", context);
    if (limit)
        emit(request, json_object_get_int64(limit) > 0 ? ",'max_tokens':%j" : ",'max_tokens':-1", limit);
    if (any_at(options, "repeat_penalty") && !any_at(options, "repeat_last_n"))
        emit(request, ",'repetition_window':%d", OLLAMA_REPETITION_WINDOW);
}

static void emit_format(Exchange *exchange, Writer *request) {
    json_object *format = any_at(exchange->body, "format");
    if (json_object_is_type(format, json_type_object))
        emit_schema(request, format);
    else if (is_string(format) && same(json_object_get_string(format), "json"))
        emit(request, ",'response_format':{'type':'json_object'}");
    else if (format && (!is_string(format) || length_of(format)))
        reject(exchange, 400, "\"format\" must be \"json\" or a JSON Schema");
}

static void finish_request(Exchange *exchange, const char *own_keys, Writer *request) {
    const Keys keys = {.passed = "logprobs top_logprobs",
                       .read = own_keys,
                       .idle = "model stream keep_alive options format think truncate shift",
                       .neutral = "suffix=\"\" template=\"\" context=[]"};
    emit_options(exchange, request);
    emit_format(exchange, request);
    pass_keys(exchange, exchange->body, &keys, request);
    emit(request, "}");
}

void translate_ollama_chat(Exchange *exchange, Writer *request) {
    json_object *tools = optional_at(exchange, exchange->body, "tools", json_type_array);
    const char *role = "";
    emit(request, "{'messages':[");
    each_item (message, any_at(exchange->body, "messages")) {
        role = word_at(exchange, message, "role");
        emit_message(exchange, message, request);
    }
    emit(request, same(role, "assistant") ? "],'continue_final_message':true" : "]");
    emit_present(request, "tools", length_of(tools) ? tools : NULL);
    emit_present(request, "think", any_at(exchange->body, "think"));
    finish_request(exchange, "messages tools", request);
}

void translate_ollama_generate(Exchange *exchange, Writer *request) {
    json_object *body = exchange->body, *system = optional_at(exchange, body, "system", json_type_string);
    if (!models_acquire(exchange))
        return;
    if (flag_at(exchange, body, "raw", false) || inlay_model_can_chat(exchange->model->handle) == 0) {
        if (length_of(system) || length_of(any_at(body, "images")))
            reject(exchange, 400, "\"system\" and \"images\" need a chat template, and cannot go with \"raw\"");
        emit(request, "{'prompt':%j", any_at(body, "prompt"));
    } else {
        emit(request, length_of(system) ? "{'messages':[{'role':'system','content':%j}" : "{'messages':[", system);
        emit(request, ",{'role':'user'");
        emit_content(exchange, body, "prompt", request);
        emit(request, "}]");
        emit_present(request, "think", any_at(exchange->body, "think"));
    }
    finish_request(exchange, "prompt system images raw", request);
}
