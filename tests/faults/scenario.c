// scenario STEP...: calls the public interface, and prints what it gives. `steps` lists the steps and their arguments.
// Calls fail only after the step "begin".
#include "faults/scenario.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/sizes.h"
#include "faults/faults.h"

enum { MOST_FAILURES = 8, MOST_CHOICES = 4, MOST_VOCABULARY = 1024, MOST_DIMENSIONS = 16, TEXT_BYTES = 1 << 13 };

static inlay_model *model;
static inlay_session *session;

void note_failure(void) {
    static int count;
    faults_relent();
    fprintf(stderr, "%s\n", inlay_last_error());
    if (++count == MOST_FAILURES)
        exit(3);
}

void print_digest(const void *bytes, size_t size) {
    printf("%016llx\n", (unsigned long long)XXH3_64bits(bytes, size));
}

#define PRINT(call)              \
    do {                         \
        char *printed;           \
        UNTIL(printed = (call)); \
        puts(printed);           \
        inlay_free(printed);     \
    } while (0)

static inlay_input input_of(const char *text) {
    return (inlay_input){.text = text, .length = strlen(text)};
}

static void close_model(void) {
    inlay_session_close(session);
    inlay_model_close(model);
    session = NULL;
}

static void begin(char **words) {
    (void)words;
    faults_begin();
}

static void open_model(char **words) {
    close_model();
    UNTIL(model = inlay_model_open(words[0], words[1]));
}

static void cut_file(char **words) {
    if (truncate(words[0], 1) != 0)
        abort();
}

static void describe(char **words) {
    (void)words;
    PRINT(inlay_model_describe(model));
}

static void show_capabilities(char **words) {
    (void)words;
    PRINT(inlay_model_capabilities(model));
}

static void show_graph(char **words) {
    (void)words;
    PRINT(inlay_model_graph(model, NULL, 0));
    PRINT(inlay_model_graph(model, "none", 1));
}

static void tokenize(char **words) {
    int32_t *tokens, count;
    UNTIL(tokens = inlay_tokenize(model, words[0], strlen(words[0]), "{\"add_special_tokens\": true}", &count));
    print_digest(tokens, count * sizeof *tokens);
    PRINT(inlay_detokenize(model, tokens, count, NULL));
    inlay_free(tokens);
}

static void render(char **words) {
    int32_t count;
    UNTIL(inlay_request_check(words[0]) == 0);
    PRINT(inlay_render(model, words[0], NULL));
    UNTIL((count = inlay_request_count(model, words[0])) >= 0);
    printf("%d\n", count);
}

// Steps

// Brings a session to `length` tokens, from wherever a rewind or a failure has left it, and prints the last logits.
static void advance(inlay_session *own, int length, bool commits) {
    static float logits[MOST_VOCABULARY];
    int32_t tokens[128];
    for (size_t i = 0; i < COUNT_OF(tokens); i++)
        tokens[i] = (int32_t)(i * 7 % 50);
    for (;; note_failure()) {
        int done = inlay_session_length(own);
        inlay_span span = {own, tokens + done, logits, length - done, 1};
        if ((commits ? inlay_step_and_commit : inlay_step)(&span, 1) == 0)
            break;
    }
    print_digest(logits, sizeof logits);
}

static void open_session(void) {
    if (!session)
        UNTIL(session = inlay_session_open(model));
}

static void step(char **words) {
    (void)words;
    inlay_session *fork;
    open_session();
    advance(session, 9, true);
    UNTIL(fork = inlay_session_fork(session));
    advance(fork, 14, false);
    while (inlay_session_commit(fork, 11 - inlay_session_length(fork)) != 0) {
        note_failure();
        UNTIL(inlay_step(&(inlay_span){fork, (int32_t[]){9 * 7 % 50, 10 * 7 % 50}, NULL, 2, 0}, 1) == 0);
    }
    advance(fork, 66, true);
    UNTIL(inlay_session_rewind(fork, 10) >= 0);
    advance(fork, 12, true);
    advance(session, 10, true);
    inlay_session_close(fork);
}

// Replies

// Where events are cut, and how choices interleave, may depend on time.
static bool print_reply(inlay_reply *reply) {
    static char texts[MOST_CHOICES][INLAY_EVENT_END][TEXT_BYTES];
    size_t lengths[MOST_CHOICES][INLAY_EVENT_END] = {0};
    inlay_event event;
    int32_t status;
    while ((status = inlay_reply_read(reply, &event, -1)) > 0 && event.kind != INLAY_EVENT_END) {
        size_t *length = &lengths[event.choice][event.kind];
        if (*length + event.length > TEXT_BYTES)
            abort();
        memcpy(texts[event.choice][event.kind] + *length, event.text, event.length);
        *length += event.length;
    }
    for (int choice = 0; status > 0 && choice < MOST_CHOICES; choice++)
        for (int kind = 0; kind < INLAY_EVENT_END; kind++)
            if (lengths[choice][kind])
                printf("%d %d %.*s\n", choice, kind, (int)lengths[choice][kind], texts[choice][kind]);
    if (status > 0)
        printf("%.*s\n", (int)strcspn(event.text, ","), event.text);
    inlay_reply_close(reply);
    return status > 0;
}

