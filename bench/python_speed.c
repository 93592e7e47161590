// The calls of python_speed.py, from C. Each function counts what it has done.
#include <inlay/tensor.h>
#include <stddef.h>

int32_t answer_all(inlay_scheduler *scheduler, const char *const *requests, int32_t count);
int32_t embed_all(inlay_model *model, const inlay_input *texts, int32_t count);
int32_t run_often(const inlay_program *program, const inlay_buffer *buffers, int32_t count, int32_t times);

enum { MOST_REQUESTS = 64 };

int32_t answer_all(inlay_scheduler *scheduler, const char *const *requests, int32_t count) {
    inlay_reply *replies[MOST_REQUESTS];
    int32_t ended = 0;
    for (int i = 0; i < count; i++)
        replies[i] = inlay_scheduler_submit(scheduler, requests[i], NULL);
    for (int i = 0; i < count; i++) {
        int32_t length = 1;
        for (const char *piece; length > 0;)
            length = inlay_reply_next(replies[i], &piece);
        ended += length == 0;
        inlay_reply_close(replies[i]);
    }
    return ended;
}

int32_t embed_all(inlay_model *model, const inlay_input *texts, int32_t count) {
    inlay_batch *batch = inlay_embed_open(model, texts, count, NULL);
    const float *rows;
    int32_t done = 0;
    for (int32_t more; (more = inlay_batch_next(batch, &rows)) > 0;)
        done += more;
    inlay_batch_close(batch);
    return done;
}

int32_t run_often(const inlay_program *program, const inlay_buffer *buffers, int32_t count, int32_t times) {
    int32_t done = 0;
    while (done < times && inlay_run(program, buffers, count) == 0)
        done++;
    return done;
}
