// bench_tensor [--threads N] [GROUP[:PART OF A CASE'S NAME]]...
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/buffer.h"
#include "base/processor.h"
#include "bench.h"

void omp_set_num_threads(int count);

enum { TURNS = 4 };
static const double TURN_SECONDS = 0.02, BATCH_SECONDS = 0.0002;

inlay_compile_options compile_options;

static Buffer summary;
static bool any_missed;
static struct {
    const char *name, *filter;
    int count;
    double log_sum, worst;
} group;

void give_up(const char *what) {
    fprintf(stderr, "%s failed. %s\n", what, inlay_last_error());
    exit(2);
}

bool wanted(const char *name) {
    return strstr(name, group.filter) != NULL;
}

// One thread's own time leaves out whatever else the machine is doing.
static double now(void) {
    struct timespec time;
    clock_gettime(compile_options.threads == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double take_turn(Runner runner, double best) {
    // The other library's threads spin for a while after their last job.
    if (compile_options.threads > 1)
        nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL);
    for (double start = now(), time = start; time - start < TURN_SECONDS;) {
        const int runs = (int)fmax(1, BATCH_SECONDS / best);
        for (int i = 0; i < runs; i++)
            runner.run(runner.state);
        const double before = time;
        time = now();
        best = fmin(best, (time - before) / runs);
    }
    return best;
}

Times race(const char *name, Runner ours, Runner theirs, double operations) {
    Times times = {INFINITY, INFINITY};
    for (int turn = 0; turn < TURNS; turn++) {
        times.ours = take_turn(ours, times.ours);
        times.theirs = take_turn(theirs, times.theirs);
    }
    if (ours.close)
        ours.close(ours.state);
    if (theirs.close)
        theirs.close(theirs.state);
    release_case();
    const double ratio = times.theirs / times.ours;
    printf("%-8s %-36s %11.2f us  oneDNN %11.2f us  %6.2fx", group.name, name, times.ours * 1e6, times.theirs * 1e6,
           ratio);
    if (operations > 0)
        printf("  %7.1f GOP/s", operations / times.ours * 1e-9);
    putchar('\n');
    fflush(stdout);
    group.count++;
    group.log_sum += log(ratio);
    group.worst = fmin(group.worst, ratio);
    return times;
}

void floor_of(const char *what, double figure, double floor) {
    any_missed |= figure < floor;
    buffer_print(&summary, "%-8s %-52s %7.2f  floor %5.2f%s\n", group.name, what, figure, floor,
                 figure < floor ? "  MISSED" : "");
}

void floor_of_mean(double floor) {
    if (group.count)
        floor_of("geometric mean, times oneDNN", exp(group.log_sum / group.count), floor);
}

void floor_of_worst(double floor) {
    if (group.count)
        floor_of("worst case, times oneDNN", group.worst, floor);
}

// An empty request is for every group.
static bool run_groups(const char *request) {
#define GROUP_ENTRY(name) {#name, bench_##name},
    static const struct {
        const char *name;
        void (*run)(void);
    } groups[] = {EACH_GROUP(GROUP_ENTRY)};
    const size_t length = strcspn(request, ":");
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        if (length && (strlen(groups[i].name) != length || strncmp(groups[i].name, request, length) != 0))
            continue;
        group.name = groups[i].name;
        group.filter = request + length + (request[length] == ':');
        group.count = 0;
        group.log_sum = 0;
        group.worst = INFINITY;
        groups[i].run();
        found |= group.count > 0;
    }
    return found;
}

int main(int count, char **arguments) {
    const bool has_threads = count > 2 && strcmp(arguments[1], "--threads") == 0;
    const int first = has_threads ? 3 : 1;
    compile_options.threads = has_threads ? (int)strtol(arguments[2], NULL, 10) : usable_cores();
    omp_set_num_threads(compile_options.threads);
    MUST(dnnl_engine_create(&engine, dnnl_cpu, 0));
    printf("%d threads, oneDNN %d.%d\n", compile_options.threads, dnnl_version()->major, dnnl_version()->minor);
    if (count == first)
        run_groups("");
    for (int i = first; i < count; i++) {
        if (!run_groups(arguments[i])) {
            fprintf(stderr, "No case matches \"%s\".\n", arguments[i]);
            return 2;
        }
    }
    printf("\n%s", buffer_text(&summary).data);
    return any_missed;
}
