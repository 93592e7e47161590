// What there is to ask for: the command line's models, then those in Hugging Face's cache and Ollama's store.
#include <math.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "hub/hexadecimal.h"
#include "hub/hub.h"
#include "private/macros.h"
#include "private/mishap.h"
#include "server/body.h"
#include "server/modelfile.h"
#include "server/models.h"
#include "server/routes.h"

// Clients compare this with the Ollama release that brought a feature, and some parse it as numbers.
#define OLLAMA_API_VERSION "0.13.0"

enum { FOREVER_SECONDS = 2000000000 };

typedef struct {
    const char *name, *path;
    uint64_t bytes;
    time_t modified;
    bool is_folder;
} Listed;

// A store that is unusable has no models, but a mishap must not pass for that.
static void list_stored(Exchange *exchange, HubList *list) {
    HubError error = {0};
    if (hub_list(list, &error) || !message_is_mishap(error.message))
        return;
    const char *colon = strrchr(error.message, ':'); // Paths stay out of answers.
    reject(exchange, 500, "cannot list the stored models: %s", colon ? colon + 2 : error.message);
}

static Listed listed_at(Exchange *exchange, const char *name, const char *path, uint64_t bytes) {
    struct stat status = {0};
    if (stat(path, &status) != 0 && number_is_mishap(errno))
        reject(exchange, 500, "cannot look at %s: %s", name, strerror(errno));
    bool is_folder = S_ISDIR(status.st_mode);
    return (Listed){name, path, bytes || is_folder ? bytes : (uint64_t)status.st_size, status.st_mtime, is_folder};
}

static bool is_named(const ServerSettings *settings, const HubModel *model) {
    for (int i = 0; i < settings->model_count; i++)
        if (same(settings->models[i].name, model->name) || same(settings->models[i].path, model->path))
            return true;
    return false;
}

// A store that cannot be read hides only its own models.
static void list_models(Exchange *exchange, void (*write)(Exchange *, Listed)) {
    const ServerSettings *settings = exchange->server->settings;
    for (int i = 0; i < settings->model_count; i++)
        write(exchange, listed_at(exchange, settings->models[i].name, settings->models[i].path, 0));
    HubList list;
    list_stored(exchange, &list);
    for (size_t i = 0; i < list.count; i++)
        if (!is_named(settings, &list.models[i]))
            write(exchange, listed_at(exchange, list.models[i].name, list.models[i].path, list.models[i].bytes));
    hub_list_free(&list);
}

// OpenAI and Anthropic share the path, so an entry has the keys of both.

static void write_openai_entry(Exchange *exchange, Listed model) {
    emit(&exchange->out,
         ",{'id':%s,'object':'model','created':%l,'owned_by':'inlay','type':'model','display_name':%s,'created_at':%t,"
         "'lifecycle':'active'}",
         model.name, (int64_t)model.modified, model.name, model.modified);
}

void openai_models(Exchange *exchange) {
    emit(&exchange->out, "{'object':'list','has_more':false,'data':[");
    list_models(exchange, write_openai_entry);
    emit(&exchange->out, "]}");
}

void openai_model(Exchange *exchange) {
    if (!*exchange->path_rest) {
        openai_models(exchange);
        return;
    }
    char *path = models_locate(exchange, exchange->path_rest);
    if (path)
        write_openai_entry(exchange, listed_at(exchange, exchange->model_name, path, 0));
    free(path);
}

// Ollama

static const char *commonest_type(json_object *facts) {
    const char *commonest = "";
    int64_t most = 0;
    json_object *types = any_at(facts, "tensor_types");
    if (!types)
        return commonest;
    json_object_object_foreach(types, name, type) {
        if (integer_at(type, "parameters") > most) {
            most = integer_at(type, "parameters");
            commonest = name;
        }
    }
    return commonest;
}

// `facts` is NULL for a model that has not been opened.
static void emit_details(Exchange *exchange, Listed model, json_object *facts) {
    const char *family = word_at(exchange, facts, "architecture");
    double count = (double)integer_at(facts, "parameters");
    char size[32] = "";
    if (facts)
        snprintf(size, sizeof size, "%.1f%c", count / (count < 1e9 ? 1e6 : 1e9), count < 1e9 ? 'M' : 'B');
    emit(&exchange->out,
         ",'details':{'parent_model':'','format':%s,'family':%s,'parameter_size':%s,'quantization_level':%s,",
         model.is_folder ? "safetensors" : "gguf", family, size, commonest_type(facts));
    emit(&exchange->out, facts ? "'families':[%s]}" : "'families':[]}", family);
}

// The digest tells models and their versions apart. Hashing the weights would take too long.
static void open_ollama_entry(Exchange *exchange, Listed model, json_object *facts) {
    Writer identity = {0};
    emit(&identity, "%r %l", model.path, (int64_t)model.modified);
    uint8_t hash[SHA256_DIGEST_LENGTH];
    char digest[2 * sizeof hash + 1];
    SHA256((const uint8_t *)writer_text(&identity), identity.length, hash);
    writer_free(&identity);
    write_hexadecimal(digest, hash, sizeof hash);
    emit(&exchange->out, ",{'name':%s,'model':%s,'modified_at':%t,'size':%l,'digest':%s", model.name, model.name,
         model.modified, model.bytes ? (int64_t)model.bytes : integer_at(facts, "file_bytes"), digest);
    emit_details(exchange, model, facts);
}

typedef struct {
    const char *path;
    bool is_loaded;
    char *description;
} Search;

