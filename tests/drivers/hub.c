// Calls the hub as a server would, and prints a path, or "error STATUS: MESSAGE", for each call.
//
//   hub resolve MODEL...   each on a thread of its own
//   hub find NAME
//   hub cancel NAME BYTES  pulls, and cancels once that much has come or it has to wait
#include "hub/hub.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_THREADS = 64 };

static void print_result(char *path, const HubError *error) {
    static const char *const statuses[] = {
        [HUB_OK] = "ok",     [HUB_BAD_NAME] = "bad name",   [HUB_NOT_FOUND] = "not found", [HUB_DENIED] = "denied",
        [HUB_BUSY] = "busy", [HUB_CANCELLED] = "cancelled", [HUB_FAILED] = "failed"};
    if (path)
        printf("%s\n", path);
    else
        printf("error %s: %s\n", statuses[error->status], error->message);
    free(path);
}

static void *resolve(void *model) {
    HubError error = {0};
    print_result(hub_resolve(model, NULL, &error), &error);
    return NULL;
}

static bool go_on(void *limit, const HubProgress *progress) {
    if (progress->done > progress->total)
        abort();
    return progress->done < *(uint64_t *)limit && !progress->waiting;
}

int main(int argc, char **argv) {
    HubError error = {0};
    if (argc == 3 && strcmp(argv[1], "find") == 0) {
        print_result(hub_find(argv[2], &error), &error);
    } else if (argc == 4 && strcmp(argv[1], "cancel") == 0) {
        uint64_t limit = strtoull(argv[3], NULL, 10);
        print_result(hub_pull(argv[2], &(HubWatcher){go_on, &limit}, &error), &error);
    } else if (argc > 2 && argc <= MAX_THREADS && strcmp(argv[1], "resolve") == 0) {
        pthread_t threads[MAX_THREADS];
        for (int i = 2; i < argc; i++)
            if (pthread_create(&threads[i], NULL, resolve, argv[i]) != 0)
                return 1;
        for (int i = 2; i < argc; i++)
            pthread_join(threads[i], NULL);
    } else {
        return 2;
    }
    return 0;
}
