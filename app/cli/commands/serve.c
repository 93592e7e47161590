#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/download.h"
#include "cli/model.h"
#include "cli/values.h"
#include "private/mishap.h"
#include "server/server.h"

enum { DEFAULT_PORT = 11434, MAX_PORT = 65535, DEFAULT_RUNNING = 64, DEFAULT_WAITING = 256 };

static int read_settings(const Arguments *arguments, ServerSettings *settings) {
    const char *host = option_text(arguments, "host"), *key = option_text(arguments, "api-key");
    const char *keep_alive = option_text(arguments, "keep-alive");
    const char *inherited_key = getenv("INLAY_API_KEY");
    *settings = (ServerSettings){
        .host = host ? host : "127.0.0.1",
        .port = option_count(arguments, "port", DEFAULT_PORT),
        .api_key = key ? key : (inherited_key && *inherited_key ? inherited_key : NULL),
        .allows_no_key = option_given(arguments, "allow-no-key"),
        .allowed_hosts = member(arguments->values, "allow-host"),
        .allowed_origins = member(arguments->values, "allow-origin"),
        .memory = json_object_get_uint64(member(arguments->values, "memory")),
        .keep_alive = NAN,
        .max_running = option_count(arguments, "parallel", DEFAULT_RUNNING),
        .max_waiting = option_count(arguments, "queue", DEFAULT_WAITING),
    };
    if (settings->port < 0 || settings->port > MAX_PORT)
        return bad_usage(arguments->command, "--port must be from 0 to %d", MAX_PORT);
    if (!arguments->word_count && (option_given(arguments, "draft") || option_given(arguments, "mmproj")))
        return bad_usage(arguments->command, "--draft and --mmproj need a MODEL");
    if (key && !*key)
        return bad_usage(arguments->command, "--api-key is empty");
    if (keep_alive && !duration_parse(keep_alive, &settings->keep_alive))
        return bad_usage(arguments->command, "--keep-alive needs a time such as 90s or 5m, not \"%s\"", keep_alive);
    return 0;
}

// A file's or a folder's own name, without ".gguf". A model from a store keeps the name that found it.
static char *name_of(const char *word) {
    if (access(word, F_OK) != 0 && !number_is_mishap(errno))
        return print_new("%s", word);
    const char *end = word + strlen(word);
    while (end > word + 1 && end[-1] == '/')
        end--;
    const char *start = end;
    while (start > word && start[-1] != '/')
        start--;
    if (end - start > (int)strlen(".gguf") && strncmp(end - strlen(".gguf"), ".gguf", strlen(".gguf")) == 0)
        end -= strlen(".gguf");
    return print_new("%.*s", (int)(end - start), start);
}

static int name_models(const Arguments *arguments, NamedModel *models) {
    for (int i = 0; i < arguments->word_count; i++) {
        models[i].name = name_of(arguments->words[i]);
        for (int earlier = 0; earlier < i; earlier++)
            if (strcmp(models[earlier].name, models[i].name) == 0)
                return bad_usage(arguments->command, "two models would be named \"%s\"", models[i].name);
        if (!(models[i].path = locate_model(arguments->words[i])))
            return EXIT_REFUSED;
    }
    return 0;
}

static int write_model_options(const Arguments *arguments, ServerSettings *settings) {
    if (option_given(arguments, "draft") && !(settings->draft = locate_model(option_text(arguments, "draft"))))
        return EXIT_REFUSED;
    json_object *options = given_model_options(arguments);
    if (settings->draft)
        put(options, "draft", json_object_new_string(settings->draft));
    if (option_given(arguments, "mmproj"))
        settings->mmproj = print_new("%s", option_text(arguments, "mmproj"));
    settings->first_options = print_new("%s", to_json(options));
    json_object_object_del(options, "mmproj"); // These files fit one model.
    json_object_object_del(options, "draft");
    if (option_given(arguments, "distributed")) { // Other models have only rank 0's machine.
        json_object_object_del(options, "distributed");
        json_object_object_del(options, "memory");
    }
    settings->options = print_new("%s", to_json(options));
    json_object_object_del(options, "context");
    settings->options_without_context = print_new("%s", to_json(options));
    json_object_put(options);
    return 0;
}

static int serve(const Arguments *arguments) {
    ServerSettings settings;
    int status = read_settings(arguments, &settings);
    NamedModel *models = needed(calloc(arguments->word_count + 1, sizeof *models));
    if (status == 0)
        status = write_model_options(arguments, &settings);
    if (status == 0)
        status = name_models(arguments, models);
    settings.models = models;
    settings.model_count = arguments->word_count;
    if (status == 0)
        status = server_run(&settings);
    for (int i = 0; i < arguments->word_count; i++) {
        free(models[i].name);
        free(models[i].path);
    }
    free(models);
    free(settings.draft);
    free(settings.mmproj);
    free(settings.first_options);
    free(settings.options);
    free(settings.options_without_context);
    return status;
}

static const Option options[] = {
    {"port", OPTION_INTEGER, "N", "the port, or 0 for any that is free (default: 11434)", 'p'},
    {"host", OPTION_TEXT, "ADDRESS", "where to listen (default: 127.0.0.1)", 0},
    {"api-key", OPTION_TEXT, "KEY", "what requests must carry (default: $INLAY_API_KEY)", 0},
    {"allow-no-key", OPTION_FLAG, NULL, "listen beyond loopback without a key", 0},
    {"allow-host", OPTION_TEXTS, "NAME", "admit this name in a Host header; may be repeated", 0},
    {"allow-origin", OPTION_TEXTS, "ORIGIN", "admit web pages from here; may be repeated", 0},
    {"keep-alive", OPTION_TEXT, "TIME", "until an idle model leaves (default: 5m; never if named here)", 0},
    {"draft", OPTION_TEXT, "MODEL", "a smaller model that guesses ahead for the first model", 0},
    {"parallel", OPTION_COUNT, "N", "replies that a model computes at once (default: 64)", 0},
    {"queue", OPTION_COUNT, "N", "requests that may wait beyond those (default: 256)", 0},
    {0},
};

const Command serve_command = {
    .name = "serve",
    .usage = "[MODEL]...",
    .summary = "Serve models to OpenAI, Anthropic and Ollama clients",
    .details = "Serves the OpenAI, Anthropic and Ollama APIs. The models named here load at the start. Those in\n"
               "`inlay list` load when a request names them. A browser finds a chat page at the server's\n"
               "address, and OpenAI's clients want that address with /v1 after it.",
    .most_words = INT32_MAX,
    .options = {options, model_options},
    .distributes = true,
    .run = serve,
};
