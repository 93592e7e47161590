// Streams a model's answer:  example_chat MODEL.gguf
#include <inlay/inlay.h>
#include <stdio.h>

static const char request[] = "{\"messages\": [{\"role\": \"user\", \"content\": \"What is the capital of France?\"}],"
                              " \"temperature\": 0, \"max_tokens\": 64}";

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s MODEL\n", argv[0]);
        return 2;
    }
    inlay_model *model = inlay_model_open(argv[1], NULL);
    inlay_session *session = model ? inlay_session_open(model) : NULL;
    inlay_reply *reply = session ? inlay_reply_open(session, request) : NULL;

    const char *piece;
    int32_t length = -1;
    while (reply && (length = inlay_reply_next(reply, &piece)) > 0) {
        fwrite(piece, 1, length, stdout);
        fflush(stdout);
    }
    if (length < 0)
        fprintf(stderr, "%s\n", inlay_last_error());
    else
        putchar('\n');

    inlay_reply_close(reply);
    inlay_session_close(session);
    inlay_model_close(model);
    return length < 0;
}
