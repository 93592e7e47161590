// batch MODEL TOKEN...: what only the library offers of embedding. It embeds the tokens many times over, prints the
// first value and the summary after one call, and then why a cancelled batch fails.
#include <inlay/inlay.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { COPIES = 300, MAX_TOKENS = 16 };

int main(int argc, char **argv) {
    if (argc < 2 || argc > 2 + MAX_TOKENS)
        return 2;
    int32_t tokens[MAX_TOKENS];
    for (int i = 2; i < argc; i++)
        tokens[i - 2] = (int32_t)strtol(argv[i], NULL, 10);
    inlay_input inputs[COPIES];
    for (int i = 0; i < COPIES; i++)
        inputs[i] = (inlay_input){.tokens = tokens, .length = argc - 2};
    inlay_model *model = inlay_model_open(argv[1], NULL);
    inlay_batch *batch = inlay_embed_open(model, inputs, COPIES, NULL);
    inlay_model_close(model);
    const float *rows;
    bool ran = batch && inlay_batch_next(batch, &rows) > 0;
    if (ran) {
        char *summary = inlay_batch_summary(batch);
        printf("%.9g\n%s\n", rows[0], summary);
        inlay_free(summary);
        inlay_batch_cancel(batch);
        puts(inlay_batch_next(batch, &rows) < 0 ? inlay_last_error() : "it went on");
    } else {
        fprintf(stderr, "%s\n", inlay_last_error());
    }
    inlay_batch_close(batch);
    return !ran;
}
