// Runs the rest of a program again and again, each time in a child, and with another call failing.
//
// A call is known by its site and by how many came from there before, which other threads seldom disturb. Orders come
// from the socket $FAULTS_SOCKET, and each is answered with the child's process id, and later with an Outcome. The
// order for no site fails nothing, and lists every call in the file $FAULTS_LIST.
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "faults/faults.h"

enum { FRAMES = 24, MOST_DESCRIPTORS = 64 };

typedef struct {
    const void *site;
    int64_t ordinal;
    int64_t lasts; // Every allocation after it fails too.
} Order;

typedef struct {
    int64_t status, struck, blocks, pages, threads, descriptors;
    void *crash[FRAMES];
} Outcome;

typedef struct {
    char name[16];
    const void *site;
    void *stack[FRAMES];
} Call;

Holdings held;
static Order order;
static Outcome *outcome; // Shared with the children.
static int list = -1;
static atomic_int_fast64_t calls_from_site;
static atomic_bool is_short;

static void note_call(const char *name, const void *site) {
    static _Thread_local __attribute__((tls_model("initial-exec"))) bool is_noting;
    if (is_noting)
        return;
    is_noting = true;
    int before = errno;
    Call call = {.site = site};
    snprintf(call.name, sizeof call.name, "%s", name);
    backtrace(call.stack, FRAMES);
    if (write(list, &call, sizeof call) != sizeof call)
        abort();
    errno = before;
    is_noting = false;
}

bool faults_strike(const char *name, const void *site, int cause) {
    if (list >= 0)
        note_call(name, site);
    if (site == order.site && calls_from_site++ == order.ordinal) {
        outcome->struck = true;
        is_short = order.lasts;
    } else if (!is_short || cause != ENOMEM) {
        return false;
    }
    errno = cause;
    return true;
}

void faults_relent(void) {
    is_short = false;
}

static void note_crash(int number) {
    is_short = false;
    backtrace(outcome->crash, FRAMES);
    raise(number);
}

static int count_descriptors(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < MOST_DESCRIPTORS; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

__attribute__((destructor)) static void note_holdings(void) {
    if (!outcome)
        return;
    outcome->blocks = held.blocks;
    outcome->pages = held.pages;
    outcome->threads = held.threads;
    outcome->descriptors = count_descriptors() - held.descriptors;
}

static int descriptor_in(const char *variable) {
    const char *number = getenv(variable);
    return number ? (int)strtol(number, NULL, 10) : -1;
}

static void become_child(Order given) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const struct sigaction action = {.sa_handler = note_crash, .sa_flags = SA_RESETHAND};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGABRT, &action, NULL);
    list = given.site ? -1 : descriptor_in("FAULTS_LIST");
    order = given;
}

void faults_begin(void) {
    int socket = descriptor_in("FAULTS_SOCKET");
    if (socket < 0)
        return;
    outcome = mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (Order given; read(socket, &given, sizeof given) == sizeof given;) {
        *outcome = (Outcome){0};
        int64_t child = fork();
        if (child == 0) {
            become_child(given);
            return;
        }
        int status;
        if (child < 0 || write(socket, &child, sizeof child) < 0 || waitpid((pid_t)child, &status, 0) < 0)
            break;
        outcome->status = status;
        if (write(socket, outcome, sizeof *outcome) < 0)
            break;
    }
    _exit(0);
}

// A program that knows nothing of this library is supervised from before its main function.
__attribute__((constructor)) static void start(void) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); // Zeroing huge pages would take most of the time.
    backtrace((void *[1]){0}, 1);          // The first loads a library.
    held = (Holdings){.descriptors = count_descriptors()};
    if (getenv("FAULTS_BEFORE_MAIN"))
        faults_begin();
}
