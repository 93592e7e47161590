#include "cli/model.h"
#include "cli/size.h"
#include "cli/values.h"

static SizeText size_at(json_object *object, const char *key) {
    return size_text(json_object_get_uint64(member(object, key)));
}

static void print_types(json_object *types) {
    const char *label = "Tensors";
    json_object_object_foreach(types, name, type) {
        printf("%-14s%.0f %s, %s\n", label, number_at(type, "tensors"), name, size_at(type, "bytes").text);
        label = "";
    }
}

static void print_sampling(json_object *sampling) {
    const char *label = "Sampling";
    json_object_object_foreach(sampling, name, value) {
        printf("%-14s%s %s\n", label, name, to_json(value));
        label = "";
    }
}

static void print_images(json_object *facts) {
    json_object *encoder = member(facts, "image_encoder"), *refusal = member(facts, "image_refusal");
    if (encoder) {
        bool is_apart = json_object_get_boolean(member(encoder, "mmproj"));
        printf("Images        an encoder of %.0f million parameters, %s%s\n", number_at(encoder, "parameters") / 1e6,
               size_at(encoder, "weight_bytes").text, is_apart ? ", in an mmproj file" : "");
    } else if (refusal) {
        printf("Images        refused: %s\n", json_object_get_string(refusal));
    }
}

static void print_budget(json_object *facts) {
    printf("Budget        %s; it runs in as little as %s\n", size_at(facts, "memory").text,
           size_at(facts, "least_memory").text);
    printf("              %s held, for packed weights and the largest step\n", size_at(facts, "held_bytes").text);
    if (number_at(facts, "mapped_bytes") > 0)
        printf("              %s of weights left in the file, which is slower\n", size_at(facts, "mapped_bytes").text);
}

static void print_ops(const char *place, json_object *counts) {
    printf("              on %s:", place);
    const char *comma = "";
    json_object_object_foreach(counts, name, count) {
        printf("%s %d %s", comma, json_object_get_int(count), name);
        comma = ",";
    }
    puts(*comma ? "" : " nothing");
}

static void print_split(json_object *split) {
    printf("OpenVINO      %s, %s shapes, %.0f part%s, %s\n", json_object_get_string(member(split, "device")),
           json_object_get_boolean(member(split, "static_shapes")) ? "static" : "dynamic", number_at(split, "parts"),
           number_at(split, "parts") == 1 ? "" : "s",
           json_object_get_boolean(member(split, "batches")) ? "batched" : "one sequence at a time");
    print_ops("the device", member(split, "on_device"));
    print_ops("the CPU backend", member(split, "on_cpu"));
}

static void print_facts(json_object *facts) {
    double millions = number_at(facts, "parameters") / 1e6;
    printf("Architecture  %s\n", json_object_get_string(member(facts, "architecture")));
    printf("Format        %s, %s\n", json_object_get_string(member(facts, "format")),
           size_at(facts, "file_bytes").text);
    printf("Parameters    %.3g %s\n", millions < 999.5 ? millions : millions / 1e3,
           millions < 999.5 ? "million" : "billion");
    printf("Layers        %.0f\n", number_at(facts, "layers"));
    printf("Width         %.0f\n", number_at(facts, "width"));
    printf("Vocabulary    %.0f\n", number_at(facts, "vocabulary"));
    printf("Context       %.0f tokens\n", number_at(facts, "trained_context"));
    print_images(facts);
    print_types(member(facts, "tensor_types"));
    printf("Memory        %s of weights\n", size_at(facts, "weight_bytes").text);
    printf("              %s of cache for each token in use\n", size_at(facts, "cache_bytes_per_token").text);
    if (number_at(facts, "window") > 0)
        printf("              %s more for each of the last %.0f tokens\n",
               size_at(facts, "window_bytes_per_token").text, number_at(facts, "window"));
    if (number_at(facts, "state_bytes") > 0)
        printf("              %s of recurrent state for each session and each checkpoint\n",
               size_at(facts, "state_bytes").text);
    printf("              %s in all at %.0f tokens\n", size_at(facts, "full_context_bytes").text,
           number_at(facts, "context"));
    if (member(facts, "openvino"))
        print_split(member(facts, "openvino"));
    else
        print_budget(facts);
    if (member(facts, "sampling"))
        print_sampling(member(facts, "sampling"));
    else
        printf("Task          %s, %.0f values a text\n", json_object_get_string(member(facts, "task")),
               number_at(facts, "dimensions"));
}

static int show_graph(const Arguments *arguments) {
    if (option_given(arguments, "json"))
        return bad_usage(arguments->command, "a graph is shown as text or with --graphviz, not with --json");
    inlay_model *model = open_model(arguments, FOR_INSPECTING);
    if (!model)
        return EXIT_REFUSED;
    char *text = inlay_model_graph(model, option_text(arguments, "after"), option_given(arguments, "graphviz"));
    inlay_model_close(model);
    if (!text)
        return refuse_as_library();
    fputs(text, stdout);
    inlay_free(text);
    return 0;
}

static int inspect(const Arguments *arguments) {
    if (option_given(arguments, "graph") || option_given(arguments, "after") || option_given(arguments, "graphviz"))
        return show_graph(arguments);
    inlay_model *model = open_model(arguments, FOR_INSPECTING);
    json_object *facts = model ? take_json(inlay_model_describe(model)) : NULL;
    inlay_model_close(model);
    if (!facts)
        return EXIT_REFUSED;
    if (option_given(arguments, "json"))
        puts(to_pretty_json(facts));
    else
        print_facts(facts);
    json_object_put(facts);
    return 0;
}

static const Option options[] = {
    {"json", OPTION_FLAG, NULL, "print JSON", 0},
    {"context", OPTION_COUNT, "N", "work out the memory for this many tokens", 'c'},
    {"cache", OPTION_TEXT, "TYPE", "work it out for a cache of f16 (the default) or q8", 0},
    {"memory", OPTION_SIZE, "SIZE", "work out which weights fit in this much", 0},
    {"mmproj", OPTION_TEXT, "FILE", "a GGUF model's image encoder (default: the one beside it)", 0},
    {"quantize", OPTION_TEXT, "TYPE", "work out the types and memory as if quantised at load", 0},
    {"backend", OPTION_TEXT, "NAME", "with openvino[:DEVICE], show which ops run on the device", 0},
    {"graph", OPTION_FLAG, NULL, "print the graph and its memory plan", 0},
    {"after", OPTION_TEXT, "PASS", "print the graph after this pass, or none", 0},
    {"graphviz", OPTION_FLAG, NULL, "print the graph for Graphviz", 0},
    {0},
};

const Command inspect_command = {
    .name = "inspect",
    .usage = "MODEL",
    .summary = "Show a model's architecture, sizes, tensor types and memory",
    .details = "Shows a model's architecture, sizes, tensor types, default sampling and the memory that it\n"
               "needs. It checks every tensor's name, shape and type, and reads no weights.",
    .least_words = 1,
    .most_words = 1,
    .options = {options},
    .run = inspect,
};
