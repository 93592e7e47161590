#include <errno.h>
#include <inlay/inlay.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/advice.h"

const Command *const commands[] = {
    &run_command,
    &serve_command,
    &embed_command,
    &rerank_command,
    &pull_command,
    &list_command,
    &locate_command,
    &inspect_command,
    &tokenize_command,
    &template_command,
    &logits_command,
    &convert_command,
    &perplexity_command,
    &bench_command,
    &devices_command,
    &export_command,
    &completions_command,
    &manual_command,
    NULL,
};

const char model_forms[] = "MODEL is a GGUF file, a safetensors folder, a Hugging Face repository (owner/name or\n"
                           "owner/name:Q4_K_M), or a model in Ollama's store.";

static void show_overview(FILE *out) {
    fputs("Inlay runs language models.\n\nUsage: inlay COMMAND [ARGUMENTS]\n\nCommands:\n", out);
    for (const Command *const *command = commands; *command; command++)
        fprintf(out, "  %-13s%s\n", (*command)->name, (*command)->summary);
    fprintf(out,
            "\n%s Try:\n\n"
            "  inlay run HuggingFaceTB/SmolLM2-360M-Instruct \"Why is the sky blue?\"\n\n"
            "`inlay COMMAND --help` shows a command's options, and `inlay --version` the version.\n",
            model_forms);
}

static int dispatch(int argc, char **argv) {
    if (argc < 2) {
        show_overview(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "version") == 0) {
        printf("inlay %s\n", inlay_version());
        return 0;
    }
    bool helps = strcmp(argv[1], "help") == 0 || strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0;
    if (helps && argc == 2) {
        show_overview(stdout);
        return 0;
    }
    char *name = argv[1 + helps];
    for (const Command *const *command = commands; *command; command++)
        if (strcmp((*command)->name, name) == 0)
            return helps ? command_run(*command, 2, (char *[]){name, "--help", NULL})
                         : command_run(*command, argc - 1, argv + 1);
    return unknown_command(name);
}

// The system's only way to say that a mapped file cannot be read.
static void report_lost_file(int number) {
    static const char message[] = "inlay: a model's file was cut short, or could not be read, while it was in use\n";
    (void)number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_REFUSED);
}

int main(int argc, char **argv) {
    signal(SIGBUS, report_lost_file);
    int status = dispatch(argc, argv);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == 0)
        return refuse("cannot write to standard output: %s", strerror(errno));
    return status;
}
