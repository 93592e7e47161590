#include "hub/cache.h"

#include "hub/choice.h"
#include "hub/hexadecimal.h"
#include "hub/store.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FOLDER_PREFIX "models--"

static bool locate_root(Path *root, HubError *error) {
    static const Place places[] = {{"HF_HUB_CACHE", ""},
                                   {"HUGGINGFACE_HUB_CACHE", ""},
                                   {"HF_HOME", "/hub"},
                                   {"XDG_CACHE_HOME", "/huggingface/hub"},
                                   {"HOME", "/.cache/huggingface/hub"}};
    return path_from_environment(root, places, COUNT_OF(places), error);
}

bool cache_locate(Cache *cache, const RepositoryName *name, HubError *error) {
    Path root, folder;
    int owner = (int)strcspn(name->repository, "/");
    return locate_root(&root, error) &&
           path_format(&folder, error, FOLDER_PREFIX "%.*s--%s", owner, name->repository,
                       name->repository + owner + 1) &&
           path_format(&cache->folder, error, "%s/%s", root.text, folder.text) &&
           path_format(&cache->locks, error, "%s/.locks/%s", root.text, folder.text);
}

bool cache_use_commit(Cache *cache, const char *commit, HubError *error) {
    snprintf(cache->commit, sizeof cache->commit, "%s", commit);
    return path_format(&cache->snapshot, error, "%s/snapshots/%s", cache->folder.text, commit);
}

// Writing

bool cache_has(const Cache *cache, const File *file) {
    Path path;
    HubError ignored = {0};
    return path_format(&path, &ignored, "%s/%s", cache->snapshot.text, file->path) && path_has_size(&path, file->size);
}

bool cache_link(const Cache *cache, const File *file, HubError *error) {
    Path link, target, up = {"../../"};
    for (const char *slash = strchr(file->path, '/'); slash; slash = strchr(slash + 1, '/')) {
        Path higher;
        if (!path_format(&higher, error, "../%s", up.text))
            return false;
        up = higher;
    }
    if (!path_format(&link, error, "%s/%s", cache->snapshot.text, file->path) ||
        !path_format(&target, error, "%sblobs/%s", up.text, file->hash) || !path_make_parents(&link, error))
        return false;
    if (path_has_size(&link, file->size))
        return true;
    unlink(link.text);
    return symlink(target.text, link.text) == 0 || errno == EEXIST || hub_fail_system(error, "link", link.text);
}

// Readers see the old contents or the new.
static bool replace_file(const Cache *cache, const Path *path, const char *contents, HubError *error) {
    static atomic_uint serial;
    Path draft;
    if (!path_format(&draft, error, "%s/.draft-%d-%u", cache->folder.text, (int)getpid(), serial++) ||
        !path_make_parents(path, error))
        return false;
    FILE *file = fopen(draft.text, "we");
    if (!file)
        return hub_fail_system(error, "write", draft.text);
    fputs(contents, file);
    if (fclose(file) == 0 && rename(draft.text, path->text) == 0)
        return true;
    (void)hub_fail_system(error, "write", path->text);
    unlink(draft.text);
    return false;
}

static bool absence_path(const Cache *cache, const char *path, Path *mark, HubError *error) {
    return path_format(mark, error, "%s/.no_exist/%s/%s", cache->folder.text, cache->commit, path);
}

bool cache_mark_absent(const Cache *cache, const char *path, HubError *error) {
    Path mark;
    return absence_path(cache, path, &mark, error) && replace_file(cache, &mark, "", error);
}

bool cache_set_main(const Cache *cache, HubError *error) {
    Path path;
    return path_format(&path, error, "%s/refs/main", cache->folder.text) &&
           replace_file(cache, &path, cache->commit, error);
}

// Reading

// Other programs fetch single files. Weights without their template or sampling defaults would answer differently.
static bool has_side_files(const Cache *cache, const FileList *files, HubError *error) {
    Path path;
    if (!path_format(&path, error, "%s/trees/%s.json", cache->folder.text, cache->commit))
        return false;
    HubError lack = {0};
    json_object *tree = read_json_file(path.text, &lack);
    if (!hub_check_attempt(&lack, error))
        return false;
    json_object *all = field_of(tree, "files", json_type_object);
    bool whole = all || files_find(files, TOKENIZER_FILE) ||
                 (absence_path(cache, TOKENIZER_FILE, &path, error) && path_check_size(&path, 0, error));
    if (all) {
        json_object_object_foreach(all, name, entry) {
            (void)entry;
            whole = whole && (!is_side_file(name) || files_find(files, name));
        }
    }
    json_object_put(tree);
    return whole;
}

// False with no error where the snapshot does not hold all of the model.
static bool choose_whole(const Cache *cache, FileList *files, const RepositoryName *name, Path *model,
                         HubError *error) {
    HubError lack = {0};
    if (choose_model(files, name, &cache->snapshot, model, &lack))
        return !chooses_folder(files, name) || has_side_files(cache, files, error);
    if (lack.status == HUB_BAD_NAME)
        *error = lack;
    hub_check_attempt(&lack, error);
    return false;
}

static int compare_newest_first(const void *left, const void *right) {
    time_t first = ((const File *)left)->modified, second = ((const File *)right)->modified;
    return (first < second) - (first > second);
}

