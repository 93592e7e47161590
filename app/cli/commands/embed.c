// The embed and rerank commands: one text for each line of a file, or for each word of the command line.
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cli/console.h"
#include "cli/input.h"
#include "cli/model.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/values.h"
#include "private/macros.h"
#include "private/real_text.h"

enum { MAX_FILE_MEBIBYTES = 1024, LOG_FIRST_SECONDS = 5, LOG_INTERVAL_SECONDS = 60 };

typedef struct {
    char *file;
    inlay_input *items;
    int count, blank_count, first_blank;
} Texts;

static void add_text(Texts *texts, const char *text, size_t length) {
    if ((texts->count & (texts->count - 1)) == 0)
        texts->items = needed(realloc(texts->items, (2 * (size_t)texts->count + 1) * sizeof *texts->items));
    texts->items[texts->count++] = (inlay_input){.text = text, .length = length};
}

static bool is_blank_text(inlay_input input) {
    return strspn(input.text, " \t") >= input.length;
}

// A blank line between texts keeps its row, so that row N is always line N.
static void split_lines(Texts *texts) {
    for (const char *at = texts->file; *at; at += *at == '\n') {
        size_t length = strcspn(at, "\n");
        add_text(texts, at, length);
        at += length;
    }
    while (texts->count && is_blank_text(texts->items[texts->count - 1]))
        texts->count--;
    for (int i = 0; i < texts->count; i++)
        if (is_blank_text(texts->items[i]) && texts->blank_count++ == 0)
            texts->first_blank = i + 1;
}

// The texts are the words from `first_word` on, or else lines.
static int read_texts(const Arguments *arguments, int first_word, Texts *texts) {
    const char *path = option_text(arguments, "file");
    for (int i = first_word; i < arguments->word_count; i++)
        add_text(texts, arguments->words[i], strlen(arguments->words[i]));
    if (texts->count)
        return path ? bad_usage(arguments->command, "give texts or --file, not both") : 0;
    if (!path && isatty(STDIN_FILENO))
        return bad_usage(arguments->command, "the texts are missing");
    if (!(texts->file = read_lines(path ? path : "-", MAX_FILE_MEBIBYTES)))
        return EXIT_REFUSED;
    split_lines(texts);
    return texts->count ? 0 : refuse("%s holds no text", path ? path : "standard input");
}

static json_object *batch_options(const Arguments *arguments) {
    static const char *const names[][2] = {
        {"truncate", "truncate"}, {"dimensions", "dimensions"}, {"prompt", "prompt"}, {"prompt-name", "prompt_name"}};
    json_object *options = needed(json_object_new_object());
    for (size_t i = 0; i < COUNT_OF(names); i++)
        option_pass(arguments, names[i][0], options, names[i][1]);
    if (option_given(arguments, "normalize") || option_given(arguments, "raw"))
        put(options, "normalize", json_object_new_boolean(option_given(arguments, "normalize")));
    return options;
}

// NULL after saying what is wrong. Without a query, it embeds.
static inlay_batch *open_batch(const Arguments *arguments, const char *query, const Texts *texts) {
    inlay_model *model = open_model(arguments, FOR_COMPUTING);
    if (!model)
        return NULL;
    json_object *options = batch_options(arguments);
    inlay_batch *batch = query ? inlay_rerank_open(model, &(inlay_input){.text = query, .length = strlen(query)},
                                                   texts->items, texts->count, to_json(options))
                               : inlay_embed_open(model, texts->items, texts->count, to_json(options));
    if (!batch)
        refuse_as_library();
    json_object_put(options);
    inlay_model_close(model);
    return batch;
}

static double batch_fact(inlay_batch *batch, const char *key) {
    json_object *summary = take_json(needed(inlay_batch_summary(batch)));
    double fact = number_at(summary, key);
    json_object_put(summary);
    return fact;
}

typedef struct {
    bool terminal, drawn;
    time_t started, due;
} Progress;

// On a terminal, one line that is drawn over each second; in a log, a line now and then.
static void show_progress(Progress *progress, inlay_batch *batch, int done, int count) {
    time_t now = time(NULL);
    if (now < progress->due)
        return;
    double share = batch_fact(batch, "done_tokens") / batch_fact(batch, "tokens");
    double left = difftime(now, progress->started) * (1 - share) / share;
    fprintf(stderr, "%s%d of %d texts, %s%s", progress->terminal ? "\r" : "", done, count, time_left_text(left).text,
            progress->terminal ? "\033[K" : "\n");
    progress->drawn = progress->terminal;
    progress->due = now + (progress->terminal ? 1 : LOG_INTERVAL_SECONDS);
}

// Takes rows as they come. False stops the run.
typedef bool Sink(void *target, const float *rows, int count, int dimensions);

static bool run_batch(inlay_batch *batch, int text_count, bool shows_progress, Sink *sink, void *target) {
    Progress progress = {.terminal = isatty(STDERR_FILENO), .started = time(NULL)};
    progress.due = progress.started + (progress.terminal ? 1 : LOG_FIRST_SECONDS);
    int dimensions = (int)batch_fact(batch, "dimensions"), truncated = (int)batch_fact(batch, "truncated_texts"), count;
    const float *rows;
    for (int done = 0; (count = inlay_batch_next(batch, &rows)) > 0 && sink(target, rows, count, dimensions);) {
        done += count;
        if (shows_progress)
            show_progress(&progress, batch, done, text_count);
    }
    if (progress.drawn)
        fputs("\r\033[K", stderr);
    if (count < 0)
        return !refuse_as_library();
    if (truncated)
        note("%d of %d texts were truncated", truncated, text_count);
    return true;
}

static bool write_floats(void *file, const float *rows, int count, int dimensions) {
    return fwrite(rows, dimensions * sizeof *rows, count, file) == (size_t)count;
}