static void describe_if_sought(const Model *model, void *context) {
    Search *search = context;
    if (search->is_loaded || !same(model->path, search->path))
        return;
    search->is_loaded = true;
    search->description = inlay_model_describe(model->handle);
}

static void write_tag(Exchange *exchange, Listed model) {
    Search search = {.path = model.path};
    models_visit(exchange->server->models, describe_if_sought, &search);
    json_object *facts = search.is_loaded ? library_json(exchange, search.description) : NULL;
    open_ollama_entry(exchange, model, facts);
    emit(&exchange->out, "}");
    json_object_put(facts);
}

void ollama_tags(Exchange *exchange) {
    emit(&exchange->out, "{'models':[");
    list_models(exchange, write_tag);
    emit(&exchange->out, "]}");
}

typedef struct {
    Exchange *exchange;
    HubList stored;
} Census;

// Clients match this with /api/tags, whatever spelling loaded the model.
static const char *listed_name(const Census *census, const Model *model) {
    const char *name = model->name;
    for (size_t i = 0; i < census->stored.count; i++) {
        const HubModel *stored = &census->stored.models[i];
        if (same(stored->name, model->name))
            return model->name;
        if (same(stored->path, model->path) && !is_named(census->exchange->server->settings, stored))
            name = stored->name;
    }
    return name;
}

static void write_loaded(const Model *model, void *context) {
    const Census *census = context;
    Exchange *exchange = census->exchange;
    json_object *facts = library_json(exchange, inlay_model_describe(model->handle));
    double left = model->keep_alive - (model->users ? 0 : seconds_now() - model->last_used);
    open_ollama_entry(exchange, listed_at(exchange, listed_name(census, model), model->path, model->held_bytes), facts);
    emit(&exchange->out, ",'expires_at':%t,'size_vram':0,'context_length':%d}",
         time(NULL) + (time_t)fmin(left, FOREVER_SECONDS), model->context);
    json_object_put(facts);
}

void ollama_ps(Exchange *exchange) {
    emit(&exchange->out, "{'models':[");
    Census census = {.exchange = exchange};
    list_stored(exchange, &census.stored);
    models_visit(exchange->server->models, write_loaded, &census);
    hub_list_free(&census.stored);
    emit(&exchange->out, "]}");
}

void ollama_version(Exchange *exchange) {
    emit(&exchange->out, "{'version':%s,'inlay_version':%s}", OLLAMA_API_VERSION, inlay_version());
}

static void emit_defaults(Exchange *exchange, json_object *facts) {
    static const char *const names[] = {"temperature", "top_k", "top_p", "min_p"};
    Writer *out = &exchange->out;
    json_object *own = rejected(exchange) ? NULL : modelfile_defaults(exchange), *first = NULL;
    emit(out, ",'parameters':'num_ctx %l", integer_at(facts, "context"));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        json_object *value = any_at(any_at(own, names[i]) ? own : any_at(facts, "sampling"), names[i]);
        if (json_object_is_type(value, json_type_double) || json_object_is_type(value, json_type_int))
            emit(out, "\\n%r %j", names[i], value);
    }
    emit(out, "'");
    if (next_item(any_at(own, "messages"), 0, &first) && same(word_at(exchange, first, "role"), "system"))
        emit_present(out, "system", any_at(first, "content"));
    json_object_put(own);
}

static void emit_shown(Exchange *exchange, Listed model, json_object *facts, json_object *abilities) {
    static const char *const names[][2] = {{"completion", "completion"},
                                           {"tools", "tools"},
                                           {"reasoning", "thinking"},
                                           {"images", "vision"},
                                           {"embedding", "embedding"}};
    Writer *out = &exchange->out;
    const char *family = word_at(exchange, facts, "architecture");
    json_object *template = any_at(abilities, "template");
    emit(out, "{'modified_at':%t,'modelfile':'','license':'','template':%S,'capabilities':[", model.modified,
         json_object_get_string(template), length_of(template));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (flag_at(exchange, abilities, names[i][0], false))
            emit(out, ",%s", names[i][1]);
    emit(out,
         "],'model_info':{'general.architecture':%s,'general.basename':%s,'general.parameter_count':%l,"
         "'%r.context_length':%l,'%r.embedding_length':%l,'%r.block_count':%l,'%r.vocab_size':%l}",
         family, model.name, integer_at(facts, "parameters"), family, integer_at(facts, "context"), family,
         integer_at(facts, "width"), family, integer_at(facts, "layers"), family, integer_at(facts, "vocabulary"));
    emit_defaults(exchange, facts);
    emit_details(exchange, model, facts);
    emit(out, "}");
}

// Editors ask about every model at once. No weights are read, and one tokenizer at a time is in memory.
void ollama_show(Exchange *exchange) {
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    const char *name = word_at(exchange, exchange->body, "model");
    char *path = models_locate(exchange, *name ? name : word_at(exchange, exchange->body, "name"));
    if (!path)
        return;
    pthread_mutex_lock(&turn);
    inlay_model *model = exchange_is_wanted(exchange) ? models_open_file(exchange->server->settings, path) : NULL;
    json_object *facts = library_json(exchange, model ? inlay_model_describe(model) : NULL);
    json_object *abilities = library_json(exchange, facts ? inlay_model_capabilities(model) : NULL);
    inlay_model_close(model);
    pthread_mutex_unlock(&turn);
    emit_shown(exchange, listed_at(exchange, exchange->model_name, path, 0), facts, abilities);
    json_object_put(abilities);
    json_object_put(facts);
    free(path);
}
