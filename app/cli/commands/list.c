#include "cli/command.h"
#include "cli/console.h"
#include "cli/size.h"
#include "cli/values.h"
#include "hub/hub.h"

#include <stdlib.h>
#include <string.h>

static void print_table(const HubList *list) {
    if (list->count == 0) {
        fputs("No models yet. Try `inlay pull HuggingFaceTB/SmolLM2-360M-Instruct`.\n", stderr);
        return;
    }
    int width = (int)strlen("NAME");
    for (size_t i = 0; i < list->count; i++)
        if ((int)strlen(list->models[i].name) > width)
            width = (int)strlen(list->models[i].name);
    printf("%-*s  %7s  %-10s  %s\n", width, "NAME", "SIZE", "MODIFIED", "STORE");
    for (size_t i = 0; i < list->count; i++) {
        const HubModel *model = &list->models[i];
        char date[32] = "";
        struct tm local;
        if (localtime_r(&model->modified, &local))
            strftime(date, sizeof date, "%Y-%m-%d", &local);
        show_text(stdout, model->name, strlen(model->name));
        printf("%*s  %7s  %-10s  %s\n", width - (int)strlen(model->name), "", size_text(model->bytes).text, date,
               model->store);
    }
}

static void print_json(const HubList *list) {
    json_object *array = needed(json_object_new_array());
    for (size_t i = 0; i < list->count; i++) {
        const HubModel *model = &list->models[i];
        json_object *entry = needed(json_object_new_object());
        put(entry, "name", json_object_new_string(model->name));
        put(entry, "path", json_object_new_string(model->path));
        put(entry, "store", json_object_new_string(model->store));
        put(entry, "bytes", json_object_new_uint64(model->bytes));
        put(entry, "modified", json_object_new_int64(model->modified));
        append(array, entry);
    }
    puts(to_pretty_json(array));
    json_object_put(array);
}

static int list_models(const Arguments *arguments) {
    HubList list;
    HubError error = {0};
    bool listed = hub_list(&list, &error);
    if (listed && option_given(arguments, "json"))
        print_json(&list);
    else if (listed)
        print_table(&list);
    hub_list_free(&list);
    return listed ? EXIT_SUCCESS : refuse("%s", error.message);
}

static const Option options[] = {
    {.name = "json", .kind = OPTION_FLAG, .help = "print JSON, with paths and exact sizes"},
    {0},
};

const Command list_command = {
    .name = "list",
    .usage = "",
    .summary = "List the models in Hugging Face's cache and Ollama's store",
    .options = {options},
    .run = list_models,
};
