// reply MODEL [OPTIONS]: answers each line of input, a request, in one session, through the public interface.
// Each line of output is the reply's summary with its "pieces", or an "error".
#include <inlay/inlay.h>
#include <json-c/json.h>
#include <stdio.h>
#include <stdlib.h>

static json_object *answer(inlay_session *session, const char *request) {
    inlay_reply *reply = inlay_reply_open(session, request);
    json_object *pieces = json_object_new_array();
    const char *piece;
    int32_t length = -1;
    while (reply && (length = inlay_reply_next(reply, &piece)) > 0)
        json_object_array_add(pieces, json_object_new_string_len(piece, length));
    char *summary = reply ? inlay_reply_summary(reply) : NULL;
    json_object *result = json_tokener_parse(summary ? summary : "{}");
    json_object_object_add(result, "pieces", pieces);
    if (length < 0)
        json_object_object_add(result, "error", json_object_new_string(inlay_last_error()));
    inlay_free(summary);
    inlay_reply_close(reply);
    return result;
}

int main(int argc, char **argv) {
    inlay_model *model = inlay_model_open(argv[1], argc > 2 ? argv[2] : NULL);
    inlay_session *session = model ? inlay_session_open(model) : NULL;
    inlay_model_close(model);
    if (!session) {
        fprintf(stderr, "%s\n", inlay_last_error());
        return 1;
    }
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
        json_object *result = answer(session, line);
        puts(json_object_to_json_string(result));
        json_object_put(result);
    }
    free(line);
    inlay_session_close(session);
    return 0;
}
