// How many threads this process can keep busy, and how much memory it may use, by Linux's account.
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/processor.h"
#include "base/sizes.h"

enum { LINE = 1024 };

// A file's first line, or an empty one.
PRINTF_LIKE(2) static char *read_line(char line[LINE], const char *path_format, ...) {
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    FILE *file = fopen(path, "re");
    if (!file || !fgets(line, LINE, file))
        line[0] = '\0';
    if (file)
        fclose(file);
    line[strcspn(line, "\n")] = '\0';
    return line;
}

static int physical_cores(void) {
    cpu_set_t allowed, cores;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return (int)sysconf(_SC_NPROCESSORS_ONLN);
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        char line[LINE];
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        read_line(line, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
        CPU_SET(line[0] ? strtol(line, NULL, 10) : cpu, &cores);
    }
    return CPU_COUNT(&cores);
}

static int64_t whole_cores(long quota, long period) {
    return quota > 0 && period > 0 ? divide_up(quota, period) : INT_MAX;
}

// The tightest limit in a file of this process's cgroup and those above it.
static int64_t tightest(const char *file, int64_t (*parse)(const char *line), int64_t limit) {
    char line[LINE], group[LINE];
    if (strncmp(read_line(group, "/proc/self/cgroup"), "0::", 3) != 0)
        return limit;
    for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
        *end = '\0';
        limit = smaller(limit, parse(read_line(line, "/sys/fs/cgroup%s/%s", group + 3, file)));
    }
    return limit;
}

static int64_t parse_cores(const char *line) {
    char *rest;
    long quota = strtol(line, &rest, 10);
    return whole_cores(quota, strtol(rest, NULL, 10));
}

static int64_t quota_cores(void) {
    char line[LINE];
    long quota = strtol(read_line(line, "/sys/fs/cgroup/cpu/cpu.cfs_quota_us"), NULL, 10);
    long period = strtol(read_line(line, "/sys/fs/cgroup/cpu/cpu.cfs_period_us"), NULL, 10);
    return tightest("cpu.max", parse_cores, whole_cores(quota, period));
}

int usable_cores(void) {
    return (int)larger(1, smaller(physical_cores(), quota_cores()));
}

static int64_t parse_bytes(const char *line) {
    int64_t bytes = strtoll(line, NULL, 10);
    return bytes > 0 ? bytes : INT64_MAX;
}

int64_t usable_memory(void) {
    char line[LINE];
    int64_t installed = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    int64_t limit = parse_bytes(read_line(line, "/sys/fs/cgroup/memory/memory.limit_in_bytes"));
    return tightest("memory.max", parse_bytes, smaller(installed, limit));
}
