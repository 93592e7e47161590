// The pull and locate commands.
#include "cli/command.h"
#include "cli/download.h"

#include <stdio.h>
#include <stdlib.h>

static int pull(const Arguments *arguments) {
    for (int i = 0; i < arguments->word_count; i++) {
        char *path = fetch_or_refuse(hub_pull, arguments->words[i]);
        if (!path)
            return EXIT_REFUSED;
        puts(path);
        free(path);
    }
    return EXIT_SUCCESS;
}

const Command pull_command = {
    .name = "pull",
    .usage = "OWNER/NAME[:TAG]...",
    .summary = "Download a model from Hugging Face, or update it, and print its path",
    .details =
        "Downloads or updates each model in Hugging Face's cache, and prints its path.\n"
        "A tag, such as Q4_K_M, picks one of a repository's GGUF files. An interrupted download resumes.\n"
        "HF_TOKEN opens gated and private repositories, HF_HOME moves the cache, and HF_ENDPOINT names a mirror.",
    .least_words = 1,
    .most_words = INT32_MAX,
    .run = pull,
};

static int locate(const Arguments *arguments) {
    HubError error = {0};
    char *path = fetch_with_progress(hub_resolve, arguments->words[0], &error);
    if (!path && !option_given(arguments, "explain"))
        return refuse("%s", error.message);
    puts(path ? path : error.message);
    int status = path ? EXIT_SUCCESS : EXIT_REFUSED;
    free(path);
    return status;
}

static const Option locate_options[] = {
    {"explain", OPTION_FLAG, NULL, "on failure, print the cause to standard output, apart from the progress", 0},
    {0},
};

const Command locate_command = {
    .name = "locate",
    .usage = "MODEL",
    .summary = "Print the path that a model's name stands for, downloading it if need be",
    .least_words = 1,
    .most_words = 1,
    .options = {locate_options},
    .run = locate,
};
