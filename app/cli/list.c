#include "cli/command.h"
#include "cli/size.h"
#include "hub/hub.h"

#include <stdlib.h>
#include <string.h>

static int print_table(const HubList *list) {
    if (list->count == 0) {
        fputs("No models yet. Try `inlay pull HuggingFaceTB/SmolLM2-360M-Instruct`.\n", stderr);
        return EXIT_SUCCESS;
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
        printf("%-*s  %7s  %-10s  %s\n", width, model->name, size_text(model->bytes).text, date, model->store);
    }
    return EXIT_SUCCESS;
}

// Takes `value`, which is NULL where memory ran out. A NULL key appends to an array.
static bool put(json_object *parent, const char *key, json_object *value) {
    if (value && (key ? json_object_object_add(parent, key, value) : json_object_array_add(parent, value)) == 0)
        return true;
    json_object_put(value);
    return false;
}

static int print_json(const HubList *list) {
    json_object *array = json_object_new_array();
    bool good = array;
    for (size_t i = 0; good && i < list->count; i++) {
        const HubModel *model = &list->models[i];
        json_object *entry = json_object_new_object();
        good = put(array, NULL, entry) && put(entry, "name", json_object_new_string(model->name)) &&
               put(entry, "path", json_object_new_string(model->path)) &&
               put(entry, "store", json_object_new_string(model->store)) &&
               put(entry, "bytes", json_object_new_uint64(model->bytes)) &&
               put(entry, "modified", json_object_new_int64(model->modified));
    }
    int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    const char *text = good ? json_object_to_json_string_ext(array, style) : NULL;
    if (text)
        puts(text);
    int status = text ? EXIT_SUCCESS : refuse("out of memory");
    json_object_put(array);
    return status;
}

static int list_models(const Arguments *arguments) {
    HubList list;
    HubError error = {0};
    int (*print)(const HubList *) = option_given(arguments, "json") ? print_json : print_table;
    int status = hub_list(&list, &error) ? print(&list) : refuse("%s", error.message);
    hub_list_free(&list);
    return status;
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
