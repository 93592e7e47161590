// Embedding and reranking in every dialect. Each computes a step at a time, and writes its rows as they come.
#include <openssl/evp.h>
#include <stdlib.h>

#include "server/body.h"
#include "server/models.h"
#include "server/routes.h"

enum { MAX_INPUTS = 16384 };

typedef struct Batch Batch;

typedef struct {
    const char *opening;
    void (*row)(Exchange *, Batch *, const float *row);
    void (*closing)(Exchange *, Batch *);
} Shape;

typedef struct {
    float score;
    int index;
} Score;

struct Batch {
    const Shape *shape;
    inlay_batch *handle;
    inlay_input *inputs;
    Score *scores;
    int count, done, dimensions;
    int64_t tokens;
    double started, loaded;
};

static bool advance(Exchange *exchange) {
    Batch *batch = exchange->state;
    const float *rows;
    int count = inlay_batch_next(batch->handle, &rows);
    if (count < 0)
        reject(exchange, 500, "%s", inlay_last_error());
    for (int i = 0; i < count; i++, batch->done++)
        batch->shape->row(exchange, batch, rows + (size_t)i * batch->dimensions);
    if (count == 0)
        batch->shape->closing(exchange, batch);
    return count > 0;
}

static void close_batch(Exchange *exchange) {
    Batch *batch = exchange->state;
    inlay_batch_close(batch->handle);
    for (int i = 0; i < batch->count; i++)
        free((void *)batch->inputs[i].tokens);
    free(batch->inputs);
    free(batch->scores);
    free(batch);
}

static inlay_input read_input(Exchange *exchange, json_object *value, const char *key) {
    value = any_at(value, "text") ? any_at(value, "text") : value;
    if (is_string(value))
        return (inlay_input){.text = json_object_get_string(value), .length = length_of(value)};
    int32_t *tokens = calloc(length_of(value) + 1, sizeof *tokens);
    if (!tokens)
        reject_for_memory(exchange);
    size_t count = 0;
    each_item (item, tokens ? value : NULL) {
        int64_t token = json_object_is_type(item, json_type_int) ? json_object_get_int64(item) : -1;
        if (token >= 0 && token < exchange->model->vocabulary)
            tokens[count++] = (int32_t)token;
    }
    if (!count || count != length_of(value))
        reject(exchange, 400, "\"%s\" must hold texts, or lists of token ids below %d", key,
               exchange->model->vocabulary);
    return (inlay_input){.tokens = tokens, .length = count};
}

static void read_inputs(Exchange *exchange, Batch *batch, const char *key) {
    json_object *given = any_at(exchange->body, key), *first = NULL;
    next_item(given, 0, &first);
    bool is_list = json_object_is_type(given, json_type_array) && !json_object_is_type(first, json_type_int);
    size_t count = is_list ? length_of(given) : given != NULL;
    if (count > MAX_INPUTS || (count == 0 && exchange->dialect != DIALECT_OLLAMA))
        reject(exchange, 400, "\"%s\" must hold 1 to %d texts", key, MAX_INPUTS);
    else if (!(batch->inputs = calloc(count + 1, sizeof *batch->inputs)) ||
             !(batch->scores = calloc(count + 1, sizeof *batch->scores)))
        reject_for_memory(exchange);
    for (; batch->inputs && batch->count < (int)count && !rejected(exchange); batch->count++)
        batch->inputs[batch->count] =
            read_input(exchange, is_list ? json_object_array_get_idx(given, batch->count) : given, key);
}

static void open_handle(Exchange *exchange, Batch *batch, json_object *query, const char *options) {
    inlay_model *model = exchange->model->handle;
    batch->loaded = seconds_now();
    const inlay_input asked = {.text = json_object_get_string(query), .length = length_of(query)};
    batch->handle = query ? inlay_rerank_open(model, &asked, batch->inputs, batch->count, options)
                          : inlay_embed_open(model, batch->inputs, batch->count, options);
    if (!batch->handle) {
        reject(exchange, 400, "%s", inlay_last_error());
        return;
    }
    json_object *summary = library_json(exchange, inlay_batch_summary(batch->handle));
    batch->dimensions = (int)integer_at(summary, "dimensions");
    batch->tokens = integer_at(summary, "tokens");
    json_object_put(summary);
    emit(&exchange->out, batch->shape->opening, exchange->model_name);
}

// `defaults` are options for the library, which the body's keys override.
static void start(Exchange *exchange, const Shape *shape, const char *inputs_key, const Keys *keys,
                  const char *defaults, json_object *query) {
    static const Job job = {.advance = advance, .close = close_batch};
    Batch *batch = exchange_start(exchange, &job, sizeof *batch);
    if (!batch)
        return;
    *batch = (Batch){shape, .started = seconds_now()};
    Writer options = {0};
    emit(&options, "{%r", defaults);
    pass_keys(exchange, exchange->body, keys, &options);
    emit(&options, "}");
    if (options.failed)
        reject_for_memory(exchange);
    if (models_acquire(exchange))
        read_inputs(exchange, batch, inputs_key);
    if (!rejected(exchange))
        open_handle(exchange, batch, query, options.data);
    writer_free(&options);
}

