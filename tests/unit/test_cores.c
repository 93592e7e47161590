// Limits, from made-up copies of /proc and /sys.
#include "support/unit.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/linux/cores.h"

static char root[PATH_MAX / 2];

static int make_root(void **state) {
    (void)state;
    snprintf(root, sizeof root, "%s/inlay-cores-XXXXXX", P_tmpdir);
    return !mkdtemp(root);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static int remove_root(void **state) {
    (void)state;
    return nftw(root, remove_entry, 16, FTW_DEPTH);
}

static void put(const char *name, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, S_IRWXU);
    }
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fprintf(file, "%s\n", text);
    fclose(file);
}

TEST(siblings_are_one_core) {
    put("sys/devices/system/cpu/cpu0/topology/thread_siblings_list", "0,4");
    put("sys/devices/system/cpu/cpu4/topology/thread_siblings_list", "0,4");
    put("sys/devices/system/cpu/cpu2/topology/thread_siblings_list", "2-3");
    put("sys/devices/system/cpu/cpu3/topology/thread_siblings_list", "2-3");
    static const struct { int cpu, cores; } additions[] = {{4, 1}, {0, 1}, {3, 2}, {2, 2}, {7, 3}};
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    for (size_t i = 0; i < sizeof additions / sizeof *additions; i++) {
        CPU_SET(additions[i].cpu, &allowed);
        assert_int_equal(physical_cores(root, &allowed), additions[i].cores);
    }
}

TEST(version_2_limits_come_from_any_level) {
    assert_int_equal(cgroup_cores(root), INT64_MAX);
    put("proc/self/cgroup", "1:name=systemd:/other\n0::/slice/unit");
    put("sys/fs/cgroup/other/cpu.max", "100000 100000");
    put("sys/fs/cgroup/slice/unit/cpu.max", "max 100000");
    put("sys/fs/cgroup/slice/unit/memory.max", "max");
    assert_int_equal(cgroup_cores(root), INT64_MAX);
    assert_int_equal(cgroup_memory(root), INT64_MAX);
    put("sys/fs/cgroup/cpu.max", "800000 100000");
    put("sys/fs/cgroup/slice/memory.max", "9000000000");
    assert_int_equal(cgroup_cores(root), 8);
    assert_int_equal(cgroup_memory(root), 9000000000);
    put("sys/fs/cgroup/slice/unit/cpu.max", "125000 50000");
    put("sys/fs/cgroup/slice/unit/memory.high", "5000000000");
    assert_int_equal(cgroup_cores(root), 3);
    assert_int_equal(cgroup_memory(root), 5000000000);
}

TEST(version_1_limits_come_from_each_controller) {
    put("proc/self/cgroup", "5:cpuset:/other\n4:memory:/jobs/job\n3:cpuacct,cpu:/unit\n0::/");
    put("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000");
    put("sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000");
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
    put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
    assert_int_equal(cgroup_cores(root), INT64_MAX);
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "600000");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000000000");
    assert_int_equal(cgroup_cores(root), 6);
    assert_int_equal(cgroup_memory(root), 9000000000);
    put("sys/fs/cgroup/cpu/unit/cpu.cfs_quota_us", "50000");
    put("sys/fs/cgroup/cpu/unit/cpu.cfs_period_us", "100000");
    put("sys/fs/cgroup/memory/jobs/job/memory.limit_in_bytes", "9223372036854771712");
    put("sys/fs/cgroup/memory/jobs/memory.limit_in_bytes", "5000000000");
    assert_int_equal(cgroup_cores(root), 1);
    assert_int_equal(cgroup_memory(root), 5000000000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(siblings_are_one_core, make_root, remove_root),
        cmocka_unit_test_setup_teardown(version_2_limits_come_from_any_level, make_root, remove_root),
        cmocka_unit_test_setup_teardown(version_1_limits_come_from_each_controller, make_root, remove_root)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
