#include <stdlib.h>
#include <string.h>

#include "cli/console.h"
#include "cli/input.h"
#include "cli/model.h"
#include "cli/output.h"
#include "cli/values.h"
#include "private/saved_text.h"

enum { DEFAULT_CHUNK = 512 };

typedef struct {
    int32_t *tokens;
    int count, chunk, vocabulary;
    json_object *images; // Paths, or NULL.
} Job;

// Takes the brackets and spaces of a JSON array too. `tokens` has room for one for each character.
static int parse_tokens(const Arguments *arguments, const char *text, Job *job) {
    const char *at = text + byte_order_mark_length(text, strlen(text));
    for (at += strspn(at, " \t\r\n[");; at++) {
        char *end;
        long long token = strtoll(at, &end, 10);
        if (end == at)
            break;
        if (token < 0 || token > INT32_MAX)
            return refuse("token %.*s is outside the vocabulary", (int)(end - at), at);
        job->tokens[job->count++] = (int32_t)token;
        at = end + strspn(end, " \t\r\n]");
        if (*at == '\0')
            return 0;
        if (*at != ',')
            break;
    }
    return bad_usage(arguments->command, "--tokens needs ids with commas between them, not \"%.60s\"", text);
}

static bool add_images(inlay_session *session, const Job *job) {
    bool valid = true;
    for (size_t i = 0, length; valid && job->images && i < json_object_array_length(job->images); i++) {
        const char *path = json_object_get_string(json_object_array_get_idx(job->images, i));
        char *bytes = read_image(path, &length);
        valid = bytes && (inlay_session_add_image(session, bytes, length, job->tokens, job->count) == 0 ||
                          !refuse("%s: %s", path, inlay_last_error()));
        free(bytes);
    }
    return valid;
}

static bool write_rows(inlay_model *model, const Job *job, FILE *file) {
    inlay_span span = {.session = inlay_session_open(model),
                       .logits = needed(calloc(job->chunk, job->vocabulary * sizeof(float)))};
    bool computed = span.session != NULL, has_images = computed && add_images(span.session, job);
    for (int done = 0; has_images && computed && done < job->count && !ferror(file); done += span.count) {
        span.tokens = job->tokens + done;
        span.count = span.wanted = job->count - done < job->chunk ? job->count - done : job->chunk;
        computed = inlay_step(&span, 1) == 0 && inlay_session_commit(span.session, span.count) == 0;
        if (computed)
            fwrite(span.logits, job->vocabulary * sizeof(float), span.count, file);
    }
    if (!computed)
        refuse_as_library();
    inlay_session_close(span.session);
    free(span.logits);
    return computed && has_images;
}

static int write_logits(inlay_model *model, Job *job, const char *path) {
    json_object *facts = take_json(inlay_model_describe(model));
    if (!facts)
        return EXIT_REFUSED;
    int context = (int)number_at(facts, "context");
    job->vocabulary = (int)number_at(facts, "vocabulary");
    json_object_put(facts);
    if (job->count > context)
        return refuse("there are %d tokens, but the context holds %d", job->count, context);
    if (job->chunk > job->count)
        job->chunk = job->count;
    Output output;
    if (!output_open(&output, path))
        return EXIT_REFUSED;
    output_numpy_header(&output, job->count, job->vocabulary);
    return output_close(&output, write_rows(model, job, output.file)) ? 0 : EXIT_REFUSED;
}

static int logits(const Arguments *arguments) {
    const char *list = option_text(arguments, "tokens"), *path = option_text(arguments, "output");
    if (!list || !path)
        return bad_usage(arguments->command, "%s is missing", list ? "-o OUT.npy" : "--tokens");
    Job job = {.tokens = needed(calloc(strlen(list) + 1, sizeof(int32_t))),
               .chunk = option_count(arguments, "chunk", DEFAULT_CHUNK),
               .images = member(arguments->values, "image")};
    int status = parse_tokens(arguments, list, &job);
    if (status == 0) {
        inlay_model *model = open_model(arguments, FOR_COMPUTING);
        status = model ? write_logits(model, &job, path) : EXIT_REFUSED;
        inlay_model_close(model);
    }
    free(job.tokens);
    return status;
}

static const Option options[] = {
    {"tokens", OPTION_TEXT, "IDS", "the token ids, such as 1,2,3", 0},
    {"output", OPTION_TEXT, "FILE", "the NumPy file to write", 'o'},
    {"image", OPTION_TEXTS, "FILE", "an image for the next image tokens among the ids; may be repeated", 0},
    {"chunk", OPTION_COUNT, "N", "feed this many tokens at a time (default: 512)", 0},
    {0},
};

const Command logits_command = {
    .name = "logits",
    .usage = "MODEL --tokens 1,2,3 -o OUT.npy",
    .summary = "Write the logits of some tokens to a NumPy file",
    .details = "Writes float32 logits, a row for each token. It needs no tokenizer. The bytes are the same\n"
               "for any --chunk and --threads.",
    .least_words = 1,
    .most_words = 1,
    .options = {options, model_options},
    .distributes = true,
    .run = logits,
};
