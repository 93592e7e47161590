#include "cli/download.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/console.h"
#include "cli/progress.h"
#include "cli/size.h"
#include "private/clock.h"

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
        snprintf(text, capacity, ", %s/s, %s", size_text((uint64_t)speed).text, time_left_text(left).text);
}

static void draw(const Meter *meter, const HubProgress *progress, double now) {
    double share = (double)progress->done / (double)progress->total;
    char pace[80] = "", figures[128], line[512];
    describe_pace(progress, now - meter->started, pace, sizeof pace);
    snprintf(figures, sizeof figures, "%d%% of %s%s", (int)(100 * share), size_text(progress->total).text, pace);
    if (!meter->terminal) {
        fprintf(stderr, "Downloading %s: %s\n", meter->model, figures);
        return;
    }
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    snprintf(line, sizeof line, "[%s] %s  %s", bar_text(share, BAR_CELLS).text, figures, progress->file);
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

char *fetch_with_progress(Fetch *fetch, const char *model, HubError *error) {
    Meter meter = {.model = model, .terminal = isatty(STDERR_FILENO)};
    meter.due = meter.terminal ? 0 : seconds_now() + log_first_line;
    char *path = fetch(model, &(HubWatcher){show_progress, &meter}, error);
    if (meter.terminal && meter.drawn)
        fputs("\r\033[K", stderr);
    return path;
}

char *fetch_or_refuse(Fetch *fetch, const char *model) {
    HubError error = {0};
    char *path = fetch_with_progress(fetch, model, &error);
    if (!path)
        refuse("%s", error.message);
    return path;
}

char *locate_model(const char *model) {
    return fetch_or_refuse(hub_resolve, model);
}
