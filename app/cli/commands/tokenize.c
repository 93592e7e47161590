#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/console.h"
#include "cli/input.h"
#include "cli/model.h"
#include "cli/values.h"

enum { MAX_MEBIBYTES = 512 };

// printf would take longer than the tokenizer does.
static void print_ids(const int32_t *tokens, int32_t count) {
    putchar('[');
    for (int32_t i = 0; i < count; i++) {
        char digits[10];
        int length = 0;
        for (int32_t rest = tokens[i]; rest || !length; rest /= 10)
            digits[length++] = (char)('0' + rest % 10);
        while (length)
            putchar_unlocked(digits[--length]);
        if (i + 1 < count)
            putchar_unlocked(',');
    }
    puts("]");
}

static int print_tokens(const Arguments *arguments, const char *text, size_t length) {
    inlay_model *model = open_model(arguments, FOR_TEXT);
    if (!model)
        return EXIT_REFUSED;
    json_object *options = needed(json_object_new_object());
    put(options, "add_special_tokens", json_object_new_boolean(!option_given(arguments, "no-special")));
    put(options, "parse_special_tokens", json_object_new_boolean(!option_given(arguments, "plain")));
    int32_t count;
    int32_t *tokens = inlay_tokenize(model, text, length, to_json(options), &count);
    json_object_put(options);
    inlay_model_close(model);
    if (!tokens)
        return refuse_as_library();
    if (option_given(arguments, "count"))
        printf("%d\n", count);
    else
        print_ids(tokens, count);
    inlay_free(tokens);
    return 0;
}

static int tokenize(const Arguments *arguments) {
    const char *path = option_text(arguments, "file");
    if (path && arguments->word_count > 1)
        return bad_usage(arguments->command, "give TEXT or --file, not both");
    if (arguments->word_count > 1)
        return print_tokens(arguments, arguments->words[1], strlen(arguments->words[1]));
    if (!path && isatty(STDIN_FILENO))
        return bad_usage(arguments->command, "give TEXT or --file FILE");
    size_t length;
    char *text = read_exact(path ? path : "-", MAX_MEBIBYTES, &length);
    int status = text ? print_tokens(arguments, text, length) : EXIT_REFUSED;
    free(text);
    return status;
}

static const Option options[] = {
    {"file", OPTION_TEXT, "FILE", "tokenize this file's exact bytes", 'f'},
    {"count", OPTION_FLAG, NULL, "print only the number of tokens", 0},
    {"no-special", OPTION_FLAG, NULL, "add no special tokens, such as BOS, around the text", 0},
    {"plain", OPTION_FLAG, NULL, "read a control token's spelling as ordinary text", 0},
    {0},
};

const Command tokenize_command = {
    .name = "tokenize",
    .usage = "MODEL [TEXT]",
    .summary = "Print a text's token ids",
    .details = "Prints the token ids of TEXT, a file or standard input as a JSON array. They equal\n"
               "those of Hugging Face's `encode`.",
    .least_words = 1,
    .most_words = 2,
    .options = {options},
    .run = tokenize,
};
