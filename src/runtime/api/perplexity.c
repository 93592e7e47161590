// How well a model predicts a text, and how far its predictions lie from a reference model's. Logits are held for a
// few tokens at a time, and then only one divergence for each.
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "runtime/api/job.h"
#include "runtime/input/keys.h"
#include "runtime/input/passages.h"

enum { DEFAULT_PASSAGE = 512, ROWS_AT_ONCE = 128 };

typedef struct {
    inlay_model *model;
    Sequence *sequence;
    float *logits;
    double surprise; // Summed, in nats.
} Reader;

typedef struct {
    double surprises[2], divergence;
    bool agrees;
} Score;

typedef struct {
    inlay_job job;
    Reader readers[2]; // The model, and perhaps the reference.
    int reader_count, vocabulary_size;
    Passages passages;
    const int32_t *passage;
    int length, position; // In the passage, whose last token is only predicted.
    Score *scores;
    int64_t count, agreements;
    double squared_surprise, divergence, squared_divergence;
    Buffer divergences; // float
} Evaluation;

static int likeliest(const float *logits, int count) {
    int best = 0;
    for (int i = 1; i < count; i++)
        best = logits[i] > logits[best] ? i : best;
    return best;
}

static Score score_row(const Evaluation *evaluation, int row) {
    int size = evaluation->vocabulary_size, next = evaluation->passage[evaluation->position + row + 1], tops[2] = {0};
    const float *own = evaluation->readers[0].logits + (size_t)row * size;
    double normalisers[2] = {0};
    Score score = {0};
    for (int r = 0; r < evaluation->reader_count; r++) {
        const float *logits = evaluation->readers[r].logits + (size_t)row * size;
        float most = logits[tops[r] = likeliest(logits, size)];
        double total = 0, gap = 0;
        for (int i = 0; i < size; i++) {
            double weight = expf(logits[i] - most);
            total += weight;
            gap += weight * (logits[i] - own[i]);
        }
        normalisers[r] = most + log(total);
        score.surprises[r] = normalisers[r] - logits[next];
        score.divergence = fmax(gap / total - normalisers[r] + normalisers[0], 0);
    }
    score.agrees = tops[0] == tops[1];
    return score;
}

static void score_rows(const void *job, int first, int end, int worker) {
    (void)worker;
    const Evaluation *evaluation = job;
    for (int row = first; row < end; row++)
        evaluation->scores[row] = score_row(evaluation, row);
}

static bool tally(Evaluation *evaluation, Score score) {
    evaluation->count++;
    evaluation->agreements += score.agrees;
    for (int r = 0; r < evaluation->reader_count; r++)
        evaluation->readers[r].surprise += score.surprises[r];
    evaluation->squared_surprise += score.surprises[0] * score.surprises[0];
    evaluation->divergence += score.divergence;
    evaluation->squared_divergence += score.divergence * score.divergence;
    return evaluation->reader_count == 1 ||
           buffer_append(&evaluation->divergences, &(float){(float)score.divergence}, sizeof(float));
}

static bool read_on(Evaluation *evaluation, Reader *reader, int count, Error *error) {
    if (evaluation->position == 0) {
        sequence_close(reader->sequence);
        reader->sequence =
            model_load(reader->model, PART_ENGINE, error) ? sequence_open(reader->model->engine, error) : NULL;
    }
    Feed feed = {reader->sequence, evaluation->passage + evaluation->position, count, count, reader->logits,
                 .commits = true};
    return reader->sequence && engine_step(reader->model->engine, &feed, 1, &evaluation->job.cancel, error);
}

static bool step(inlay_job *job, Error *error) {
    Evaluation *evaluation = (Evaluation *)job;
    if (evaluation->position + 1 >= evaluation->length) {
        evaluation->length = passages_next(&evaluation->passages, &evaluation->passage);
        evaluation->position = 0;
    }
    if (evaluation->length < 2)
        return job->is_done = true;
    int count = (int)smaller(ROWS_AT_ONCE, evaluation->length - 1 - evaluation->position);
    for (int r = 0; r < evaluation->reader_count; r++)
        if (!read_on(evaluation, &evaluation->readers[r], count, error))
            return false;
    engine_share_out(job->model->engine, score_rows, evaluation, count);
    for (int row = 0; row < count; row++)
        if (!tally(evaluation, evaluation->scores[row]))
            return fail_memory(error);
    evaluation->position += count;
    return true;
}

// JSON has no infinity, which a perplexity may reach.
static bool put_real(json_object *object, const char *key, double value) {
    return json_put(object, key, json_object_new_double(fmin(value, 1e300)));
}

// Of a mean, as if the tokens were independent.
static double standard_error(double sum, double squares, double count) {
    return sqrt(fmax(squares - sum * sum / count, 0) / count / fmax(count - 1, 1));
}

