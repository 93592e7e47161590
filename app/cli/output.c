#include "cli/output.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/values.h"
#include "private/macros.h"

static const int fatal_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGXFSZ};
static const char *_Atomic unfinished;

static void remove_unfinished(void) {
    if (unfinished)
        unlink(unfinished);
}

static void remove_and_die(int number) {
    remove_unfinished();
    raise(number);
}

static void remove_if_ended(const char *path) {
    unfinished = path;
    atexit(remove_unfinished); // For when memory runs out.
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        struct sigaction old, removal = {.sa_handler = remove_and_die, .sa_flags = SA_RESETHAND};
        if (sigaction(fatal_signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(fatal_signals[i], &removal, NULL);
    }
}

static bool finish(Output *output, bool succeeded) {
    unfinished = NULL;
    free(output->path);
    free(output->partial_path);
    return succeeded;
}

bool output_open(Output *output, const char *path) {
    *output = (Output){.name = path};
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) {
        output->file = fopen(path, "wb");
    } else if ((output->path = exists ? realpath(path, NULL) : strdup(path))) { // A link stays a link.
        output->partial_path = print_new("%s.%d.partial", output->path, (int)getpid());
        remove_if_ended(output->partial_path);
        output->file = fopen(output->partial_path, "wbx");
        if (output->file && exists)
            fchmod(fileno(output->file), old.st_mode & 0777);
    }
    return output->file || finish(output, !refuse("cannot write %s: %s", path, strerror(errno)));
}

// NumPy's format 1.0: a magic string, the header's length, and a Python dictionary padded to a multiple of 64 bytes.
void output_numpy_header(Output *output, int rows, int columns) {
    char header[128 - 10];
    snprintf(header, sizeof header, "{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d), }", rows, columns);
    fprintf(output->file, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, (int)sizeof header, 0, (int)sizeof header - 1, header);
}

bool output_close(Output *output, bool whole) {
    bool written = !ferror(output->file);
    written = fclose(output->file) == 0 && written;
    if (whole && !(written && (!output->path || rename(output->partial_path, output->path) == 0)))
        whole = !refuse("cannot write %s: %s", output->name, strerror(errno));
    if (!whole && output->path)
        unlink(output->partial_path);
    return finish(output, whole);
}