static void reply(char **words) {
    inlay_reply *own;
    open_session();
    UNTIL((own = inlay_reply_open(session, words[0])) && print_reply(own));
}

static inlay_reply *submit(inlay_scheduler *scheduler, const char *request) {
    inlay_reply *own;
    for (inlay_refusal refusal; !(own = inlay_scheduler_submit(scheduler, request, &refusal)); note_failure())
        if (refusal.kind != INLAY_OUT_OF_MEMORY && strstr(inlay_last_error(), "memory"))
            fprintf(stderr, "a refusal of the wrong kind\n");
    return own;
}

// Two requests together, and then one that finds the cache in use.
static void schedule(char **words) {
    inlay_scheduler *scheduler;
    UNTIL(scheduler = inlay_scheduler_open(model, words[0]));
    inlay_reply *replies[3] = {submit(scheduler, words[1]), submit(scheduler, words[2])};
    for (int i = 0; i < 3; i++)
        for (; !print_reply(replies[i] ? replies[i] : submit(scheduler, words[1 + i])); note_failure())
            replies[i] = NULL;
    char *metrics;
    UNTIL(metrics = inlay_scheduler_metrics(scheduler));
    inlay_free(metrics);
    inlay_scheduler_close(scheduler);
}

// Batches and jobs

static bool print_batch(inlay_batch *batch, int dimensions) {
    float all[2 * MOST_DIMENSIONS] = {0};
    const float *rows;
    int32_t count;
    for (int done = 0; (count = inlay_batch_next(batch, &rows)) > 0; done += count)
        memcpy(all + done * dimensions, rows, sizeof(float) * count * dimensions);
    if (count == 0) {
        print_digest(all, sizeof all);
        PRINT(inlay_batch_summary(batch));
    }
    inlay_batch_close(batch);
    return count == 0;
}

static void embed(char **words) {
    inlay_input texts[] = {input_of(words[0]), input_of(words[1])};
    inlay_batch *batch;
    UNTIL((batch = inlay_embed_open(model, texts, 2, "{\"truncate\": true, \"dimensions\": 16}")) &&
          print_batch(batch, MOST_DIMENSIONS));
}

static void rerank(char **words) {
    inlay_input texts[] = {input_of(words[0]), input_of(words[1])};
    inlay_batch *batch;
    UNTIL((batch = inlay_rerank_open(model, texts, texts, 2, "{\"truncate\": true}")) && print_batch(batch, 1));
}

static bool print_job(inlay_job *job) {
    int32_t status;
    while ((status = inlay_job_next(job)) > 0)
        ;
    if (status == 0)
        PRINT(inlay_job_summary(job));
    inlay_job_close(job);
    return status == 0;
}

static void convert(char **words) {
    inlay_job *job;
    UNTIL((job = inlay_convert_open(model, words[0], words[1])) && print_job(job));
}

static void perplexity(char **words) {
    inlay_job *job;
    UNTIL((job = inlay_perplexity_open(model, model, words[0], strlen(words[0]), "{\"passage\": 16}")) &&
          print_job(job));
}

static void tensors(char **words) {
    run_tensors(words[0]);
}

static const struct {
    const char *name;
    void (*run)(char **words);
    int word_count;
} steps[] = {
    {"begin", begin, 0},
    {"open", open_model, 2}, // PATH OPTIONS
    {"cut", cut_file, 1},    // PATH
    {"describe", describe, 0},
    {"capabilities", show_capabilities, 0},
    {"graph", show_graph, 0},
    {"tokenize", tokenize, 1}, // TEXT
    {"render", render, 1},     // REQUEST
    {"step", step, 0},
    {"reply", reply, 1},           // REQUEST
    {"schedule", schedule, 4},     // OPTIONS REQUEST REQUEST REQUEST
    {"embed", embed, 2},           // TEXT TEXT
    {"rerank", rerank, 2},         // TEXT TEXT
    {"convert", convert, 2},       // PATH OPTIONS
    {"perplexity", perplexity, 1}, // TEXT
    {"tensors", tensors, 1},       // KIND
};

int main(int argc, char **argv) {
    static char output[1 << 16];
    setvbuf(stdout, output, _IOFBF, sizeof output);
    for (int at = 1; at < argc;) {
        size_t i = 0;
        while (i < COUNT_OF(steps) && strcmp(steps[i].name, argv[at]) != 0)
            i++;
        if (i == COUNT_OF(steps) || at + steps[i].word_count >= argc)
            return 2;
        steps[i].run(argv + at + 1);
        at += 1 + steps[i].word_count;
    }
    close_model();
    return 0;
}
