// How many threads this process can keep busy, and how much memory it may use, by Linux's account.
#include "base/linux/cores.h"

#include <limits.h>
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

int physical_cores(const char *root, const cpu_set_t *allowed) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        char line[LINE];
        if (!CPU_ISSET(cpu, allowed))
            continue;
        read_line(line, "%s/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", root, cpu);
        CPU_SET(line[0] ? strtol(line, NULL, 10) : cpu, &cores);
    }
    return CPU_COUNT(&cores);
}

// A cgroup's own limit.
typedef int64_t Limit(const char *folder);

// 0 for a missing file, and for "max".
static int64_t read_number(const char *folder, const char *file) {
    char line[LINE];
    return strtoll(read_line(line, "%s/%s", folder, file), NULL, 10);
}

static int64_t whole_cores(int64_t quota, int64_t period) {
    return quota > 0 && period > 0 ? divide_up(quota, period) : INT64_MAX;
}

static int64_t own_cores(const char *folder) {
    char line[LINE], *period;
    int64_t quota = strtoll(read_line(line, "%s/cpu.max", folder), &period, 10);
    return smaller(whole_cores(quota, strtoll(period, NULL, 10)),
                   whole_cores(read_number(folder, "cpu.cfs_quota_us"), read_number(folder, "cpu.cfs_period_us")));
}

static int64_t own_memory(const char *folder) {
    static const char *const files[] = {"memory.max", "memory.high", "memory.limit_in_bytes"};
    int64_t limit = INT64_MAX;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        int64_t bytes = read_number(folder, files[i]);
        limit = bytes > 0 ? smaller(limit, bytes) : limit;
    }
    return limit;
}

// A container may have its own cgroup mounted at the top, and so lack the folders of `group`.
static int64_t tightest_above(const char *root, const char *hierarchy, char *group, Limit *own) {
    int64_t limit = INT64_MAX;
    for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
        char folder[PATH_MAX];
        *end = '\0';
        snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, hierarchy, group);
        limit = smaller(limit, own(folder));
    }
    return limit;
}

static bool is_listed(const char *name, char *list) {
    while (list)
        if (strcmp(strsep(&list, ","), name) == 0)
            return true;
    return false;
}

// Each line is ID:CONTROLLERS:GROUP. Version 2 has one hierarchy, and names no controllers.
static int64_t tightest(const char *root, const char *controller, Limit *own) {
    char line[LINE];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    int64_t limit = INT64_MAX;
    while (file && fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (group && (!*controllers || is_listed(controller, controllers)))
            limit = smaller(limit, tightest_above(root, *controllers ? controller : "", group, own));
    }
    if (file)
        fclose(file);
    return limit;
}

int64_t cgroup_cores(const char *root) {
    return tightest(root, "cpu", own_cores);
}

int64_t cgroup_memory(const char *root) {
    return tightest(root, "memory", own_memory);
}

int usable_cores(void) {
    cpu_set_t allowed;
    int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? physical_cores("", &allowed)
                                                                        : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)larger(1, smaller(cores, cgroup_cores("")));
}

int64_t usable_memory(void) {
    return smaller((int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), cgroup_memory(""));
}
