#include "support/unit.h"

#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/pool.h"

enum { MOST_ITEMS = 300, MOST_WORKERS = 7, LONG_ENOUGH_TO_SLEEP = 30000 };

static int visits[MOST_ITEMS];
static atomic_int busy[MOST_WORKERS], faults, arrivals;

static void visit(const void *thread_count, int first, int end, int worker) {
    if (first >= end || worker >= *(const int *)thread_count || atomic_fetch_add(&busy[worker], 1) != 0) {
        faults++;
        return;
    }
    for (int i = first; i < end; i++)
        visits[i]++;
    busy[worker]--;
}

static bool visits_each_once(Pool *pool, int count) {
    int thread_count = pool_thread_count(pool);
    memset(visits, 0, sizeof visits);
    pool_run(pool, visit, &thread_count, count);
    for (int i = 0; i < MOST_ITEMS; i++)
        faults += visits[i] != (i < count);
    return faults == 0;
}

TEST(each_item_is_done_once) {
    for (int threads = 1; threads <= MOST_WORKERS; threads += 2) {
        Pool *pool = pool_open(threads, &(Error){0});
        assert_int_equal(pool_thread_count(pool), threads);
        for (int job = 0; job < 3000; job++)
            assert_true(visits_each_once(pool, job * 7 % MOST_ITEMS));
        pool_close(pool);
    }
}

// Neither item ends until both have begun.
static void meet(const void *job, int first, int end, int worker) {
    (void)job, (void)first, (void)end, (void)worker;
    arrivals++;
    while (arrivals < 2)
        sched_yield();
}

TEST(sleeping_threads_wake_to_work_and_to_close) {
    Pool *pool = pool_open(2, &(Error){0});
    for (int round = 0; round < 3; round++) {
        arrivals = 0;
        pool_run(pool, meet, NULL, 2);
        assert_int_equal(arrivals, 2);
        usleep(LONG_ENOUGH_TO_SLEEP);
    }
    pool_close(pool);
}

TEST(a_forked_child_works_alone) {
    Pool *pool = pool_open(3, &(Error){0});
    usleep(LONG_ENOUGH_TO_SLEEP);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        bool done = visits_each_once(pool, MOST_ITEMS);
        pool_close(pool);
        _exit(!done);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    pool_close(pool);
}

TEST(thread_counts_are_checked) {
    Error error = {0};
    assert_null(pool_open(0, &error));
    assert_error(&error, "0 threads");
    assert_null(pool_open(MAX_THREADS + 1, &error));
    assert_error(&error, "outside 1 to");
}

int main(void) {
    alarm(120); // A lost wake-up would hang.
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_item_is_done_once), cmocka_unit_test(sleeping_threads_wake_to_work_and_to_close),
        cmocka_unit_test(a_forked_child_works_alone), cmocka_unit_test(thread_counts_are_checked)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
