#include "backend/openvino/library.h"

#include <dlfcn.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/sizes.h"

#define LIBRARY "libopenvino_c.so"
enum { OLDEST_YEAR = 2026, OLDEST_RELEASE = 4 };

// Opens the last file that `pattern` matches within `folder`. NULL without an error if there is none.
static void *open_match(Text folder, const char *pattern, Error *error) {
    Buffer whole = {0};
    for (size_t i = 0; i < folder.length; i++)
        buffer_print(&whole, "%s%c", strchr("*?[\\", folder.data[i]) ? "\\" : "", folder.data[i]);
    glob_t found = {0};
    void *library = NULL;
    if (!buffer_print(&whole, "%s/" LIBRARY "*", pattern) || whole.failed)
        fail_memory(error);
    else if (glob(whole.data, 0, NULL, &found) == 0 &&
             !(library = dlopen(found.gl_pathv[found.gl_pathc - 1], RTLD_NOW)))
        error_set(error, "cannot load OpenVINO: %s", dlerror());
    globfree(&found);
    buffer_free(&whole);
    return library;
}

// Whatever pip installs for a Python in the PATH lies beside that folder.
static void *open_from_python(Error *error) {
    void *library = NULL;
    for (const char *path = getenv("PATH"); path && *path && !library && !failed(error);) {
        Text folder = {path, strcspn(path, ":")};
        if (*path == '/')
            library = open_match(folder, "/../lib/python3*/*-packages/openvino/libs", error);
        path += folder.length + (path[folder.length] == ':');
    }
    return library;
}

static void *open_library(Error *error) {
    static const char *const installs[] = {"/opt/intel/openvino*/runtime/lib/*", "/usr/lib", "/usr/lib64",
                                           "/usr/lib/*-linux-gnu"};
    const char *folder = getenv("INLAY_OPENVINO");
    if (folder && *folder) {
        void *library = open_match(text_of(folder), "", error);
        if (!library)
            error_set(error, "OpenVINO was not found: INLAY_OPENVINO is %s, which has no " LIBRARY, folder);
        return library;
    }
    void *library = dlopen(LIBRARY, RTLD_NOW);
    library = library ? library : open_from_python(error);
    for (size_t i = 0; !library && !failed(error) && i < COUNT_OF(installs); i++)
        library = open_match(text_of(""), installs[i], error);
    if (!library)
        error_set(error, "OpenVINO was not found: run `pip install openvino`, or set INLAY_OPENVINO to the folder "
                         "that holds " LIBRARY);
    return library;
}

static bool find_functions(void *library, OpenVino *ov, Error *error) {
#define LIST_FUNCTION(Result, name, ...) {"ov_" #name, (void *)&ov->name},
    const struct {
        const char *name;
        void *pointer;
    } functions[] = {EACH_OPENVINO_FUNCTION(LIST_FUNCTION)};
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        void *address = dlsym(library, functions[i].name);
        if (!address)
            return fail(error, "this OpenVINO lacks %s: Inlay needs %d.%d or later", functions[i].name, OLDEST_YEAR,
                        OLDEST_RELEASE);
        memcpy(functions[i].pointer, (const void *)&address, sizeof address);
    }
    return true;
}

static bool check_version(OpenVino *ov, Error *error) {
    OvVersion version;
    if (!openvino_check(ov, ov->get_openvino_version(&version), "tell its version", error))
        return false;
    snprintf(ov->version, sizeof ov->version, "%s", version.build);
    ov->version_free(&version);
    char *rest;
    long year = strtol(ov->version, &rest, 10), release = *rest ? strtol(rest + 1, NULL, 10) : 0;
    return year > OLDEST_YEAR || (year == OLDEST_YEAR && release >= OLDEST_RELEASE) ||
           fail(error, "OpenVINO %s is too old: Inlay needs %d.%d or later", ov->version, OLDEST_YEAR, OLDEST_RELEASE);
}

const OpenVino *openvino_load(Error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static OpenVino ov;
    pthread_mutex_lock(&lock);
    void *library = ov.core ? NULL : open_library(error);
    if (library && find_functions(library, &ov, error) && check_version(&ov, error))
        openvino_check(&ov, ov.core_create(&ov.core), "start", error);
    bool loaded = ov.core != NULL;
    pthread_mutex_unlock(&lock);
    return loaded ? &ov : NULL;
}

// Each layer that an exception passed has put a line with its place in front of the reason.
static void append_reason(const char *message, Buffer *reason) {
    while (message && *message) {
        Text line = {message, strcspn(message, "\n")};
        message += line.length + (message[line.length] == '\n');
        line = text_trim(line);
        bool is_place =
            text_starts_with(line, text_of("Exception from ")) || text_starts_with(line, text_of("Check '"));
        if (line.length && !(is_place && text_trim(text_of(message)).length))
            buffer_print(reason, " %.*s", (int)line.length, line.data);
    }
}

bool openvino_check(const OpenVino *ov, int status, const char *action, Error *error) {
    if (status == 0)
        return true;
    const char *message = ov->get_last_err_msg();
    Buffer reason = {0};
    append_reason(message, &reason);
    error_set(error, "OpenVINO cannot %s (status %d):%s", action, status, buffer_text(&reason).data);
    buffer_free(&reason);
    ov->free(message);
    return false;
}
