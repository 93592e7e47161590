// What usable_cores and usable_memory read. `root` lies above /proc and /sys, and is "" for the real ones.
#pragma once

#include <sched.h>
#include <stdint.h>

int physical_cores(const char *root, const cpu_set_t *allowed);

// The tightest limits of this process's cgroups, of either version, and of those above them. INT64_MAX for none.
int64_t cgroup_cores(const char *root);
int64_t cgroup_memory(const char *root);
