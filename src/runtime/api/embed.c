// Embedding and reranking. Every text is tokenised and checked first, and then a step's worth runs at a time.
#include <math.h>
#include <stdlib.h>

#include "graph/step.h"
#include "runtime/api/handles.h"
#include "runtime/input/embedder_input.h"
#include "runtime/input/keys.h"

enum { MAX_TEXT_BYTES = 1 << 26 };

// A decoder's text takes a whole page of the cache, however short it is.
enum { MAX_CAUSAL_TEXTS = 32 };

struct inlay_batch {
    inlay_model *model;
    Buffer tokens, types; // int32_t, of all the texts
    Buffer lengths;       // int, of each
    size_t done_texts, done_tokens;
    int dimensions, truncated_count;
    int cut_length; // 0 where a text that does not fit is refused.
    bool normalises;
    atomic_bool cancelled;
    Error error;
    float *rows;
    Feed feeds[MAX_STEP_TOKENS];
};

static bool read_options(inlay_batch *batch, json_object *options, Error *error) {
    const Model *model = &batch->model->recorded;
    bool truncates = false;
    batch->dimensions = model->output_width;
    batch->normalises = model->embedder.normalises;
    if (!json_get_boolean(options, "truncate", &truncates, error) ||
        !json_get_boolean(options, "normalize", &batch->normalises, error) ||
        !json_get_count(options, "dimensions", &batch->dimensions, error))
        return false;
    // A context that was asked for overrides the length that the model was trained to cut at.
    int trained = json_member(batch->model->options, "context") ? 0 : model->embedder.truncation;
    batch->cut_length = !truncates ? 0 : trained ? (int)smaller(trained, model->context) : model->context;
    return batch->dimensions <= model->output_width ||
           fail(error, "%d dimensions were asked for, but the model has %d", batch->dimensions, model->output_width);
}

static bool append_tokens(inlay_batch *batch, const inlay_input *input, int limit, Error *error) {
    size_t count = limit ? (size_t)smaller((int64_t)input->length, limit) : input->length;
    size_t bytes = count * sizeof(int32_t);
    void *zeros = buffer_extend(&batch->types, bytes);
    if (!zeros || !buffer_append(&batch->tokens, input->tokens, bytes))
        return fail_memory(error);
    memset(zeros, 0, bytes);
    return true;
}

static bool append_input(inlay_batch *batch, const InputFormat *format, const inlay_input *input, int limit,
                         Error *error) {
    if (input->text)
        return input_encode(format, (Text){input->text, input->length}, limit, &batch->tokens, &batch->types, error);
    if (format->embedder->task == TASK_RERANK || !input->tokens)
        return fail(error, "its text is NULL");
    return append_tokens(batch, input, limit, error);
}

static bool add_input(inlay_batch *batch, const InputFormat *format, const inlay_input *input, Error *error) {
    const size_t before = batch->tokens.length;
    if (input->length > MAX_TEXT_BYTES)
        return fail(error, "it is longer than %d MiB", MAX_TEXT_BYTES >> 20);
    if (!append_input(batch, format, input, 0, error))
        return false;
    if (batch->cut_length && batch->tokens.length - before > batch->cut_length * sizeof(int32_t)) {
        buffer_truncate(&batch->tokens, before);
        buffer_truncate(&batch->types, before);
        batch->truncated_count++;
        if (!append_input(batch, format, input, batch->cut_length, error))
            return false;
    }
    int length = (int)((batch->tokens.length - before) / sizeof(int32_t)), context = batch->model->recorded.context;
    if (length == 0)
        return fail(error, "it is empty, and this model gives an empty text no tokens");
    if (length > context)
        return fail(error, "it has %d tokens%s, but the context holds %d: shorten it, or ask for truncation", length,
                    format->query.length ? " with the query" : "", context);
    return buffer_append(&batch->lengths, &length, sizeof length) || fail_memory(error);
}

static bool fill(inlay_batch *batch, Text query, const inlay_input *inputs, int count, json_object *options,
                 Error *error) {
    inlay_model *model = batch->model;
    const Embedder *embedder = &model->recorded.embedder;
    if (!read_options(batch, options, error) ||
        !model_load(model, embedder->uses_chat ? PART_TEMPLATE : PART_TOKENIZER, error))
        return false;
    InputFormat format = {embedder, model->tokenizer, embedder->uses_chat ? model->chat : NULL, .query = query};
    if (!input_choose_prompt(&format, options, error))
        return false;
    for (int i = 0; i < count; i++)
        if (!add_input(batch, &format, &inputs[i], error))
            return fail_in(error, "text %d", i + 1);
    batch->rows = calloc((size_t)smaller(count, MAX_STEP_TOKENS) + 1, model->recorded.output_width * sizeof(float));
    return (batch->rows || fail_memory(error)) && model_load(model, PART_ENGINE, error);
}

