// A line with a route's path, and the body of a request to it. Two tiny models answer, in this process.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "cli/command.h"
#include "server/body.h"
#include "server/models.h"
#include "server/routes.h"
#include "support/support.h"

enum { WIDTH = 32, VOCABULARY = 320 };
enum { MOST_ADVANCES = 40 }; // Then the client leaves.

// The server links the command line, which looks for this beside its main.
const Command *const commands[] = {NULL};

static const char template[] =
    "{{ tools|tojson if tools }}{% for m in messages %}{{ m.role[0] }}{{ m.reasoning_content }}{{ m.content }}"
    "{% for call in m.tool_calls %}<tool_call>{{ call.function|tojson }}</tool_call>{% endfor %}</s>{% endfor %}"
    "{{ '<think>' if enable_thinking }}";

static void put_weights(const char *path) {
    static const char *const names[] = {
        "layers.0.self_attn.q_proj",
        "layers.0.self_attn.k_proj",
        "layers.0.self_attn.v_proj",
        "layers.0.self_attn.o_proj",
        "layers.0.self_attn.q_norm",
        "layers.0.self_attn.k_norm",
        "layers.0.mlp.gate_proj",
        "layers.0.mlp.up_proj",
        "layers.0.mlp.down_proj",
        "layers.0.input_layernorm",
        "layers.0.post_attention_layernorm",
        "norm",
        "embed_tokens",
    };
    Buffer header = {0};
    for (int i = 0, start = 0; i < (int)COUNT_OF(names); i++) {
        int rows = strstr(names[i], "embed") ? VOCABULARY : strstr(names[i], "norm") ? 1 : WIDTH;
        buffer_print(&header, "%s\"model.%s.weight\":{\"dtype\":\"BF16\",\"shape\":[", i ? "," : "{", names[i]);
        if (rows > 1)
            buffer_print(&header, "%d,", rows);
        buffer_print(&header, "%d],\"data_offsets\":[%d,%d]}", WIDTH, start, start + 2 * rows * WIDTH);
        start += 2 * rows * WIDTH;
    }
    REQUIRE(buffer_print(&header, "}"));
    put_safetensors(path, buffer_text(&header));
    buffer_free(&header);
}

// Many tokens end a reply, so that most are short.
static const char config[] =
    "{\"model_type\":\"qwen3\",\"head_dim\":32,\"vocab_size\":320,\"hidden_size\":32,\"intermediate_size\":32,"
    "\"num_hidden_layers\":1,\"num_attention_heads\":1,\"num_key_value_heads\":1,\"max_position_embeddings\":512,"
    "\"tie_word_embeddings\":true,\"eos_token_id\":[1,2,3,4,5,6,7,8,14,15,16,17,18,19,20,21]}";

static Server *open_server(void) {
    static char options[] = "{\"threads\": 1}";
    static NamedModel models[] = {{"chat", NULL}, {"embed", NULL}};
    static const ServerSettings settings = {.models = models,
                                            .model_count = 2,
                                            .first_options = options,
                                            .options = options,
                                            .options_without_context = options,
                                            .memory = 32 << 20,
                                            .keep_alive = NAN,
                                            .max_running = 4,
                                            .max_waiting = 256};
    static Server server = {.settings = &settings};
    for (int i = 0; i < settings.model_count; i++) {
        char path[64];
        put_tokenizer(models[i].name, template, true);
        snprintf(path, sizeof path, "%s/config.json", models[i].name);
        put_file(path, text_of(config), 0);
        snprintf(path, sizeof path, "%s/model.safetensors", models[i].name);
        put_weights(path);
        REQUIRE(models[i].path = strdup(scratch_path(models[i].name)));
    }
    put_file("embed/modules.json",
             text_of("[{\"path\":\"\",\"type\":\"sentence_transformers.models.Transformer\"},"
                     "{\"path\":\"1_Pooling\",\"type\":\"sentence_transformers.models.Pooling\"}]"),
             0);
    put_file("embed/1_Pooling/config.json", text_of("{\"pooling_mode_lasttoken\":true}"), 0);
    // No name may find one of the user's models.
    setenv("HF_HUB_CACHE", scratch_path("none"), true);
    setenv("OLLAMA_MODELS", scratch_path("none"), true);
    REQUIRE(server.models = models_open(&settings));
    return &server;
}

// Each line of a response is JSON, or else a part of a server-sent event that holds none.
static void check_response(Text rest) {
    while (rest.length) {
        Text line = take_line(&rest);
        if (text_starts_with(line, text_of("data: ")))
            line = text_slice(line, strlen("data: "), line.length);
        if (!line.length || text_is(line, "[DONE]") || line.data[0] == ':' ||
            text_starts_with(line, text_of("event: ")))
            continue;
        REQUIRE(require_json(line) == json_type_object);
    }
}

static void answer(Exchange *exchange, const Route *route, Text body) {
    Writer text = {0};
    writer_add(&text, body.data, body.length);
    body_parse(exchange, &text);
    writer_free(&text);
    if (!rejected(exchange))
        route->handle(exchange);
    bool has_begun = !rejected(exchange) && exchange->streams;
    for (int i = 0; i < MOST_ADVANCES && exchange->job && !rejected(exchange) && exchange->job->advance(exchange);)
        i++;
    if (rejected(exchange) && has_begun && exchange->job) {
        (exchange->job->fail)(exchange);
    } else if (rejected(exchange)) {
        writer_clear(&exchange->out);
        emit_failure(exchange);
    }
    if (exchange->job)
        exchange->job->close(exchange);
    models_release(exchange);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static Server *server;
    if (!server)
        server = open_server();
    Text input = {(const char *)data, size}, line = take_line(&input);
    char path[64];
    snprintf(path, sizeof path, "%.*s", (int)smaller(line.length, sizeof path - 1), line.data);
    Exchange exchange = {server, .socket = -1, .dialect = dialect_of(path, false)};
    const Route *route = route_find(&exchange, "POST", path);
    if (route && route->handle != ollama_pull) // That one would go to the network.
        answer(&exchange, route, input);
    if (rejected(&exchange)) {
        error_clear(&last_refusal);
        error_set(&last_refusal, "%s", exchange.failure.message);
    }
    REQUIRE(exchange.failure.status != 500);
    check_response((Text){writer_text(&exchange.out), exchange.out.length});
    server->held_bytes -= exchange.held_bytes;
    json_object_put(exchange.body);
    writer_free(&exchange.out);
    return 0;
}
