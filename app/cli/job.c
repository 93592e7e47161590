#include "cli/job.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/console.h"
#include "cli/progress.h"
#include "cli/values.h"
#include "private/clock.h"
#include "private/macros.h"

// A terminal gets a bar. A log gets a line a minute, so a quick job, or a refused one, leaves nothing else in it.
static const double terminal_interval = 0.1, log_interval = 60;

static inlay_job *_Atomic running;
static atomic_int interrupt;

static void cancel(int number) {
    interrupt = number;
    inlay_job_cancel(running); // NOLINT(bugprone-signal-handler): it only sets a flag.
}

void defer_interrupts(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction old, deferral = {.sa_handler = cancel, .sa_flags = SA_RESTART};
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(numbers[i], &deferral, NULL);
    }
    signal(SIGXFSZ, SIG_IGN); // A limit on files' sizes is then an error like a full disk.
}

typedef struct {
    bool terminal;
    char stage[32];
    double started, due; // When the stage began, and when to write next.
} Meter;

static void draw(Meter *meter, const json_object *summary, double now) {
    const char *stage = json_object_get_string(member(summary, "stage"));
    if (*meter->stage && strcmp(stage, meter->stage) != 0)
        meter->started = now;
    snprintf(meter->stage, sizeof meter->stage, "%s", stage);
    double share = number_at(summary, "done") / number_at(summary, "total"), spent = now - meter->started;
    char pace[40] = "";
    if (spent >= 1 && share > 0)
        snprintf(pace, sizeof pace, ", %s", time_left_text(spent / share - spent).text);
    if (meter->terminal)
        fprintf(stderr, "\r[%s] %s: %d%%%s\033[K", bar_text(share, MAX_BAR_CELLS).text, stage, (int)(100 * share),
                pace);
    else
        note("%s: %d%%%s", stage, (int)(100 * share), pace);
    meter->due = now + (meter->terminal ? terminal_interval : log_interval);
}

static bool run_job(inlay_job *job) {
    Meter meter = {.terminal = isatty(STDERR_FILENO), .started = seconds_now()};
    meter.due = meter.terminal ? 0 : meter.started + log_interval;
    int status = 1;
    while (status > 0 && !interrupt) {
        json_object *summary = seconds_now() >= meter.due ? take_json(inlay_job_summary(job)) : NULL;
        if (summary)
            draw(&meter, summary, seconds_now());
        json_object_put(summary);
        status = inlay_job_next(job);
    }
    if (meter.terminal)
        fputs("\r\033[K", stderr);
    return status == 0;
}

// Running out of memory ends the program, and an open job may have a file to remove.
static void close_running(void) {
    inlay_job_close(atomic_exchange(&running, NULL));
}

json_object *finish_job(inlay_job *job) {
    running = job;
    atexit(close_running);
    bool finished = job && run_job(job);
    running = NULL;
    if (!finished && !interrupt)
        refuse_as_library();
    json_object *summary = finished ? take_json(inlay_job_summary(job)) : NULL;
    inlay_job_close(job);
    if (interrupt && !finished) {
        signal(interrupt, SIG_DFL);
        raise(interrupt);
    }
    return summary;
}
