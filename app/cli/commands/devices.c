#include <stdio.h>

#include "cli/model.h"
#include "cli/values.h"

static void print_table(json_object *facts) {
    json_object *devices = member(facts, "devices");
    printf("%-16s  %s\n", "BACKEND", "DEVICE");
    for (size_t i = 0; i < json_object_array_length(devices); i++) {
        json_object *device = json_object_array_get_idx(devices, i);
        printf("%-16s  %s\n", json_object_get_string(member(device, "backend")),
               json_object_get_string(member(device, "name")));
    }
    if (member(facts, "openvino_version"))
        printf("\nOpenVINO %s\n", json_object_get_string(member(facts, "openvino_version")));
    else
        printf("\n%s\n", json_object_get_string(member(facts, "openvino_error")));
}

static int list_devices(const Arguments *arguments) {
    json_object *facts = take_json(inlay_devices());
    if (!facts)
        return EXIT_REFUSED;
    if (option_given(arguments, "json"))
        puts(to_pretty_json(facts));
    else
        print_table(facts);
    json_object_put(facts);
    return 0;
}

static const Option options[] = {
    {"json", OPTION_FLAG, NULL, "print JSON", 0},
    {0},
};

const Command devices_command = {
    .name = "devices",
    .usage = "",
    .summary = "List what --backend can name on this machine",
    .options = {options},
    .run = list_devices,
};