static int compare_floats(const void *left, const void *right) {
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

static bool describe_tail(Evaluation *evaluation, json_object *out) {
    static const struct {
        const char *key;
        double share;
    } quantiles[] = {{"median", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"max", 1}};
    float *sorted = BUFFER_ITEMS(&evaluation->divergences, float);
    qsort(sorted, evaluation->count, sizeof *sorted, compare_floats);
    for (size_t i = 0; i < COUNT_OF(quantiles); i++)
        if (!put_real(out, quantiles[i].key, sorted[(size_t)ceil(quantiles[i].share * (double)evaluation->count) - 1]))
            return false;
    return true;
}

static bool describe_comparison(Evaluation *evaluation, json_object *summary) {
    double count = (double)evaluation->count;
    if (!put_real(summary, "reference_perplexity", exp(evaluation->readers[1].surprise / count)) ||
        !put_real(summary, "top_token_agreement", (double)evaluation->agreements / count))
        return false;
    json_object *divergence = json_object_new_object();
    return json_put(summary, "kl_divergence", divergence) &&
           put_real(divergence, "mean", evaluation->divergence / count) &&
           put_real(divergence, "error",
                    standard_error(evaluation->divergence, evaluation->squared_divergence, count)) &&
           (!evaluation->job.is_done || describe_tail(evaluation, divergence));
}

static bool describe(inlay_job *job, json_object *summary) {
    Evaluation *evaluation = (Evaluation *)job;
    int64_t unread = larger(evaluation->length - 1 - evaluation->position, 0);
    if (!json_put(summary, "stage", json_object_new_string("reading")) ||
        !json_put(summary, "done", json_object_new_int64((int64_t)evaluation->passages.next - unread)) ||
        !json_put(summary, "total", json_object_new_int64((int64_t)passages_total(&evaluation->passages))) ||
        !json_put(summary, "passage", json_object_new_int(evaluation->passages.length)) ||
        !json_put(summary, "scored_tokens", json_object_new_int64(evaluation->count)))
        return false;
    if (!evaluation->count)
        return true;
    double count = (double)evaluation->count, surprise = evaluation->readers[0].surprise, value = exp(surprise / count);
    return put_real(summary, "perplexity", value) &&
           put_real(summary, "perplexity_error",
                    value * standard_error(surprise, evaluation->squared_surprise, count)) &&
           (evaluation->reader_count == 1 || describe_comparison(evaluation, summary));
}

static void release(inlay_job *job) {
    Evaluation *evaluation = (Evaluation *)job;
    for (Reader *reader = evaluation->readers; reader < evaluation->readers + evaluation->reader_count; reader++) {
        sequence_close(reader->sequence);
        free(reader->logits);
        inlay_model_close(reader->model);
    }
    passages_close(&evaluation->passages);
    buffer_free(&evaluation->divergences);
    free(evaluation->scores);
}

static bool add_reader(Evaluation *evaluation, inlay_model *model, Error *error) {
    Reader *reader = &evaluation->readers[evaluation->reader_count++];
    reader->model = model;
    model->references++;
    if (!model_check_task(model, TASK_GENERATE, error) || !model_load(model, PART_TOKENIZER, error))
        return false;
    evaluation->vocabulary_size = model->recorded.vocabulary_size;
    reader->logits = calloc(ROWS_AT_ONCE, evaluation->vocabulary_size * sizeof(float));
    return reader->logits || fail_memory(error);
}

static bool add_reference(Evaluation *evaluation, inlay_model *reference, Error *error) {
    const inlay_model *model = evaluation->job.model;
    if (!add_reader(evaluation, reference, error))
        return false;
    if (evaluation->vocabulary_size != model->recorded.vocabulary_size)
        return fail(error, "its vocabulary has %d tokens, but the model's has %d", evaluation->vocabulary_size,
                    model->recorded.vocabulary_size);
    return check_same_tokens(model, reference, error);
}

static bool open_text(Evaluation *evaluation, Text text, const json_object *options, Error *error) {
    int context = INT32_MAX, most = 0;
    for (int r = 0; r < evaluation->reader_count; r++)
        context = (int)smaller(context, evaluation->readers[r].model->recorded.context);
    int length = (int)smaller(DEFAULT_PASSAGE, context);
    if (!json_get_count(options, "passage", &length, error) || !json_get_count(options, "max_tokens", &most, error))
        return false;
    if (length > context)
        return fail(error, "a passage of %d tokens does not fit in the context of %d", length, context);
    if (!passages_open(&evaluation->passages, evaluation->job.model->tokenizer, text, length, most, error))
        return false;
    // The engine checks only the tokens that it reads, and a passage's last is not one.
    for (size_t i = 0; i < passages_total(&evaluation->passages); i++)
        if (BUFFER_ITEMS(&evaluation->passages.ids, int32_t)[i] >= evaluation->vocabulary_size)
            return fail(error, "the text has a token that the model has no logit for");
    return (evaluation->scores = calloc(ROWS_AT_ONCE, sizeof(Score))) || fail_memory(error);
}

inlay_job *inlay_perplexity_open(inlay_model *model, inlay_model *reference, const char *text, uint64_t length,
                                 const char *options) {
    static const char *const keys[] = {"passage", "max_tokens", NULL};
    Error error = {0};
    Evaluation *evaluation =
        job_open(sizeof *evaluation, (inlay_job){step, describe, .release = release}, model, &error);
    json_object *object = evaluation && check_given(text, "text", &error) ? parse_options(options, keys, &error) : NULL;
    if (object && add_reader(evaluation, model, &error) &&
        (!reference || add_reference(evaluation, reference, &error) || fail_in(&error, "the reference model")))
        open_text(evaluation, (Text){text, length}, object, &error);
    json_object_put(object);
    return job_hand_over((inlay_job *)evaluation, &error);
}