// Lists the snapshots, and marks as wanted those that no branch or tag names: main's earlier commits.
static bool read_snapshots(const Cache *cache, FileList *snapshots, char latest[SHA256_DIGITS], HubError *error) {
    Path path;
    FileList refs = {0};
    bool good = path_format(&path, error, "%s/snapshots", cache->folder.text) && folders_in(&path, snapshots, error) &&
                path_format(&path, error, "%s/refs", cache->folder.text) && files_under(&path, &refs, error);
    for (size_t i = 0; i < snapshots->count; i++)
        snapshots->files[i].wanted = is_hexadecimal(snapshots->files[i].path, SHA1_DIGITS);
    for (size_t i = 0; good && i < refs.count; i++) {
        char other[SHA256_DIGITS], *commit = strcmp(refs.files[i].path, "main") == 0 ? latest : other;
        good = path_format(&path, error, "%s/refs/%s", cache->folder.text, refs.files[i].path) &&
               read_first_line(&path, commit, SHA256_DIGITS, error);
        File *named = good ? files_find(snapshots, commit) : NULL;
        if (named)
            named->wanted = false;
    }
    files_free(&refs);
    if (snapshots->count)
        qsort(snapshots->files, snapshots->count, sizeof(File), compare_newest_first);
    return good;
}

// Looks at one snapshot, and says whether to go on to the next.
typedef bool Visit(const Cache *cache, FileList *files, bool is_main, void *context, HubError *error);

static bool visit_snapshot(Cache *cache, const char *commit, bool is_main, Visit *visit, void *context,
                           HubError *error) {
    FileList files = {0};
    bool more = cache_use_commit(cache, commit, error) && files_under(&cache->snapshot, &files, error) &&
                visit(cache, &files, is_main, context, error);
    files_free(&files);
    return more && error->status == HUB_OK;
}

// Main comes first. Its earlier commits follow, so that pulling one GGUF file does not hide one pulled before.
static void visit_snapshots(const RepositoryName *name, Visit *visit, void *context, HubError *error) {
    Cache cache;
    FileList snapshots = {0};
    char latest[SHA256_DIGITS] = "";
    bool more = cache_locate(&cache, name, error) && read_snapshots(&cache, &snapshots, latest, error) &&
                is_hexadecimal(latest, SHA1_DIGITS) && visit_snapshot(&cache, latest, true, visit, context, error);
    for (size_t i = 0; more && i < snapshots.count; i++)
        if (snapshots.files[i].wanted)
            more = visit_snapshot(&cache, snapshots.files[i].path, false, visit, context, error);
    files_free(&snapshots);
}

typedef struct {
    const RepositoryName *name;
    Path *model;
    bool found;
} Search;

static bool search_snapshot(const Cache *cache, FileList *files, bool is_main, void *context, HubError *error) {
    Search *search = context;
    if (is_main || !chooses_folder(files, search->name))
        search->found = choose_whole(cache, files, search->name, search->model, error);
    return !search->found;
}

bool cache_find(const RepositoryName *name, Path *model, HubError *error) {
    Search search = {.name = name, .model = model};
    visit_snapshots(name, search_snapshot, &search, error);
    return search.found;
}

typedef struct {
    RepositoryName name;
    HubList *list;
} Listing;

static void list_if_whole(const Cache *cache, FileList *files, const Listing *listing, HubError *error) {
    const RepositoryName *name = &listing->name;
    Path path, full;
    if (!choose_whole(cache, files, name, &path, error) ||
        !path_format(&full, error, "%s%s%s", name->repository, name->tag ? ":" : "", name->tag ? name->tag : ""))
        return;
    HubModel model = {.name = full.text, .path = path.text, .store = "huggingface"};
    for (const File *file = files->files; file < files->files + files->count; file++) {
        model.bytes += file->wanted ? file->size : 0;
        if (file->wanted && file->modified > model.modified)
            model.modified = file->modified;
    }
    list_add(listing->list, model, error);
}

static bool list_snapshot(const Cache *cache, FileList *files, bool is_main, void *context, HubError *error) {
    Listing listing = *(Listing *)context;
    if (is_main && chooses_folder(files, &listing.name))
        list_if_whole(cache, files, &listing, error);
    Path tag;
    listing.name.tag = tag.text;
    for (size_t i = 0; i < files->count; i++)
        if (gguf_tag(files, &files->files[i], &tag))
            list_if_whole(cache, files, &listing, error);
    return true;
}

static bool parse_folder_name(const char *folder, Path *text, RepositoryName *name, HubError *error) {
    if (!has_prefix(folder, FOLDER_PREFIX))
        return false;
    const char *owner = folder + strlen(FOLDER_PREFIX), *dashes = strstr(owner, "--");
    return dashes && path_format(text, error, "%.*s/%s", (int)(dashes - owner), owner, dashes + 2) &&
           repository_name_parse(text->text, name);
}

bool cache_list(HubList *list, HubError *error) {
    Path root, text;
    FileList folders = {0};
    if (locate_root(&root, error))
        folders_in(&root, &folders, error);
    for (size_t i = 0; i < folders.count && error->status == HUB_OK; i++) {
        Listing listing = {.list = list};
        if (parse_folder_name(folders.files[i].path, &text, &listing.name, error))
            visit_snapshots(&listing.name, list_snapshot, &listing, error);
    }
    files_free(&folders);
    return error->status == HUB_OK;
}
