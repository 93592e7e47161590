// Does scaling_speed.py's jobs through the C library: `worker KIND MODEL` reads the name of a file of items, each ended
// by a NUL, from each line of its input, and answers with a line once the job is done.
#include <fcntl.h>
#include <inlay/tensor.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_ITEMS = 1 << 20, REQUESTS_AT_ONCE = 256, LOGITS_AT_ONCE = 512, VOCABULARY = 4096 };

static const char ONE_THREAD[] = "{\"threads\":1}";

static inlay_model *model;
static char *items[MOST_ITEMS + 1];
static int count;

static void check(int succeeded) {
    if (!succeeded) {
        fprintf(stderr, "%s\n", inlay_last_error());
        exit(1);
    }
}

static void *checked(void *result) {
    check(result != NULL);
    return result;
}

static void open_model(void) {
    inlay_model_close(checked(inlay_model_open(items[0], "{\"threads\":1,\"preload\":true}")));
}

static void inspect(void) {
    inlay_model *opened = checked(inlay_model_open(items[0], NULL));
    inlay_free(checked(inlay_model_describe(opened)));
    inlay_model_close(opened);
}

static void tokenize(void) {
    inlay_free(checked(inlay_tokenize(model, items[0], strlen(items[0]), NULL, &(int32_t){0})));
}

static int32_t *counting_tokens(int length) {
    int32_t *tokens = checked(calloc(length, sizeof *tokens));
    for (int i = 0; i < length; i++)
        tokens[i] = i % VOCABULARY;
    return tokens;
}

static int size_given(void) {
    return (int)strtol(items[0], NULL, 10);
}

static void detokenize(void) {
    int32_t *tokens = counting_tokens(size_given());
    inlay_free(checked(inlay_detokenize(model, tokens, size_given(), NULL)));
    free(tokens);
}

static void logits(void) {
    int length = size_given();
    int32_t *tokens = counting_tokens(length);
    float *rows = checked(calloc(LOGITS_AT_ONCE, VOCABULARY * sizeof *rows));
    inlay_session *session = checked(inlay_session_open(model));
    for (int start = 0; start < length; start += LOGITS_AT_ONCE) {
        int part = length - start < LOGITS_AT_ONCE ? length - start : LOGITS_AT_ONCE;
        check(inlay_step_and_commit(&(inlay_span){session, tokens + start, rows, part, part}, 1) == 0);
    }
    inlay_session_close(session);
    free(rows);
    free(tokens);
}

static void render(void) {
    inlay_free(checked(inlay_render(model, items[0], NULL)));
}

static void read_to_end(inlay_reply *reply) {
    for (inlay_event event = {0}; event.kind != INLAY_EVENT_END;)
        check(inlay_reply_read(reply, &event, -1) == 1);
    inlay_reply_close(reply);
}

static void answer(int at_once) {
    static inlay_scheduler *scheduler;
    static inlay_reply *replies[MOST_ITEMS];
    if (!scheduler)
        scheduler = checked(inlay_scheduler_open(model, NULL));
    for (int sent = 0, read = 0; read < count; read++) {
        for (; sent < count && sent < read + at_once; sent++)
            replies[sent] = checked(inlay_scheduler_submit(scheduler, items[sent], NULL));
        read_to_end(replies[read]);
    }
}

static void answer_in_turn(void) {
    answer(1);
}

static void answer_together(void) {
    answer(REQUESTS_AT_ONCE);
}

static void compute_batch(int reranks) {
    inlay_input *texts = checked(calloc(count, sizeof *texts));
    for (int i = 0; i < count; i++)
        texts[i] = (inlay_input){items[i], .length = strlen(items[i])};
    inlay_batch *batch = checked(reranks ? inlay_rerank_open(model, texts, texts, count, NULL)
                                         : inlay_embed_open(model, texts, count, NULL));
    const float *rows;
    for (int done = 1; done;)
        check((done = inlay_batch_next(batch, &rows)) >= 0);
    inlay_batch_close(batch);
    free(texts);
}

static void embed(void) {
    compute_batch(0);
}

static void rerank(void) {
    compute_batch(1);
}

static void finish(inlay_job *job) {
    for (int more = 1; more;)
        check((more = inlay_job_next(job)) >= 0);
    inlay_job_close(job);
}

static void convert(void) {
    inlay_model *opened = checked(inlay_model_open(items[0], ONE_THREAD));
    finish(checked(inlay_convert_open(opened, "out.gguf", "{\"type\":\"Q8_0\",\"force\":true}")));
    inlay_model_close(opened);
}

static void perplexity(void) {
    finish(checked(inlay_perplexity_open(model, NULL, items[0], strlen(items[0]), NULL)));
}

// Residual layers that share their weights.
static void compile_graph(void) {
    inlay_descriptor square;
    check(inlay_describe(&square, INLAY_F32, 2, (int64_t[]){16, 16}, NULL) == 0);
    inlay_graph *graph = inlay_graph_open();
    inlay_value x = inlay_graph_input(graph, &square), weights = inlay_graph_input(graph, &square);
    for (int i = 0; i < size_given(); i++)
        x = inlay_add(graph, x, inlay_softmax(graph, inlay_matmul(graph, x, weights, NULL), 1));
    inlay_graph_output(graph, x, NULL);
    inlay_program_close(checked(inlay_compile(graph, &(inlay_compile_options){.threads = 1})));
    inlay_graph_close(graph);
}

// Prints a command's seconds and peak bytes. A child's peak starts from its parent's, so a small program must start it.
static void run_command(void) {
    pid_t child = fork();
    if (child == 0) {
        dup2(open("input", O_RDONLY), STDIN_FILENO);
        dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
        execv(items[0], items);
        _exit(1);
    }
    struct rusage used;
    int status;
    check(wait4(child, &status, 0, &used) == child && status == 0);
    printf("%ld.%06ld %ld.%06ld %ld", used.ru_utime.tv_sec, used.ru_utime.tv_usec, used.ru_stime.tv_sec,
           used.ru_stime.tv_usec, used.ru_maxrss * 1024);
}

static const struct {
    const char *kind;
    void (*work)(void);
} jobs[] = {
    {"open", open_model},     {"inspect", inspect},     {"tokenize", tokenize},    {"detokenize", detokenize},
    {"logits", logits},       {"render", render},       {"reply", answer_in_turn}, {"batch", answer_together},
    {"embed", embed},         {"rerank", rerank},       {"convert", convert},      {"perplexity", perplexity},
    {"graph", compile_graph}, {"command", run_command},
};

static void read_items(const char *path) {
    FILE *file = checked(fopen(path, "r"));
    for (count = 0; count < MOST_ITEMS && getdelim(&items[count], &(size_t){0}, '\0', file) > 0;)
        count++;
    free(items[count]);
    items[count] = NULL;
    fclose(file);
}

int main(int argument_count, char **arguments) {
    if (argument_count > 2)
        model = checked(inlay_model_open(arguments[2], "{\"threads\":1,\"text_only\":true}"));
    for (char path[256]; scanf("%255s", path) == 1; fflush(stdout)) {
        read_items(path);
        for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++)
            if (strcmp(jobs[i].kind, arguments[1]) == 0)
                jobs[i].work();
        for (; count > 0; items[count] = NULL)
            free(items[--count]);
        puts("");
    }
}