static inlay_batch *open_batch(inlay_model *model, ModelTask task, Text query, const inlay_input *inputs, int count,
                               const char *options_text) {
    static const char *const keys[] = {"dimensions", "truncate", "normalize", "prompt", "prompt_name", NULL};
    Error error = {0};
    if (count < 0)
        error_set(&error, "the count of texts is negative");
    if (failed(&error) || (count && !check_given(inputs, "list of texts", &error)) ||
        !model_check_task(model, task, &error))
        return report_null(&error);
    inlay_batch *batch = calloc(1, sizeof *batch);
    if (!batch) {
        fail_memory(&error);
        return report_null(&error);
    }
    batch->model = model;
    model->references++;
    json_object *options = parse_options(options_text, keys + (task == TASK_RERANK), &error);
    bool filled = options && fill(batch, query, inputs, count, options, &error);
    json_object_put(options);
    if (filled)
        return batch;
    inlay_batch_close(batch);
    return report_null(&error);
}

inlay_batch *inlay_embed_open(inlay_model *model, const inlay_input *texts, int32_t count, const char *options) {
    return open_batch(model, TASK_EMBED, text_of(""), texts, count, options);
}

inlay_batch *inlay_rerank_open(inlay_model *model, const inlay_input *query, const inlay_input *documents,
                               int32_t count, const char *options) {
    Error error = {0};
    if (query && query->text && query->length <= MAX_TEXT_BYTES)
        return open_batch(model, TASK_RERANK, (Text){query->text, query->length}, documents, count, options);
    error_set(&error, "the query must be a text of at most %d MiB", MAX_TEXT_BYTES >> 20);
    return report_null(&error);
}

void inlay_batch_close(inlay_batch *batch) {
    if (!batch)
        return;
    inlay_model_close(batch->model);
    buffer_free(&batch->tokens);
    buffer_free(&batch->types);
    buffer_free(&batch->lengths);
    free(batch->rows);
    free(batch);
}

// The next texts that fit in one step, or one that is longer.
static int gather_feeds(inlay_batch *batch) {
    int count = 0, left = (int)(BUFFER_COUNT(&batch->lengths, int) - batch->done_texts);
    int most = batch->model->recorded.embedder.is_causal ? (int)smaller(left, MAX_CAUSAL_TEXTS) : left;
    for (size_t first = batch->done_tokens; count < most; count++) {
        int length = BUFFER_ITEMS(&batch->lengths, int)[batch->done_texts + count];
        if (count > 0 && first + length - batch->done_tokens > MAX_STEP_TOKENS)
            break;
        batch->feeds[count] = (Feed){.tokens = BUFFER_ITEMS(&batch->tokens, int32_t) + first,
                                     .types = BUFFER_ITEMS(&batch->types, int32_t) + first,
                                     .count = length,
                                     .wanted = 1,
                                     .commits = true,
                                     .logits = batch->rows + (size_t)count * batch->model->recorded.output_width};
        first += length;
    }
    return count;
}

static bool run_feeds(inlay_batch *batch, int count) {
    Engine *engine = batch->model->engine;
    for (int i = 0; batch->model->recorded.embedder.is_causal && i < count; i++)
        batch->feeds[i].sequence = sequence_open(engine, &batch->error);
    bool done = !failed(&batch->error) && engine_step(engine, batch->feeds, count, &batch->cancelled, &batch->error);
    for (int i = 0; i < count; i++)
        sequence_close(batch->feeds[i].sequence);
    return done;
}

static void normalise(ModelTask task, float *row, int dimensions) {
    if (task == TASK_RERANK) {
        *row = (float)(1 / (1 + exp(-(double)*row)));
        return;
    }
    double squares = 0;
    for (int i = 0; i < dimensions; i++)
        squares += (double)row[i] * row[i];
    double factor = squares > 0 ? 1 / sqrt(squares) : 0;
    for (int i = 0; i < dimensions; i++)
        row[i] = (float)(row[i] * factor);
}

int32_t inlay_batch_next(inlay_batch *batch, const float **rows) {
    Error error = {0};
    if (!check_given(batch, "batch", &error) || !check_given((const void *)rows, "place for the rows", &error))
        return report_status(&error);
    int count = gather_feeds(batch);
    if (failed(&batch->error) || (count > 0 && !run_feeds(batch, count)))
        return report_status(&batch->error);
    for (int i = 0; i < count; i++) {
        float *row = batch->rows + (size_t)i * batch->dimensions;
        memmove(row, batch->feeds[i].logits, batch->dimensions * sizeof *row);
        if (batch->normalises)
            normalise(batch->model->recorded.embedder.task, row, batch->dimensions);
        batch->done_tokens += batch->feeds[i].count;
    }
    batch->done_texts += count;
    *rows = batch->rows;
    return count;
}

void inlay_batch_cancel(inlay_batch *batch) {
    if (batch)
        batch->cancelled = true;
}

char *inlay_batch_summary(inlay_batch *batch) {
    Error error = {0};
    Buffer out = {0};
    if (check_given(batch, "batch", &error))
        buffer_print(&out,
                     "{\"dimensions\":%d,\"texts\":%zu,\"tokens\":%zu,\"truncated_texts\":%d,\"done_texts\":%zu,"
                     "\"done_tokens\":%zu}",
                     batch->dimensions, BUFFER_COUNT(&batch->lengths, int), BUFFER_COUNT(&batch->tokens, int32_t),
                     batch->truncated_count, batch->done_texts, batch->done_tokens);
    return hand_over(&out, NULL, &error);
}
