#include "hub/blob.h"
#include "hub/choice.h"
#include "hub/hexadecimal.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>

enum { MAX_LISTING_PAGES = 1000, MAX_FILES = 1000 * 1000 };

typedef struct {
    RepositoryName name;
    Client client;
    Cache cache;
    FileList files;
} Pull;

static bool refuse_listing(const Pull *pull, HubError *error) {
    return hub_fail(error, HUB_FAILED, "the hub's description of %s is malformed", pull->name.repository);
}

// Everything after this names the commit, so a push during the download cannot mix two versions.
static bool find_commit(Pull *pull, HubError *error) {
    Path query = {""};
    json_object *revision = client_get_json(&pull->client, "revision/main", &query, error);
    const char *commit = text_field(revision, "sha");
    bool good = is_hexadecimal(commit, SHA1_DIGITS) ? cache_use_commit(&pull->cache, commit, error)
                                                    : refuse_listing(pull, error);
    json_object_put(revision);
    return good;
}

static bool add_page(Pull *pull, json_object *page, HubError *error) {
    if (!json_object_is_type(page, json_type_array))
        return refuse_listing(pull, error);
    for (size_t i = 0; i < json_object_array_length(page); i++) {
        json_object *entry = json_object_array_get_idx(page, i), *large = field_of(entry, "lfs", json_type_object);
        if (strcmp(text_field(entry, "type"), "file") != 0)
            continue;
        json_object *size = field_of(large ? large : entry, "size", json_type_int);
        if (!size || json_object_get_int64(size) < 0)
            return refuse_listing(pull, error);
        File *file = files_add(&pull->files, text_field(entry, "path"), json_object_get_int64(size), error);
        if (!file)
            return false;
        snprintf(file->hash, sizeof file->hash, "%s", text_field(large ? large : entry, "oid"));
    }
    return true;
}

static bool list_files(Pull *pull, HubError *error) {
    Path route, query = {"recursive=true"};
    bool good = path_format(&route, error, "tree/%s", pull->cache.commit);
    for (int pages = 0; good && query.text[0]; pages++) {
        if (pages == MAX_LISTING_PAGES || pull->files.count > MAX_FILES)
            return hub_fail(error, HUB_FAILED, "%s's list of files is over the limit of %d pages or %d files",
                            pull->name.repository, MAX_LISTING_PAGES, MAX_FILES);
        json_object *page = client_get_json(&pull->client, route.text, &query, error);
        good = add_page(pull, page, error);
        json_object_put(page);
    }
    files_sort(&pull->files);
    return good;
}

static bool stays_inside(const char *path) {
    for (const char *letter = path; *letter; letter++)
        if (iscntrl((unsigned char)*letter))
            return false;
    for (const char *part = path;; part++) {
        size_t length = strcspn(part, "/");
        if (strspn(part, ".") == length)
            return false;
        part += length;
        if (!*part)
            return true;
    }
}

static bool validate(const Pull *pull, const File *file, HubError *error) {
    if (file->hash[0] == '*') { // The hub masks a gated file's hash.
        client_refuse_gated(&pull->client, error);
        return false;
    }
    if (!stays_inside(file->path))
        return hub_fail(error, HUB_FAILED, "%s lists an unsafe file name: %s", pull->name.repository, file->path);
    return is_hexadecimal(file->hash, SHA1_DIGITS) || is_hexadecimal(file->hash, SHA256_DIGITS) ||
           refuse_listing(pull, error);
}

static bool check_room(const Pull *pull, double needed, HubError *error) {
    struct statvfs disk;
    if (!path_make_parents(&pull->cache.snapshot, error))
        return false;
    if (statvfs(pull->cache.folder.text, &disk) != 0 || disk.f_blocks == 0) // Some network file systems do not tell.
        return true;
    double room = (double)disk.f_bavail * (double)disk.f_frsize;
    return needed <= room || hub_fail(error, HUB_FAILED, "%s needs %.0f MB more, but %s has room for %.0f MB",
                                      pull->name.repository, needed / 1e6, pull->cache.folder.text, room / 1e6);
}

// Leaves wanted only what the snapshot lacks.
static bool plan(Pull *pull, HubError *error) {
    double needed = 0;
    pull->client.progress = (HubProgress){0};
    for (size_t i = 0; i < pull->files.count; i++) {
        File *file = &pull->files.files[i];
        if (file->wanted && !validate(pull, file, error))
            return false;
        file->wanted = file->wanted && !cache_has(&pull->cache, file);
        if (file->wanted) {
            pull->client.progress.total += file->size;
            needed += (double)(file->size - blob_bytes_held(&pull->cache, file));
        }
    }
    return check_room(pull, needed, error);
}

// Weights come last, so a snapshot that has them all has everything.
static bool fetch_wanted(Pull *pull, HubError *error) {
    if (!plan(pull, error))
        return false;
    for (int weights = 0; weights <= 1; weights++) {
        for (size_t i = 0; i < pull->files.count; i++) {
            const File *file = &pull->files.files[i];
            if (file->wanted && (is_side_file(file->path) || is_image_encoder(file->path)) != weights &&
                !blob_fetch(&pull->client, &pull->cache, file, error))
                return false;
        }
    }
    return true;
}

// The index says which shards there are, so it comes before the choice.
static bool prepare_folder(Pull *pull, HubError *error) {
    if (!chooses_folder(&pull->files, &pull->name))
        return true;
    File *index = shard_index(&pull->files);
    if (index)
        index->wanted = true;
    return fetch_wanted(pull, error) &&
           (files_find(&pull->files, TOKENIZER_FILE) || cache_mark_absent(&pull->cache, TOKENIZER_FILE, error));
}

char *hub_pull(const char *name, const HubWatcher *watcher, HubError *error) {
    Pull pull = {0};
    Path model;
    if (!repository_name_parse(name, &pull.name)) {
        hub_error_set(error, HUB_BAD_NAME, "'%.300s' is not a Hugging Face name: write owner/name or owner/name:Q4_K_M",
                      name);
        return NULL;
    }
    bool good = client_open(&pull.client, pull.name.repository, watcher, error) &&
                cache_locate(&pull.cache, &pull.name, error) && find_commit(&pull, error) && list_files(&pull, error) &&
                prepare_folder(&pull, error) &&
                choose_model(&pull.files, &pull.name, &pull.cache.snapshot, &model, error) &&
                fetch_wanted(&pull, error) && cache_set_main(&pull.cache, error);
    client_close(&pull.client);
    files_free(&pull.files);
    return good ? copy_text(model.text, error) : NULL;
}
