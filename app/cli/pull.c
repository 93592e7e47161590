#include "cli/pull.h"

#include "cli/command.h"
#include "cli/size.h"
#include "hub/hub.h"
#include "private/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_CELLS = 20, DEFAULT_COLUMNS = 80 };

// A terminal gets a bar. A log gets a line a minute, so a quick pull, or a refused one, leaves nothing else in it.
static const double terminal_interval = 0.1, log_first_line = 5, log_interval = 60;

typedef struct {
    const char *model;
    bool terminal, drawn;
    double started, due; // When the first bytes came, and when to write next.
} Meter;

static void describe_pace(const HubProgress *progress, double seconds, char *text, size_t capacity) {
    double speed = seconds >= 0.5 ? (double)progress->received / seconds : 0;
    double left = speed > 0 ? (double)(progress->total - progress->done) / speed : 0;
    if (progress->waiting)
        snprintf(text, capacity, ", waiting");
    else if (speed > 0)
        snprintf(text, capacity, ", %s/s, %.0f %s left", size_text((uint64_t)speed).text, left < 100 ? left : left / 60,
                 left < 100 ? "s" : "min");
}

static void draw(const Meter *meter, const HubProgress *progress, double now) {
    double share = (double)progress->done / (double)progress->total;
    char pace[64] = "", figures[128], line[512];
    describe_pace(progress, now - meter->started, pace, sizeof pace);
    snprintf(figures, sizeof figures, "%d%% of %s%s", (int)(100 * share), size_text(progress->total).text, pace);
    if (!meter->terminal) {
        fprintf(stderr, "Downloading %s: %s\n", meter->model, figures);
        return;
    }
    char bar[BAR_CELLS + 1] = "";
    for (int i = 0; i < BAR_CELLS; i++)
        bar[i] = i + 1 <= share * BAR_CELLS ? '#' : '.';
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    snprintf(line, sizeof line, "[%s] %s  %s", bar, figures, progress->file);
    // A line that wrapped could not be drawn over.
    fprintf(stderr, "\r%.*s\033[K", (window.ws_col ? window.ws_col : DEFAULT_COLUMNS) - 1, line);
}

static bool show_progress(void *context, const HubProgress *progress) {
    Meter *meter = context;
    double now = seconds_now();
    if (progress->received == 0)
        meter->started = now;
    if (progress->total == 0 || now < meter->due)
        return true;
    if (meter->terminal && !meter->drawn)
        fprintf(stderr, "Downloading %s\n", meter->model);
    draw(meter, progress, now);
    meter->drawn = true;
    meter->due = now + (meter->terminal ? terminal_interval : log_interval);
    return true;
}

typedef char *Fetch(const char *model, const HubWatcher *watcher, HubError *error);

static char *with_meter(Fetch *fetch, const char *model, HubError *error) {
    Meter meter = {.model = model, .terminal = isatty(STDERR_FILENO)};
    meter.due = meter.terminal ? 0 : seconds_now() + log_first_line;
    char *path = fetch(model, &(HubWatcher){show_progress, &meter}, error);
    if (meter.terminal && meter.drawn)
        fputs("\r\033[K", stderr);
    return path;
}

static char *fetch_or_refuse(Fetch *fetch, const char *model) {
    HubError error = {0};
    char *path = with_meter(fetch, model, &error);
    if (!path)
        refuse("%s", error.message);
    return path;
}

char *locate_model(const char *model) {
    return fetch_or_refuse(hub_resolve, model);
}

static int pull(const Arguments *arguments) {
    for (int i = 0; i < arguments->word_count; i++) {
        char *path = fetch_or_refuse(hub_pull, arguments->words[i]);
        if (!path)
            return EXIT_REFUSED;
        puts(path);
        free(path);
    }
    return EXIT_SUCCESS;
}

const Command pull_command = {
    .name = "pull",
    .usage = "OWNER/NAME[:TAG]...",
    .summary = "Download a model from Hugging Face, or update it, and print its path",
    .details =
        "Downloads or updates each model in Hugging Face's cache, and prints its path.\n"
        "A tag, such as Q4_K_M, picks one of a repository's GGUF files. An interrupted download resumes.\n"
        "HF_TOKEN opens gated and private repositories, HF_HOME moves the cache, and HF_ENDPOINT names a mirror.",
    .least_words = 1,
    .most_words = INT32_MAX,
    .run = pull,
};

static int locate(const Arguments *arguments) {
    HubError error = {0};
    char *path = with_meter(hub_resolve, arguments->words[0], &error);
    if (!path && !option_given(arguments, "explain"))
        return refuse("%s", error.message);
    puts(path ? path : error.message);
    int status = path ? EXIT_SUCCESS : EXIT_REFUSED;
    free(path);
    return status;
}

static const Option locate_options[] = {
    {"explain", OPTION_FLAG, NULL, "on failure, print the cause to standard output, apart from the progress", 0},
    {0},
};

const Command locate_command = {
    .name = "locate",
    .usage = "MODEL",
    .summary = "Print the path that a model's name stands for, downloading it if need be",
    .least_words = 1,
    .most_words = 1,
    .options = {locate_options},
    .run = locate,
};
