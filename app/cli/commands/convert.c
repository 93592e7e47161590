#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/console.h"
#include "cli/input.h"
#include "cli/job.h"
#include "cli/model.h"
#include "cli/size.h"
#include "cli/values.h"

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool add_calibration(const Arguments *arguments, json_object *options) {
    const char *path = option_text(arguments, "calibration");
    if (!path)
        return true;
    if (is_same_file(path, arguments->words[1]))
        return !refuse("%s is the calibration text itself: choose another name", arguments->words[1]);
    char *text = read_text(path);
    if (!text)
        return false;
    put(options, "calibration", json_object_new_string(text));
    option_pass(arguments, "calibration-tokens", options, "calibration_tokens");
    free(text);
    return true;
}

static void show_result(const json_object *summary) {
    json_object *notes = member(summary, "notes"), *files = member(summary, "files");
    for (size_t i = 0; i < json_object_array_length(notes); i++)
        note("%s", json_object_get_string(json_object_array_get_idx(notes, i)));
    for (size_t i = 0; i < json_object_array_length(files); i++) {
        json_object *file = json_object_array_get_idx(files, i);
        const char *path = json_object_get_string(member(file, "path"));
        show_text(stdout, path, strlen(path));
        printf(": %s, %.2f bits a weight\n", size_text((uint64_t)number_at(file, "bytes")).text,
               8 * number_at(file, "bytes") / number_at(file, "parameters"));
    }
}

static int convert(const Arguments *arguments) {
    if (!option_given(arguments, "type"))
        return bad_usage(arguments->command, "--type is missing");
    if (option_given(arguments, "calibration-tokens") && !option_given(arguments, "calibration"))
        return bad_usage(arguments->command, "--calibration-tokens needs --calibration");
    json_object *options = needed(json_object_new_object()), *summary = NULL;
    for (const char *const *key = (const char *const[]){"type", "name", "force", "requantize", NULL}; *key; key++)
        option_pass(arguments, *key, options, *key);
    inlay_model *model = add_calibration(arguments, options) ? open_model(arguments, FOR_INSPECTING) : NULL;
    if (model) {
        defer_interrupts();
        summary = finish_job(inlay_convert_open(model, arguments->words[1], to_json(options)));
    }
    if (summary)
        show_result(summary);
    int status = summary ? 0 : EXIT_REFUSED;
    json_object_put(summary);
    json_object_put(options);
    inlay_model_close(model);
    return status;
}

static const Option options[] = {
    {"type", OPTION_TEXT, "TYPE", "one of the types above", 0},
    {"calibration", OPTION_TEXT, "FILE", "a text like those that the model will see, to lessen the error", 0},
    {"calibration-tokens", OPTION_COUNT, "N", "how much of that text to read (default: 16384)", 0},
    {"name", OPTION_TEXT, "NAME", "the model's name inside the file", 0},
    {"force", OPTION_FLAG, NULL, "replace a file that exists", 'f'},
    {"requantize", OPTION_FLAG, NULL, "accept weights that are already quantised", 0},
    {"threads", OPTION_COUNT, "N", "threads to compute on (default: the cores available)", 't'},
    {"backend", OPTION_TEXT, "NAME", "for the calibration: cpu (the default), cpu:avx2 and the like", 0},
    {0},
};

const Command convert_command = {
    .name = "convert",
    .usage = "MODEL OUT.gguf --type TYPE",
    .summary = "Write a model as a GGUF file, quantised or not",
    .details = "Writes a GGUF file, with the tokenizer and the chat template. From largest to smallest, the types are\n"
               "F32, F16, BF16, Q8_0, Q6_K, Q5_K_M, Q5_K_S, Q5_0, Q4_K_M, Q4_K_S, IQ4_NL, Q4_0, IQ4_XS, Q3_K_L,\n"
               "Q3_K_M, Q3_K_S and Q2_K. Q4_K_M is the usual choice, and `inlay perplexity` measures what one loses.",
    .least_words = 2,
    .most_words = 2,
    .options = {options},
    .run = convert,
};