static void write_numbers(Exchange *exchange, Batch *batch, const float *row) {
    for (int i = 0; i < batch->dimensions; i++)
        emit(&exchange->out, ",%f", (double)row[i]);
}

// OpenAI

static void write_openai_row(Exchange *exchange, Batch *batch, const float *row) {
    Writer *out = &exchange->out;
    emit(out, ",{'object':'embedding','index':%d,'embedding':", batch->done);
    if (same(word_at(exchange, exchange->body, "encoding_format"), "base64")) {
        int bytes = batch->dimensions * (int)sizeof *row;
        emit(out, "'");
        uint8_t *digits = writer_extend(out, (size_t)(bytes + 2) / 3 * 4);
        if (digits)
            EVP_EncodeBlock(digits, (const uint8_t *)row, bytes);
        emit(out, "'}");
    } else {
        emit(out, "[");
        write_numbers(exchange, batch, row);
        emit(out, "]}");
    }
}

static void close_with_usage(Exchange *exchange, Batch *batch) {
    emit(&exchange->out, "],'usage':{'prompt_tokens':%l,'total_tokens':%l}}", batch->tokens, batch->tokens);
}

void openai_embeddings(Exchange *exchange) {
    static const Shape shape = {"{'object':'list','model':%s,'data':[", write_openai_row, close_with_usage};
    static const Keys keys = {.passed = "dimensions truncate normalize prompt prompt_name",
                              .read = "model input encoding_format keep_alive",
                              .idle = "user"};
    const char *encoding = word_at(exchange, exchange->body, "encoding_format");
    if (*encoding && !among(encoding, "float base64"))
        reject(exchange, 400, "\"encoding_format\" must be \"float\" or \"base64\"");
    start(exchange, &shape, "input", &keys, "\"normalize\":true", NULL);
}

// Ollama

static void write_ollama_row(Exchange *exchange, Batch *batch, const float *row) {
    emit(&exchange->out, ",[");
    write_numbers(exchange, batch, row);
    emit(&exchange->out, "]");
}

static void close_with_durations(Exchange *exchange, Batch *batch) {
    emit(&exchange->out, "],'total_duration':%l,'load_duration':%l,'prompt_eval_count':%l}",
         (int64_t)(1e9 * (seconds_now() - batch->started)), (int64_t)(1e9 * (batch->loaded - batch->started)),
         batch->tokens);
}

void ollama_embed(Exchange *exchange) {
    static const Shape shape = {"{'model':%s,'embeddings':[", write_ollama_row, close_with_durations};
    static const Keys keys = {.passed = "dimensions truncate", .read = "model input keep_alive", .idle = "options"};
    start(exchange, &shape, "input", &keys, "\"normalize\":true", NULL);
}

void ollama_embeddings(Exchange *exchange) {
    static const Shape shape = {"{'model':%s,'embedding':[", write_numbers, close_with_durations};
    static const Keys keys = {.passed = "truncate", .read = "model prompt keep_alive", .idle = "options"};
    optional_at(exchange, exchange->body, "prompt", json_type_string);
    start(exchange, &shape, "prompt", &keys, "\"normalize\":false", NULL);
}

// Reranking, as Jina and Cohere shape it

static void keep_score(Exchange *exchange, Batch *batch, const float *row) {
    (void)exchange;
    batch->scores[batch->done] = (Score){*row, batch->done};
}

static int best_first(const void *first, const void *second) {
    const Score *a = first, *b = second;
    return a->score == b->score ? a->index - b->index : a->score > b->score ? -1 : 1;
}

static void write_ranking(Exchange *exchange, Batch *batch) {
    int64_t most = any_at(exchange->body, "top_n") ? integer_at(exchange->body, "top_n") : batch->count;
    qsort(batch->scores, batch->count, sizeof *batch->scores, best_first);
    for (int i = 0; i < batch->count && i < most; i++) {
        const inlay_input *document = &batch->inputs[batch->scores[i].index];
        emit(&exchange->out, ",{'index':%d,'relevance_score':%f", batch->scores[i].index,
             (double)batch->scores[i].score);
        if (flag_at(exchange, exchange->body, "return_documents", false))
            emit(&exchange->out, ",'document':{'text':%S}", document->text, (size_t)document->length);
        emit(&exchange->out, "}");
    }
    close_with_usage(exchange, batch);
}

void serve_rerank(Exchange *exchange) {
    static const Shape shape = {"{'object':'list','model':%s,'results':[", keep_score, write_ranking};
    static const Keys keys = {.passed = "truncate normalize prompt prompt_name",
                              .read = "model query documents top_n return_documents keep_alive",
                              .idle = "user"};
    json_object *most = optional_at(exchange, exchange->body, "top_n", json_type_int);
    if (most && json_object_get_int64(most) < 1)
        reject(exchange, 400, "\"top_n\" must be at least 1");
    required_at(exchange, exchange->body, "documents", json_type_array);
    start(exchange, &shape, "documents", &keys, "", required_at(exchange, exchange->body, "query", json_type_string));
}
