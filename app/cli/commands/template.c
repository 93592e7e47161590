#include <stdlib.h>
#include <unistd.h>

#include "cli/console.h"
#include "cli/input.h"
#include "cli/model.h"

static int print_prompt(const Arguments *arguments, const char *request) {
    inlay_model *model = open_model(arguments, FOR_TEXT);
    if (!model)
        return EXIT_REFUSED;
    uint64_t length;
    char *prompt = inlay_render(model, request, &length);
    inlay_model_close(model);
    if (!prompt)
        return refuse_as_library();
    show_text(stdout, prompt, length);
    inlay_free(prompt);
    return 0;
}

static int render(const Arguments *arguments) {
    const char *path = option_text(arguments, "file");
    if (!path && isatty(STDIN_FILENO))
        return bad_usage(arguments->command, "give --file REQUEST.json");
    char *request = read_text(path ? path : "-");
    int status = request ? print_prompt(arguments, request) : EXIT_REFUSED;
    free(request);
    return status;
}

static const Option options[] = {
    {"file", OPTION_TEXT, "FILE", "the request (default: standard input)", 'f'},
    {0},
};

const Command template_command = {
    .name = "template",
    .usage = "MODEL --file REQUEST.json",
    .summary = "Print the prompt that a chat request becomes",
    .details = "Prints the prompt that the model's chat template makes of an OpenAI chat request, such as\n"
               "{\"messages\": [{\"role\": \"user\", \"content\": \"Hi\"}]}, byte for byte.",
    .least_words = 1,
    .most_words = 1,
    .options = {options},
    .run = render,
};
