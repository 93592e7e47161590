#include "hub/files.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

File *files_add(FileList *list, const char *path, uint64_t size, HubError *error) {
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->capacity + 16;
        File *grown = realloc(list->files, capacity * sizeof *grown);
        if (!grown)
            return hub_out_of_memory(error);
        list->files = grown;
        list->capacity = capacity;
    }
    char *copy = copy_text(path, error);
    if (!copy)
        return NULL;
    list->files[list->count] = (File){.path = copy, .size = size};
    return &list->files[list->count++];
}

static int compare_with_path(const void *path, const void *file) {
    return strcmp(path, ((const File *)file)->path);
}

static int compare_files(const void *left, const void *right) {
    return compare_with_path(((const File *)left)->path, right);
}

void files_sort(FileList *list) {
    if (list->count)
        qsort(list->files, list->count, sizeof(File), compare_files);
}

File *files_find(const FileList *list, const char *path) {
    return list->count ? bsearch(path, list->files, list->count, sizeof(File), compare_with_path) : NULL;
}

void files_free(FileList *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->files[i].path);
    free(list->files);
    *list = (FileList){0};
}

static bool walk(const Path *folder, int kind, FileList *list, HubError *error) {
    Path root;
    if (!path_format(&root, error, "%s/.", folder->text)) // Ends in a known way, however the folder was spelled.
        return false;
    FTS *tree = fts_open((char *[]){root.text, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    if (!tree)
        return hub_fail_system(error, "read", folder->text);
    bool good = true;
    for (FTSENT *entry; good && (entry = fts_read(tree));) {
        if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS) {
            errno = entry->fts_errno;
            good = hub_check_errno(entry->fts_path, error);
        }
        if (entry->fts_level == 0 || entry->fts_info != kind)
            continue;
        if (kind == FTS_D)
            fts_set(tree, entry, FTS_SKIP);
        File *file = files_add(list, entry->fts_path + strlen(root.text) + 1, entry->fts_statp->st_size, error);
        if ((good = file))
            file->modified = entry->fts_statp->st_mtime;
    }
    good = good && hub_check_errno(folder->text, error); // At the true end, fts_read clears errno.
    fts_close(tree);
    files_sort(list);
    return good;
}

bool files_under(const Path *folder, FileList *list, HubError *error) {
    return walk(folder, FTS_F, list, error);
}

bool folders_in(const Path *folder, FileList *list, HubError *error) {
    return walk(folder, FTS_D, list, error);
}
