#include <stdlib.h>
#include <string.h>

#include "cli/console.h"
#include "cli/download.h"
#include "cli/input.h"
#include "cli/job.h"
#include "cli/model.h"
#include "cli/values.h"

// It shares the model's options, but for those that change the results.
static inlay_model *open_reference(const Arguments *arguments) {
    char *path = locate_model(option_text(arguments, "against"));
    if (!path)
        return NULL;
    json_object *options = given_model_options(arguments);
    json_object_object_del(options, "quantize");
    json_object_object_del(options, "cache");
    inlay_model *reference = inlay_model_open(path, to_json(options));
    if (!reference)
        refuse_as_library();
    json_object_put(options);
    free(path);
    return reference;
}

static void show_result(const json_object *summary) {
    printf("Tokens scored    %.0f, in passages of %.0f\n", number_at(summary, "scored_tokens"),
           number_at(summary, "passage"));
    printf("Perplexity       %.4f ± %.4f\n", number_at(summary, "perplexity"), number_at(summary, "perplexity_error"));
    const json_object *divergence = member(summary, "kl_divergence");
    if (!divergence)
        return;
    printf("The reference's  %.4f\n", number_at(summary, "reference_perplexity"));
    printf("KL divergence    %.6f ± %.6f\n", number_at(divergence, "mean"), number_at(divergence, "error"));
    printf("  its tail       median %.6f, 90%% %.6f, 99%% %.6f, largest %.6f\n", number_at(divergence, "median"),
           number_at(divergence, "p90"), number_at(divergence, "p99"), number_at(divergence, "max"));
    printf("Same top token   %.2f%%\n", 100 * number_at(summary, "top_token_agreement"));
}

static int evaluate(const Arguments *arguments, inlay_model *model, inlay_model *reference, const char *text) {
    json_object *options = needed(json_object_new_object());
    option_pass(arguments, "passage", options, "passage");
    option_pass(arguments, "max-tokens", options, "max_tokens");
    json_object *summary = finish_job(inlay_perplexity_open(model, reference, text, strlen(text), to_json(options)));
    json_object_put(options);
    if (!summary)
        return EXIT_REFUSED;
    if (option_given(arguments, "json"))
        puts(to_pretty_json(summary));
    else
        show_result(summary);
    json_object_put(summary);
    return 0;
}

static int perplexity(const Arguments *arguments) {
    if (!option_given(arguments, "file"))
        return bad_usage(arguments->command, "--file is missing");
    char *text = read_text(option_text(arguments, "file"));
    inlay_model *model = text ? open_model(arguments, FOR_COMPUTING) : NULL;
    bool compares = option_given(arguments, "against");
    inlay_model *reference = model && compares ? open_reference(arguments) : NULL;
    int status = model && (reference || !compares) ? evaluate(arguments, model, reference, text) : EXIT_REFUSED;
    inlay_model_close(reference);
    inlay_model_close(model);
    free(text);
    return status;
}

static const Option options[] = {
    {"file", OPTION_TEXT, "FILE", "the text, or - for standard input", 'f'},
    {"against", OPTION_TEXT, "MODEL", "a reference, such as the unquantised original, to compare with", 0},
    {"passage", OPTION_COUNT, "N", "cut the text into passages of this many tokens (default: 512)", 0},
    {"max-tokens", OPTION_COUNT, "N", "read only this many tokens of the text", 0},
    {"json", OPTION_FLAG, NULL, "print JSON", 0},
    {0},
};

const Command perplexity_command = {
    .name = "perplexity",
    .usage = "MODEL --file FILE [--against MODEL]",
    .summary = "Measure how well a model predicts a text, or what quantising lost",
    .details = "Scores each token of the text by those before it in its passage. With --against it also gives the\n"
               "KL divergence from that model's predictions, in nats a token, which is 0 for the same model.",
    .least_words = 1,
    .most_words = 1,
    .options = {options, model_options},
    .run = perplexity,
};
