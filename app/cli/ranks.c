#include "cli/ranks.h"

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/console.h"
#include "cli/model.h"
#include "cli/values.h"
#include "private/system.h"

enum { LAST_WORDS_SECONDS = 1, LEAVING_SECONDS = 30 };

const Option rank_options[] = {
    {"distributed", OPTION_FLAG, NULL, "share the model's layers among the ranks that mpirun starts", 0},
    {"rank-timeout", OPTION_COUNT, "SECONDS", "of silence, after which a rank counts as lost (default: 10)", 0},
    {0},
};

static bool is_rank;

// Open requests get to say why they end. When a rank exits, mpirun ends the others.
static void *watch(void *unused) {
    if (inlay_ranks_watch() == 0)
        return unused;
    refuse_as_library();
    sleep(LAST_WORDS_SECONDS);
    _exit(EXIT_REFUSED);
}

static int join(const Arguments *arguments) {
    json_object *options = needed(json_object_new_object());
    option_pass(arguments, "rank-timeout", options, "timeout");
    option_pass(arguments, "memory", options, "memory");
    int rank = inlay_ranks_join(to_json(options));
    json_object_put(options);
    return rank;
}

// From here on, --memory stands for all the ranks' together.
static int lead(const Arguments *arguments) {
    put(arguments->values, "memory", json_object_new_uint64(inlay_ranks_memory()));
    pthread_t watcher;
    int status = pthread_create(&watcher, NULL, watch, NULL);
    if (status != 0)
        return refuse("cannot start a thread: %s", strerror(status));
    pthread_detach(watcher);
    return arguments->command->run(arguments);
}

// After SIGTERM, mpirun waits a second before it kills every rank, but only while none exits. Rank 0 needs that second
// to end its open requests.
static void linger(int number) {
    (void)number;
    sleep(LAST_WORDS_SECONDS);
    _exit(EXIT_REFUSED);
}

static int follow(const Arguments *arguments, int rank) {
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = linger}, NULL);
    inlay_model *model = open_model(arguments, FOR_FOLLOWING);
    int result = model ? 1 : -1;
    while (result == 1)
        result = inlay_ranks_follow(model);
    int status = result == 0 ? 0 : model ? refuse_as_library() : EXIT_REFUSED;
    char host[_POSIX_HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    if (status != 0)
        note("rank %d on %s cannot go on", rank, host);
    inlay_model_close(model);
    return status;
}

int run_on_ranks(const Arguments *arguments) {
    const Command *command = arguments->command;
    if (!option_given(arguments, "distributed"))
        return option_given(arguments, "rank-timeout") ? bad_usage(command, "--rank-timeout needs --distributed")
                                                       : command->run(arguments);
    if (!arguments->word_count)
        return bad_usage(command, "--distributed needs a MODEL");
    is_rank = true;
    int rank = join(arguments);
    int status = rank < 0 ? refuse_as_library() : rank == 0 ? lead(arguments) : follow(arguments, rank);
    fflush(stdout);
    alarm(LEAVING_SECONDS); // Open MPI would wait for ever for a rank that is lost just now.
    inlay_ranks_leave();
    return status;
}

// On mpirun's own machine, it is the parent.
bool input_is_typed(void) {
    if (!is_rank || isatty(STDIN_FILENO))
        return isatty(STDIN_FILENO);
    char path[64];
    find_parent_input(path, sizeof path);
    return strncmp(path, "/dev/pts/", strlen("/dev/pts/")) == 0 || strncmp(path, "/dev/tty", strlen("/dev/tty")) == 0;
}
