#include "hub/blob.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hub/hexadecimal.h"

typedef struct {
    Path whole, partial, lock;
} BlobPaths;

static bool locate(const Cache *cache, const File *file, BlobPaths *paths, HubError *error) {
    return path_format(&paths->whole, error, "%s/blobs/%s", cache->folder.text, file->hash) &&
           path_format(&paths->partial, error, "%s.incomplete", paths->whole.text) &&
           path_format(&paths->lock, error, "%s/%s.lock", cache->locks.text, file->hash);
}

uint64_t blob_bytes_held(const Cache *cache, const File *file) {
    BlobPaths paths;
    HubError ignored = {0};
    struct stat status;
    if (!locate(cache, file, &paths, &ignored))
        return 0;
    if (path_has_size(&paths.whole, file->size))
        return file->size;
    return stat(paths.partial.text, &status) == 0 && (uint64_t)status.st_size <= file->size ? status.st_size : 0;
}

// The descriptor that holds the lock, or -1.
static int take_lock(Client *client, const Path *path, HubError *error) {
    do {
        int descriptor = open(path->text, O_RDWR | O_CREAT | O_CLOEXEC, 0664);
        struct stat status;
        bool held = descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) == 0 && fstat(descriptor, &status) == 0;
        if (held && status.st_nlink > 0) // Python's filelock may remove the file as it lets go.
            return descriptor;
        if (!held && errno != EWOULDBLOCK)
            (void)hub_fail_system(error, "lock", path->text);
        if (descriptor >= 0)
            close(descriptor);
    } while (error->status == HUB_OK && client_wait(client, 1, error));
    return -1;
}

typedef struct {
    Sink sink;
    Client *client;
    const File *file;
    const char *path;
    int descriptor; // Appends.
    EVP_MD_CTX *digest;
} Download;

static bool start_digest(Download *download, HubError *error) {
    bool is_git = strlen(download->file->hash) == SHA1_DIGITS;
    char header[32];
    int length = snprintf(header, sizeof header, "blob %" PRIu64, download->file->size) + 1;
    return (EVP_DigestInit_ex(download->digest, is_git ? EVP_sha1() : EVP_sha256(), NULL) &&
            EVP_DigestUpdate(download->digest, header, is_git ? length : 0)) ||
           hub_fail(error, HUB_FAILED, "OpenSSL cannot compute the hash of %s", download->file->path);
}

static bool digest_matches(Download *download) {
    unsigned char bytes[EVP_MAX_MD_SIZE];
    char text[2 * EVP_MAX_MD_SIZE + 1] = "";
    unsigned length = 0;
    EVP_DigestFinal_ex(download->digest, bytes, &length);
    write_hexadecimal(text, bytes, length);
    return strcmp(text, download->file->hash) == 0;
}

static void count_bytes(Download *download, const char *data, size_t size) {
    EVP_DigestUpdate(download->digest, data, size);
    download->sink.length += size;
    download->client->progress.done += size;
}

static bool download_clear(Sink *sink, HubError *error) {
    Download *download = (Download *)sink;
    download->client->progress.done -= sink->length;
    sink->length = 0;
    return (ftruncate(download->descriptor, 0) == 0 || hub_fail_system(error, "write", download->path)) &&
           start_digest(download, error);
}

static bool download_write(Sink *sink, const char *data, size_t size, HubError *error) {
    Download *download = (Download *)sink;
    if (size > download->file->size - sink->length)
        return download_clear(sink, error) &&
               hub_fail(error, HUB_FAILED, "the hub sent more of %s than its %" PRIu64 " bytes", download->file->path,
                        download->file->size);
    while (size > 0) {
        ssize_t written = write(download->descriptor, data, size);
        if (written < 0)
            return hub_fail_system(error, "write", download->path);
        count_bytes(download, data, written);
        download->client->progress.received += written;
        data += written;
        size -= written;
    }
    return true;
}

static bool read_earlier_bytes(Download *download, HubError *error) {
    char chunk[1 << 16];
    for (ssize_t size; (size = read(download->descriptor, chunk, sizeof chunk)) != 0;) {
        if (size < 0)
            return hub_fail_system(error, "read", download->path);
        if ((uint64_t)size > download->file->size - download->sink.length)
            return download_clear(&download->sink, error);
        count_bytes(download, chunk, size);
        if (!client_report(download->client, error))
            return false;
    }
    return true;
}

static bool complete(Download *download, const char *commit, HubError *error) {
    const File *file = download->file;
    Sink *sink = &download->sink;
    // The second round is for when the earlier bytes were the bad ones.
    for (bool resumed = sink->length > 0;; resumed = false) {
        if (sink->length < file->size && !client_get_file(download->client, commit, file->path, sink, error))
            return false;
        uint64_t length = sink->length;
        if (length == file->size && digest_matches(download))
            return true;
        if (!download_clear(sink, error))
            return false;
        if (resumed)
            continue;
        if (length < file->size)
            return hub_fail(error, HUB_FAILED, "the hub sent %" PRIu64 " bytes of %s, which has %" PRIu64, length,
                            file->path, file->size);
        return hub_fail(error, HUB_FAILED, "%s arrived damaged: its hash is not the one that the hub lists",
                        file->path);
    }
}

static bool download_blob(Client *client, const Cache *cache, const File *file, const BlobPaths *paths,
                          HubError *error) {
    const char *path = paths->partial.text;
    Download download = {
        {.size = file->size, .write = download_write, .clear = download_clear}, client, file, path, -1, NULL};
    download.descriptor = open(path, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (download.descriptor < 0)
        return hub_fail_system(error, "write", path);
    download.digest = EVP_MD_CTX_new();
    bool good = (download.digest || hub_fail_memory(error)) && start_digest(&download, error) &&
                read_earlier_bytes(&download, error) && complete(&download, cache->commit, error);
    // Without the sync, a power cut could leave the name on a file of zeros.
    if (good && (fsync(download.descriptor) != 0 || rename(path, paths->whole.text) != 0))
        good = hub_fail_system(error, "write", paths->whole.text);
    if (!good && lseek(download.descriptor, 0, SEEK_END) == 0)
        unlink(path);
    EVP_MD_CTX_free(download.digest);
    close(download.descriptor);
    return good;
}

bool blob_fetch(Client *client, const Cache *cache, const File *file, HubError *error) {
    BlobPaths paths;
    if (!locate(cache, file, &paths, error) || !path_make_parents(&paths.lock, error) ||
        !path_make_parents(&paths.whole, error))
        return false;
    client->progress.file = file->path;
    int lock = take_lock(client, &paths.lock, error);
    if (lock < 0)
        return false;
    bool present = path_has_size(&paths.whole, file->size);
    if (present)
        client->progress.done += file->size;
    bool good = (present || download_blob(client, cache, file, &paths, error)) && cache_link(cache, file, error);
    close(lock);
    return good && client_report(client, error);
}
