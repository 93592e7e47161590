// The functions of libc that may be made to fail. Libraries' calls come here too, as do libc's own allocations.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses)
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "faults/faults.h"

#define EXPORTED __attribute__((visibility("default")))
#define REAL(name)                                  \
    ({                                              \
        static void *_Atomic real;                  \
        (__typeof__(&name))find_real(&real, #name); \
    })

static void *find_real(void *_Atomic *known, const char *name) {
    if (!atomic_load(known))
        atomic_store(known, dlsym(RTLD_NEXT, name));
    return atomic_load(known);
}

// Memory

// The dynamic linker keeps some for the threads to come.
static bool is_counted(const void *site) {
    enum { LINKER_BYTES = 192 << 10 };
    return (uintptr_t)site - getauxval(AT_BASE) >= LINKER_BYTES;
}

static void *count_block(void *block, const void *site) {
    held.blocks += block && is_counted(site);
    return block;
}

#define ALLOCATING(name, parameters, arguments)                                                                \
    EXPORTED void *name parameters {                                                                           \
        return STRIKES(#name, ENOMEM) ? NULL : count_block(REAL(name) arguments, __builtin_return_address(0)); \
    }

ALLOCATING(malloc, (size_t size), (size))
ALLOCATING(calloc, (size_t count, size_t size), (count, size))
ALLOCATING(aligned_alloc, (size_t alignment, size_t size), (alignment, size))

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size) {
    int status = STRIKES("posix_memalign", ENOMEM) ? ENOMEM : REAL(posix_memalign)(block, alignment, size);
    held.blocks += status == 0;
    return status;
}

EXPORTED void *realloc(void *block, size_t size) {
    if (STRIKES("realloc", ENOMEM))
        return NULL;
    held.blocks += !block && is_counted(__builtin_return_address(0));
    return REAL(realloc)(block, size);
}

EXPORTED void free(void *block) {
    held.blocks -= block && is_counted(__builtin_return_address(0));
    REAL(free)(block);
}

static int64_t pages_in(size_t size) {
    return (int64_t)(size + getpagesize() - 1) / getpagesize();
}

EXPORTED void *mmap(void *start, size_t size, int protection, int flags, int descriptor, off_t offset) {
    if (STRIKES("mmap", ENOMEM))
        return MAP_FAILED;
    held.pages += flags & MAP_SHARED && descriptor < 0 ? 0 : pages_in(size); // The supervisor's own is left out.
    return REAL(mmap)(start, size, protection, flags, descriptor, offset);
}

EXPORTED int munmap(void *start, size_t size) {
    held.pages -= pages_in(size);
    return REAL(munmap)(start, size);
}

// Threads

EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    int status = STRIKES("pthread_create", EAGAIN) ? EAGAIN : REAL(pthread_create)(thread, attributes, run, argument);
    held.threads += status == 0;
    return status;
}

EXPORTED int pthread_join(pthread_t thread, void **result) {
    held.threads--;
    return REAL(pthread_join)(thread, result);
}

// Files

#define FAILING(Result, failure, name, parameters, arguments)        \
    EXPORTED Result name parameters {                                \
        return STRIKES(#name, EIO) ? failure : REAL(name) arguments; \
    }

// clang-format off
FAILING(int, -1, access, (const char *path, int mode), (path, mode))
FAILING(int, -1, stat, (const char *path, struct stat *status), (path, status))
FAILING(int, -1, lstat, (const char *path, struct stat *status), (path, status))
FAILING(int, -1, fstat, (int file, struct stat *status), (file, status))
FAILING(int, -1, fstatat, (int folder, const char *path, struct stat *status, int flags), (folder, path, status, flags))
FAILING(int, -1, statvfs, (const char *path, struct statvfs *status), (path, status))
FAILING(char *, NULL, realpath, (const char *path, char *resolved), (path, resolved))
FAILING(ssize_t, -1, read, (int file, void *bytes, size_t size), (file, bytes, size))
FAILING(ssize_t, -1, pread, (int file, void *bytes, size_t size, off_t at), (file, bytes, size, at))
FAILING(ssize_t, -1, write, (int file, const void *bytes, size_t size), (file, bytes, size))
FAILING(ssize_t, -1, pwrite, (int file, const void *bytes, size_t size, off_t at), (file, bytes, size, at))
FAILING(int, -1, fallocate, (int file, int mode, off_t at, off_t size), (file, mode, at, size))
FAILING(int, -1, ftruncate, (int file, off_t size), (file, size))
FAILING(int, -1, fsync, (int file), (file))
FAILING(int, -1, fdatasync, (int file), (file))
FAILING(int, -1, flock, (int file, int operation), (file, operation))
FAILING(int, -1, rename, (const char *from, const char *to), (from, to))
FAILING(int, -1, symlink, (const char *target, const char *path), (target, path))
FAILING(int, -1, mkdir, (const char *path, mode_t mode), (path, mode))
FAILING(int, -1, mkostemp, (char *pattern, int flags), (pattern, flags))
FAILING(int, -1, socket, (int family, int type, int protocol), (family, type, protocol))
FAILING(int, -1, getentropy, (void *bytes, size_t size), (bytes, size))
FAILING(FILE *, NULL, fopen, (const char *path, const char *mode), (path, mode))
FAILING(DIR *, NULL, opendir, (const char *path), (path))
FAILING(struct dirent *, NULL, readdir, (DIR *folder), (folder))
FAILING(int, -1, scandir, (const char *path, struct dirent ***entries, int (*keeps)(const struct dirent *),
                           int (*compare)(const struct dirent **, const struct dirent **)), (path, entries, keeps, compare))
// clang-format on

EXPORTED int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    int mode = flags & O_CREAT ? va_arg(arguments, int) : 0;
    va_end(arguments);
    return STRIKES("open", EIO) ? -1 : REAL(open)(path, flags, mode);
}

static size_t spoil(FILE *stream) {
    stream->_flags |= _IO_ERR_SEEN;
    return 0;
}

EXPORTED size_t fread(void *items, size_t size, size_t count, FILE *stream) {
    return STRIKES("fread", EIO) ? spoil(stream) : REAL(fread)(items, size, count, stream);
}

EXPORTED char *fgets(char *line, int size, FILE *stream) {
    return STRIKES("fgets", EIO) && !spoil(stream) ? NULL : REAL(fgets)(line, size, stream);
}

// A stream in memory fails only for want of memory, and a message on the standard error has nowhere else to go.
static bool is_output_file(FILE *stream) {
    return stream != stderr && stream->_fileno >= 0;
}

EXPORTED size_t fwrite(const void *items, size_t size, size_t count, FILE *stream) {
    return is_output_file(stream) && STRIKES("fwrite", EIO) ? spoil(stream) : REAL(fwrite)(items, size, count, stream);
}

EXPORTED int fclose(FILE *stream) {
    bool flushes = is_output_file(stream) && __fpending(stream);
    if (!flushes || !STRIKES("fclose", EIO))
        return REAL(fclose)(stream);
    __fpurge(stream);
    REAL(fclose)(stream);
    errno = EIO;
    return EOF;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses)