static bool write_json(void *file, const float *rows, int count, int dimensions) {
    for (int row = 0; row < count; row++) {
        for (int i = 0; i < dimensions; i++) {
            fputc(i ? ',' : '[', file);
            fputs(real_text(*rows++).text, file);
        }
        fputs("]\n", file);
    }
    return !ferror(file);
}

static bool write_embeddings(const Arguments *arguments, inlay_batch *batch, const Texts *texts) {
    const char *path = option_text(arguments, "output");
    if (texts->blank_count)
        note("blank lines keep their rows, as empty texts: there are %d, the first at line %d", texts->blank_count,
             texts->first_blank);
    if (!path)
        return run_batch(batch, texts->count, !isatty(STDOUT_FILENO), write_json, stdout);
    Output output;
    if (!output_open(&output, path))
        return false;
    output_numpy_header(&output, texts->count, (int)batch_fact(batch, "dimensions"));
    return output_close(&output, run_batch(batch, texts->count, true, write_floats, output.file));
}

typedef struct {
    float score;
    int index;
} Ranked;

typedef struct {
    Ranked *items;
    int count;
} Ranking;

static bool keep_scores(void *target, const float *scores, int count, int dimensions) {
    (void)dimensions;
    Ranking *ranking = target;
    for (int i = 0; i < count; i++, ranking->count++)
        ranking->items[ranking->count] = (Ranked){scores[i], ranking->count};
    return true;
}

static int best_first(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    return a->score == b->score ? a->index - b->index : a->score > b->score ? -1 : 1;
}

static void print_ranked(Ranked ranked, inlay_input text, bool as_json) {
    if (as_json) {
        json_object *string = needed(json_object_new_string_len(text.text, (int)text.length));
        printf("{\"index\":%d,\"score\":%.9g,\"text\":%s}\n", ranked.index, ranked.score, to_json(string));
        json_object_put(string);
    } else {
        printf("%.6g\t%d\t", ranked.score, ranked.index + 1);
        show_text(stdout, text.text, text.length);
        putchar('\n');
    }
}

static bool print_ranking(const Arguments *arguments, inlay_batch *batch, const Texts *texts) {
    Ranking ranking = {.items = needed(calloc(texts->count, sizeof(Ranked)))};
    bool scored = run_batch(batch, texts->count, true, keep_scores, &ranking);
    qsort(ranking.items, ranking.count, sizeof(Ranked), best_first);
    for (int i = 0, left = option_count(arguments, "top", ranking.count); scored && left && i < ranking.count; i++) {
        inlay_input text = texts->items[ranking.items[i].index];
        if (!is_blank_text(text)) {
            print_ranked(ranking.items[i], text, option_given(arguments, "json"));
            left--;
        }
    }
    free(ranking.items);
    return scored;
}

static int run(const Arguments *arguments) {
    if (option_given(arguments, "normalize") && option_given(arguments, "raw"))
        return bad_usage(arguments->command, "give --normalize or --raw, not both");
    bool reranks = arguments->command == &rerank_command;
    Texts texts = {0};
    int status = read_texts(arguments, reranks ? 2 : 1, &texts);
    if (status == 0) {
        inlay_batch *batch = open_batch(arguments, reranks ? arguments->words[1] : NULL, &texts);
        status = batch && (reranks ? print_ranking : write_embeddings)(arguments, batch, &texts) ? 0 : EXIT_REFUSED;
        inlay_batch_close(batch);
    }
    free(texts.items);
    free(texts.file);
    return status;
}

static const Option text_options[] = {
    {"file", OPTION_TEXT, "FILE", "a text on each line (default: standard input)", 'f'},
    {"truncate", OPTION_FLAG, NULL, "cut texts that are too long, rather than refuse them", 0},
    {"prompt", OPTION_TEXT, "TEXT", "put this before each text or the query, such as \"query: \"", 0},
    {"prompt-name", OPTION_TEXT, "NAME", "or one of the model's own prompts, such as query", 0},
    {0},
};

static const Option embed_options[] = {
    {"output", OPTION_TEXT, "FILE", "the NumPy file to write (default: a JSON array on each line)", 'o'},
    {"dimensions", OPTION_COUNT, "N", "keep only the first N values, for models trained for that", 0},
    {"normalize", OPTION_FLAG, NULL, "scale each embedding to length 1 (default: as the model says)", 0},
    {"raw", OPTION_FLAG, NULL, "leave embeddings unscaled", 0},
    {0},
};

static const Option rerank_options[] = {
    {"top", OPTION_COUNT, "N", "print only the best N", 0},
    {"json", OPTION_FLAG, NULL, "print a JSON object on each line, with an index from 0", 0},
    {"normalize", OPTION_FLAG, NULL, "give scores from 0 to 1 (default: as the model says)", 0},
    {"raw", OPTION_FLAG, NULL, "give logits", 0},
    {0},
};

const Command embed_command = {
    .name = "embed",
    .usage = "MODEL [TEXT...] [--file FILE] [-o OUT.npy]",
    .summary = "Turn texts into embeddings",
    .details = "Writes a float32 row for each text. Its bytes do not depend on the other texts or on --threads.",
    .least_words = 1,
    .most_words = INT32_MAX,
    .options = {embed_options, text_options, model_options},
    .run = run,
};

const Command rerank_command = {
    .name = "rerank",
    .usage = "MODEL QUERY [DOCUMENT...] [--file FILE]",
    .summary = "Sort documents by how well they answer a query",
    .details = "Prints each document's score, its number and its text, with tabs between them, best first.",
    .least_words = 2,
    .most_words = INT32_MAX,
    .options = {rerank_options, text_options, model_options},
    .run = run,
};
