#include "hub/store.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool list_add(HubList *list, HubModel model, HubError *error) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->models[i].name, model.name) == 0)
            return true;
    HubModel *grown = realloc(list->models, (list->count + 1) * sizeof *grown);
    if (!grown)
        return hub_fail_memory(error);
    list->models = grown;
    model.name = strdup(model.name);
    model.path = strdup(model.path);
    if (!model.name || !model.path) {
        free(model.name);
        free(model.path);
        return hub_fail_memory(error);
    }
    list->models[list->count++] = model;
    return true;
}

static int compare_names(const void *left, const void *right) {
    return strcasecmp(((const HubModel *)left)->name, ((const HubModel *)right)->name);
}

bool hub_list(HubList *list, HubError *error) {
    *list = (HubList){0};
    if (!cache_list(list, error) || !ollama_list(list, error))
        return false;
    if (list->count)
        qsort(list->models, list->count, sizeof(HubModel), compare_names);
    return true;
}

void hub_list_free(HubList *list) {
    for (size_t i = 0; i < list->count; i++) {
        free(list->models[i].name);
        free(list->models[i].path);
    }
    free(list->models);
    *list = (HubList){0};
}
