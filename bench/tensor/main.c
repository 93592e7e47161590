// bench_tensor [--threads N] [--turns N] [GROUP[:PART OF A CASE'S NAME]]...
#include <dirent.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/buffer.h"
#include "base/processor.h"
#include "bench.h"

void omp_set_num_threads(int count);

static const double TURN_SECONDS = 0.012, BATCH_SECONDS = 0.0002;
static int turns = 5;

// A case's name starts with its type, if its group has several.
enum { F32, BF16, INT8, UNTYPED, TYPE_COUNT };
static const char *const type_names[] = {"f32", "bf16", "int8"};

inlay_compile_options compile_options;

static Buffer summary;
static bool any_missed;
static struct {
    const char *name, *filter;
    int count, counts[TYPE_COUNT];
    double log_sums[TYPE_COUNT], worst;
} group;

void give_up(const char *what) {
    fprintf(stderr, "%s failed. %s\n", what, inlay_last_error());
    exit(2);
}

bool wanted(const char *name) {
    return strstr(name, group.filter) != NULL;
}

// Left to itself, the system may wake a thread on its waker's core, and leave both there for longer than a turn lasts.
// Each library starts its threads one after another, so each gets all the cores but the caller's.
void pin_threads(void) {
    static int cores[CPU_SETSIZE], count;
    cpu_set_t set;
    if (!count && sched_getaffinity(0, sizeof set, &set) == 0)
        for (int core = 0; core < CPU_SETSIZE; core++)
            if (CPU_ISSET(core, &set))
                cores[count++] = core;
    // With fewer threads than processors, the system knows better which of them share a core.
    DIR *tasks = compile_options.threads > 1 && count == compile_options.threads ? opendir("/proc/self/task") : NULL;
    int seen = 0;
    for (const struct dirent *task; tasks && (task = readdir(tasks));) {
        if (task->d_name[0] == '.')
            continue;
        CPU_ZERO(&set);
        CPU_SET(cores[seen ? 1 + (seen - 1) % (count - 1) : 0], &set);
        sched_setaffinity((pid_t)strtol(task->d_name, NULL, 10), sizeof set, &set);
        seen++;
    }
    if (tasks)
        closedir(tasks);
}

// One thread's own time leaves out whatever else the machine is doing.
static double now(void) {
    struct timespec time;
    clock_gettime(compile_options.threads == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

// A library's threads spin for a while after their last job, so the other must first wait that long.
static double take_turn(Runner runner, double best, long wait_milliseconds) {
    pin_threads();
    if (compile_options.threads > 1)
        nanosleep(&(struct timespec){.tv_nsec = wait_milliseconds * 1000000}, NULL);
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
    for (int turn = 0; turn < turns; turn++) {
        times.ours = take_turn(ours, times.ours, 20);
        times.theirs = take_turn(theirs, times.theirs, 4);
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
    int type = 0;
    while (type < UNTYPED && strncmp(name, type_names[type], strlen(type_names[type])) != 0)
        type++;
    group.counts[type]++;
    group.log_sums[type] += log(ratio);
    group.worst = fmin(group.worst, ratio);
    return times;
}

void floor_of(const char *what, double figure, double floor) {
    any_missed |= figure < floor;
    buffer_print(&summary, "%-8s %-52s %7.2f  floor %5.2f%s\n", group.name, what, figure, floor,
                 figure < floor ? "  MISSED" : "");
}

// On most processors oneDNN only emulates bf16, which would flatter a mean.
void floor_of_mean(double floor) {
    const double *sums = group.log_sums, others = sums[F32] + sums[INT8] + sums[UNTYPED];
    if (group.count)
        floor_of("geometric mean, times oneDNN", exp((others + sums[BF16]) / group.count), floor);
    if (group.counts[BF16] && group.counts[BF16] < group.count)
        floor_of("  without bf16", exp(others / (group.count - group.counts[BF16])), floor);
    for (int type = 0; type < UNTYPED; type++)
        if (group.counts[type])
            buffer_print(&summary, "%-8s   %-50s %7.2f\n", group.name, type_names[type],
                         exp(sums[type] / group.counts[type]));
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
        memset(&group, 0, sizeof group);
        group.name = groups[i].name;
        group.filter = request + length + (request[length] == ':');
        group.worst = INFINITY;
        groups[i].run();
        found |= group.count > 0;
    }
    return found;
}

int main(int count, char **arguments) {
    int first = 1;
    compile_options.threads = usable_cores();
    for (; first + 1 < count && arguments[first][0] == '-'; first += 2) {
        const bool of_turns = strcmp(arguments[first], "--turns") == 0;
        const int number = (int)strtol(arguments[first + 1], NULL, 10);
        must(number > 0 && (of_turns || strcmp(arguments[first], "--threads") == 0), arguments[first]);
        *(of_turns ? &turns : &compile_options.threads) = number;
    }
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
