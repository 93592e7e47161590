#include "cli/model.h"

#include <stdlib.h>

#include "cli/console.h"
#include "cli/download.h"
#include "cli/size.h"
#include "cli/values.h"

const Option model_options[] = {
    {"threads", OPTION_COUNT, "N", "threads to compute on (default: the cores available)", 't'},
    {"backend", OPTION_TEXT, "NAME", "cpu (the default), cpu:avx2 and the like, openvino[:DEVICE], or reference", 0},
    {"context", OPTION_COUNT, "N", "most tokens in a sequence (default: as the model was trained)", 'c'},
    {"cache", OPTION_TEXT, "TYPE", "f16 (the default), or q8 for keys and values in about half the memory", 0},
    {"memory", OPTION_SIZE, "SIZE", "for all weights and caches (default: 3/4 of the machine's)", 0},
    {"mmproj", OPTION_TEXT, "FILE", "a GGUF model's image encoder (default: the one beside it)", 0},
    {"quantize", OPTION_TEXT, "TYPE", "quantise the weights at load, as `inlay convert --type` would", 0},
    {0},
};

json_object *given_model_options(const Arguments *arguments) {
    json_object *options = needed(json_object_new_object());
    for (const Option *option = model_options; option->name; option++)
        option_pass(arguments, option->name, options, option->name);
    if (option_given(arguments, "distributed"))
        put(options, "distributed", json_object_new_boolean(true));
    return options;
}

void note_mapped_weights(const char *name, json_object *facts) {
    uint64_t mapped = json_object_get_uint64(member(facts, "mapped_bytes"));
    uint64_t budget = json_object_get_uint64(member(facts, "memory"));
    if (mapped)
        note("%s does not fit in %s (--memory), so %s of its weights run from the file, more slowly", name,
             size_text(budget).text, size_text(mapped).text);
}

// Whatever is wrong with the model or its budget is left for the command to find.
static void note_if_mapped(inlay_model *model, const Arguments *arguments) {
    char *description = inlay_model_describe(model);
    json_object *facts = description ? take_json(description) : NULL;
    if (facts && (!option_given(arguments, "memory") || number_at(facts, "least_memory") <= number_at(facts, "memory")))
        note_mapped_weights("the model", facts);
    json_object_put(facts);
}

inlay_model *open_model(const Arguments *arguments, Purpose purpose) {
    char *path = locate_model(arguments->words[0]);
    const char *draft_name = purpose == FOR_FOLLOWING ? NULL : option_text(arguments, "draft");
    char *draft = path && draft_name ? locate_model(draft_name) : NULL;
    if (!path || (draft_name && !draft)) {
        free(path);
        return NULL;
    }
    json_object *options = given_model_options(arguments);
    if (draft)
        put(options, "draft", json_object_new_string(draft));
    if (purpose == FOR_FOLLOWING)
        json_object_object_del(options, "mmproj"); // Like the draft model, it is rank 0's alone.
    put(options, "text_only", json_object_new_boolean(purpose == FOR_TEXT));
    inlay_model *model = inlay_model_open(path, to_json(options));
    if (!model)
        refuse_as_library();
    else if (purpose == FOR_COMPUTING)
        note_if_mapped(model, arguments);
    json_object_put(options);
    free(draft);
    free(path);
    return model;
}
