// tokenizer MODEL: answers each line of JSON on standard input with one line.
//   {"text": T, "add_special": B, "plain": [[start, end], ...]}  → ids
//   {"first": T, "second": T, "limit": N}                        → [ids, types]
//   {"decode": ids}                                              → their bytes, in hexadecimal
//   {"file": PATH}                                               → [seconds, count, hash of the ids]
//   {"file": PATH, "threads": N}                                 → that from each thread, all running at once
//   {}                                                           → what is known of the vocabulary
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <xxhash.h>

#include "text/tokenizer/tokenizer.h"

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static size_t number_at(const json_object *array, size_t index) {
    return json_object_get_int64(json_object_array_get_idx(array, index));
}

static void print_numbers(Buffer *numbers) {
    printf("[");
    for (size_t i = 0; i < BUFFER_COUNT(numbers, int32_t); i++)
        printf(i ? ",%d" : "%d", BUFFER_ITEMS(numbers, int32_t)[i]);
    printf("]");
    buffer_free(numbers);
}

static void encode(const Tokenizer *tokenizer, const json_object *request, Error *error) {
    const json_object *ranges = json_member(request, "plain");
    Buffer plain = {0}, ids = {0};
    for (size_t i = 0; ranges && i < json_object_array_length(ranges); i++) {
        const json_object *range = json_object_array_get_idx(ranges, i);
        buffer_append(&plain, &(Range){number_at(range, 0), number_at(range, 1)}, sizeof(Range));
    }
    EncodeOptions options = {true, BUFFER_ITEMS(&plain, Range), BUFFER_COUNT(&plain, Range)};
    json_get_boolean(request, "add_special", &options.add_special, error);
    if (tokenizer_encode(tokenizer, json_text(json_member(request, "text")), options, &ids, error))
        print_numbers(&ids);
    buffer_free(&ids);
    buffer_free(&plain);
}

static void encode_input(const Tokenizer *tokenizer, const json_object *request, Error *error) {
    Text first = json_text(json_member(request, "first")), second = json_text(json_member(request, "second"));
    size_t limit = json_object_get_int64(json_member(request, "limit"));
    Buffer ids = {0}, types = {0};
    if (!tokenizer_encode_input(tokenizer, first, json_member(request, "second") ? &second : NULL, limit, &ids, &types,
                                error))
        return;
    printf("[");
    print_numbers(&ids);
    printf(",");
    print_numbers(&types);
    printf("]");
}

static void decode(const Tokenizer *tokenizer, const json_object *ids) {
    printf("\"");
    for (size_t i = 0; i < json_object_array_length(ids); i++) {
        Text bytes = tokenizer_bytes(tokenizer, (int32_t)number_at(ids, i), i == 0);
        for (size_t j = 0; j < bytes.length; j++)
            printf("%02x", (uint8_t)bytes.data[j]);
    }
    printf("\"");
}

typedef struct {
    const Tokenizer *tokenizer;
    Text text;
    pthread_t thread;
    double seconds;
    Buffer ids;
    Error error;
} Job;

static void *run_job(void *argument) {
    Job *job = argument;
    double start = now();
    tokenizer_encode(job->tokenizer, job->text, (EncodeOptions){.add_special = true}, &job->ids, &job->error);
    job->seconds = now() - start;
    return NULL;
}

static void encode_file(const Tokenizer *tokenizer, const json_object *request, Error *error) {
    Job jobs[16];
    Mapping file;
    int64_t count = 1;
    if (!json_get_integer(request, "threads", &count, error) ||
        !mapping_open(&file, json_text(json_member(request, "file")).data, error))
        return;
    for (int i = 0; i < count; i++) {
        jobs[i] = (Job){.tokenizer = tokenizer, .text = mapping_text(&file)};
        if (pthread_create(&jobs[i].thread, NULL, run_job, &jobs[i]) != 0)
            abort();
    }
    for (int i = 0; i < count; i++) {
        Job *job = &jobs[i];
        pthread_join(job->thread, NULL);
        if (failed(&job->error))
            *error = job->error;
        else
            printf("%c%f,%zu,%u", i ? ',' : '[', job->seconds, BUFFER_COUNT(&job->ids, int32_t),
                   XXH32(job->ids.data, job->ids.length, 0));
        buffer_free(&job->ids);
    }
    if (!failed(error))
        printf("]");
    mapping_close(&file);
}

static void print_ids_where(const Tokenizer *tokenizer, bool (*holds)(const Tokenizer *, int32_t)) {
    Buffer ids = {0};
    for (int32_t id = -1; id <= tokenizer_size(tokenizer); id++)
        if (holds(tokenizer, id))
            buffer_append(&ids, &id, sizeof id);
    print_numbers(&ids);
}

static void describe(const Tokenizer *tokenizer, double open_seconds) {
    printf("{\"open_seconds\":%f,\"size\":%d", open_seconds, tokenizer_size(tokenizer));
    for (TokenRole role = 0; role < TOKEN_ROLE_COUNT; role++)
        printf(",\"%s\":%d", token_role_name(role), tokenizer_special(tokenizer, role));
    printf(",\"control\":");
    print_ids_where(tokenizer, tokenizer_is_control);
    printf(",\"ends\":");
    print_ids_where(tokenizer, tokenizer_ends_generation);
    printf("}");
}

int main(int count, char **arguments) {
    Error error = {0};
    Source *source = count == 2 ? source_open(arguments[1], &error) : NULL;
    double start = now();
    Tokenizer *tokenizer = source ? tokenizer_open(source, &error) : NULL;
    double open_seconds = now() - start;
    source_close(source);

    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; tokenizer && !failed(&error) && (length = getline(&line, &capacity, stdin)) > 0;) {
        json_object *request = json_parse_object((Text){line, length}, &error);
        if (json_member(request, "text"))
            encode(tokenizer, request, &error);
        else if (json_member(request, "first"))
            encode_input(tokenizer, request, &error);
        else if (json_member(request, "decode"))
            decode(tokenizer, json_member(request, "decode"));
        else if (json_member(request, "file"))
            encode_file(tokenizer, request, &error);
        else if (request)
            describe(tokenizer, open_seconds);
        if (!failed(&error))
            printf("\n");
        json_object_put(request);
    }
    free(line);
    tokenizer_close(tokenizer);
    if (failed(&error))
        fprintf(stderr, "%s\n", error.message);
    return failed(&error);
}
