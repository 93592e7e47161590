#include "runtime/ranks/team.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/processor.h"
#include "base/sizes.h"
#include "private/system.h"
#include "runtime/ranks/identity.h"

static struct {
    Team team;
    const Link *link; // Once Open MPI has started.
    bool has_tried;
    atomic_bool has_joined;
    pthread_mutex_t lock;
    pthread_cond_t ended;
    Error loss;
} own = {.lock = PTHREAD_MUTEX_INITIALIZER, .ended = PTHREAD_COND_INITIALIZER};

Team *team_find(void) {
    return own.has_joined ? &own.team : NULL;
}

// The module lies beside the program or library that holds this code.
static const Link *load_link(Error *error) {
    char path[PATH_MAX + sizeof LINK_MODULE];
    if (!realpath(own_code_file(), path))
        path[0] = '\0';
    char *slash = strrchr(path, '/');
    memcpy(slash ? slash + 1 : path, LINK_MODULE, sizeof LINK_MODULE);
    // Open MPI's own plugins need its symbols to be global.
    void *module = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    const Link *link = module ? dlsym(module, LINK_SYMBOL) : NULL;
    if (!link)
        error_set(error, "several ranks need Open MPI: install libopenmpi-dev and openmpi-bin, and run make (%s)",
                  dlerror());
    return link;
}

// Unless it is told otherwise, mpirun binds a rank to one core or one socket, which suits a rank for each core.
// Returns whether the rank stays bound.
static bool undo_default_binding(void) {
    static const char *const choices[] = {"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_hwloc_base_cpu_set",
                                          "OMPI_MCA_hwloc_base_cpu_list", "OMPI_MCA_orte_rankfile"};
    const char *mapping = getenv("OMPI_MCA_rmaps_base_mapping_policy");
    bool is_chosen = mapping && strcasestr(mapping, "pe=");
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        is_chosen |= getenv(choices[i]) != NULL;
    if (!getenv("OMPI_MCA_orte_bound_at_launch"))
        return false;
    return is_chosen || !allow_every_core();
}

static void report_loss(int rank, const char *cause) {
    const char *host = own.has_joined ? own.team.members[rank].host : "";
    pthread_mutex_lock(&own.lock);
    error_set(&own.loss, "rank %d%s%s is lost: %s", rank, *host ? " on " : "", host, cause);
    pthread_cond_broadcast(&own.ended);
    pthread_mutex_unlock(&own.lock);
}

bool team_watch(Error *error) {
    pthread_mutex_lock(&own.lock);
    while (own.has_joined && !failed(&own.loss))
        pthread_cond_wait(&own.ended, &own.lock);
    *error = own.loss;
    pthread_mutex_unlock(&own.lock);
    return !failed(error);
}

int64_t team_memory(const Team *team) {
    int64_t sum = 0;
    for (int rank = 0; rank < team->count; rank++)
        sum += team->members[rank].memory;
    return sum;
}

bool team_tell_all(Team *team, Tag tag, Error *error) {
    for (int rank = 1; rank < team->count; rank++)
        if (!courier_send_copy(team->courier, rank, tag, NULL, 0, error))
            return false;
    return true;
}

bool team_gather(Team *team, Tag tag, void *answers, size_t size, Error *error) {
    for (int i = 1; i < team->count; i++) {
        Message *message = courier_expect(team->courier, tag, size, error);
        if (!message)
            return false;
        memcpy((char *)answers + message->envelope.peer * size, message->bytes, size);
        free(message);
    }
    return true;
}

static bool meet(Team *team, int patience, Error *error) {
    const CourierOptions options = {own.link, team->rank, team->count, patience, report_loss};
    if (!(team->courier = courier_open(&options, error)))
        return false;
    if (team->rank > 0)
        return courier_send_copy(team->courier, 0, TAG_MEMBER, &team->members[team->rank], sizeof(Member), error);
    if (!team_gather(team, TAG_MEMBER, team->members, sizeof(Member), error))
        return false;
    for (int rank = 1; rank < team->count; rank++)
        if (team->members[rank].build != team->members[0].build)
            return fail(error, "rank %d on %s has a different build of Inlay than rank 0: copy one build to all", rank,
                        team->members[rank].host);
    return true;
}

bool team_join(const TeamOptions *options, Error *error) {
    Team *team = &own.team;
    const char *local_count = getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
    if (own.has_tried)
        return fail(error, "a process can join the ranks only once");
    if (!local_count)
        return fail(error, "this process is not one of several ranks: start it with Open MPI's mpirun");
    own.has_tried = true;
    int64_t neighbours = larger(1, strtol(local_count, NULL, 10));
    bool is_bound = undo_default_binding();
    team->threads = (int)larger(1, usable_cores() / (is_bound ? 1 : neighbours));
    const Link *link = load_link(error);
    if (!link || !link->start(&team->rank, &team->count))
        return fail(error, "Open MPI did not start");
    own.link = link;
    if (!(team->members = calloc(team->count, sizeof(Member))))
        return fail_memory(error);
    Member *member = &team->members[team->rank];
    member->build = build_digest();
    member->memory = options->memory ? options->memory : usable_memory() / 4 * 3 / neighbours;
    gethostname(member->host, sizeof member->host - 1);
    own.has_joined = team->count == 1 || meet(team, options->patience, error);
    return own.has_joined;
}

void team_leave(void) {
    Team *team = &own.team;
    // Open MPI waits for every rank to stop, so a rank that leaves alone just exits, and mpirun ends the others.
    bool together = team->count == 1;
    if (team->courier) {
        together = team->rank == 0 ? team_tell_all(team, TAG_STOP, &(Error){0}) : team->is_dismissed;
        together &= courier_close(team->courier);
    }
    if (own.link && together)
        own.link->stop();
    pthread_mutex_lock(&own.lock);
    own.has_joined = false;
    pthread_cond_broadcast(&own.ended);
    pthread_mutex_unlock(&own.lock);
    own.link = NULL;
    free(team->members);
    *team = (Team){0};
}
