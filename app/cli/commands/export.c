#include "cli/model.h"

static int export_model(const Arguments *arguments) {
    inlay_model *model = open_model(arguments, FOR_COMPUTING);
    if (!model)
        return EXIT_REFUSED;
    int status = inlay_model_export(model, arguments->words[1]) == 0 ? 0 : refuse_as_library();
    inlay_model_close(model);
    return status;
}

static const Option options[] = {
    {"threads", OPTION_COUNT, "N", "threads to convert the weights on (default: the cores available)", 't'},
    {"context", OPTION_COUNT, "N", "the context, for a model whose RoPE depends on it", 'c'},
    {0},
};

const Command export_command = {
    .name = "export",
    .usage = "MODEL DIR",
    .summary = "Write a model as OpenVINO's IR",
    .details = "Writes DIR/openvino_model.xml and .bin. The model takes input_ids [1, tokens], gives logits\n"
               "[1, tokens, vocabulary], and keeps its cache from one call to the next.",
    .least_words = 2,
    .most_words = 2,
    .options = {options},
    .run = export_model,
};
