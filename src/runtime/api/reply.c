// Drives the engine for one generation, on the caller's thread.
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "base/sizes.h"
#include "runtime/api/handles.h"
#include "runtime/generation.h"

// A prompt is committed this many tokens at a time, so that a cancelled one keeps what was finished.
enum { PROMPT_CHUNK = 512 };

struct inlay_reply {
    inlay_session *session;
    Generation generation;
    atomic_bool cancelled;
    Error error;
    int cached_count;
    int checkpoints[BRANCH_POINTS];
    int64_t prompt_nanoseconds, generate_nanoseconds;
    float logits[];
};

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

// Returns how many of the prompt's tokens the sequence still holds. The last is always computed, for its logits.
static int keep_common_prefix(Sequence *sequence, const Generation *generation) {
    const int32_t *seen = sequence_tokens(sequence), *prompt = generation_tokens(generation);
    int most = (int)smaller(sequence_length(sequence), generation->prompt_count - 1), common = 0;
    while (common < most && seen[common] == prompt[common])
        common++;
    return sequence_rewind(sequence, common);
}

static inlay_reply *open_reply(inlay_session *session, json_object *request, Error *error) {
    inlay_model *model = session->model;
    // A broken template must not stand in the way of a raw prompt.
    bool chats = json_member(request, "messages") != NULL;
    if (!model_load(model, PART_TOKENIZER | PART_CONFIG | (chats ? PART_TEMPLATE : 0), error))
        return NULL;
    Language language = {model->tokenizer,        chats ? model->chat : NULL,
                         &model->config,          model->recorded.vocabulary_size,
                         model->recorded.context, engine_needs_checkpoints(model->engine),
                         model->gallery};
    inlay_reply *reply = calloc(1, sizeof *reply + language.vocabulary_size * sizeof(float));
    if (!reply || !generation_open(&reply->generation, request, &language, error)) {
        free(reply);
        fail_memory(error);
        return NULL;
    }
    reply->session = session;
    reply->cached_count = keep_common_prefix(session->sequence, &reply->generation);
    generation_plan_checkpoints(&reply->generation, reply->cached_count, reply->checkpoints);
    session->references++;
    session->replying = true;
    return reply;
}

inlay_reply *inlay_reply_open(inlay_session *session, const char *request) {
    Error error = {0};
    json_object *json = session_check_idle(session, &error) ? parse_request(request, &error) : NULL;
    inlay_reply *reply = json ? open_reply(session, json, &error) : NULL;
    json_object_put(json);
    return reply ? reply : report_null(&error);
}

int32_t inlay_request_check(const char *request) {
    Error error = {0};
    json_object *json = parse_request(request, &error);
    bool valid = json && request_check(json, &error);
    json_object_put(json);
    return valid ? 0 : report_status(&error);
}

void inlay_reply_close(inlay_reply *reply) {
    if (!reply)
        return;
    if (!reply->generation.finish)
        reply->session->replying = false;
    generation_close(&reply->generation);
    inlay_session_close(reply->session);
    free(reply);
}

// Takes a checkpoint if one is due, and returns where the next step must end.
static int prepare_step(inlay_reply *reply, int done) {
    int end = (int)smaller(generation_length(&reply->generation), (int64_t)done + PROMPT_CHUNK);
    for (int i = 0; i < BRANCH_POINTS; i++) {
        if (reply->checkpoints[i] == done)
            sequence_checkpoint(reply->session->sequence);
        else if (reply->checkpoints[i] > done)
            end = (int)smaller(end, reply->checkpoints[i]);
    }
    return end;
}

// Computes some of the tokens that the sequence lacks and, if they were the last, chooses another.
static bool compute(inlay_reply *reply) {
    Sequence *sequence = reply->session->sequence;
    int done = sequence_length(sequence), end = prepare_step(reply, done);
    Feed feed = {sequence,
                 generation_tokens(&reply->generation) + done,
                 end - done,
                 end == generation_length(&reply->generation),
                 .logits = reply->logits,
                 .commits = end - done == 1};
    // One token overwrites the recurrent state, so it is finished even if the reply is cancelled.
    return engine_step(reply->session->model->engine, &feed, 1, feed.commits ? NULL : &reply->cancelled,
                       &reply->error) &&
           (feed.commits || sequence_commit(sequence, feed.count, &reply->error)) &&
           (!feed.wanted || generation_advance(&reply->generation, reply->logits, &reply->error));
}

static void advance(inlay_reply *reply) {
    Generation *generation = &reply->generation;
    bool in_prompt = generation_length(generation) == generation->prompt_count;
    int64_t start = nanoseconds();
    if (reply->cancelled || !compute(reply))
        generation->finish = reply->cancelled ? FINISH_CANCELLED : FINISH_ERROR;
    *(in_prompt ? &reply->prompt_nanoseconds : &reply->generate_nanoseconds) += nanoseconds() - start;
    if (generation->finish)
        reply->session->replying = false;
}

int32_t inlay_reply_next(inlay_reply *reply, const char **piece) {
    Error error = {0};
    if (!check_given(reply, "reply", &error) || !check_given(piece, "place for the piece", &error))
        return report_status(&error);
    Generation *generation = &reply->generation;
    buffer_truncate(&generation->text, 0);
    while (!generation->finish && !generation->text.length)
        advance(reply);
    *piece = buffer_text(&generation->text).data;
    return generation->finish == FINISH_ERROR ? report_status(&reply->error) : (int32_t)generation->text.length;
}

void inlay_reply_cancel(inlay_reply *reply) {
    if (reply)
        reply->cancelled = true;
}

char *inlay_reply_summary(inlay_reply *reply) {
    static const char *const reasons[] = {[FINISH_NOT_YET] = "null",
                                          [FINISH_STOP] = "\"stop\"",
                                          [FINISH_LENGTH] = "\"length\"",
                                          [FINISH_CANCELLED] = "\"cancelled\"",
                                          [FINISH_ERROR] = "\"error\""};
    Error error = {0};
    if (!check_given(reply, "reply", &error))
        return report_null(&error);
    const Generation *generation = &reply->generation;
    Buffer out = {0};
    buffer_print(&out,
                 "{\"finish_reason\":%s,\"prompt_tokens\":%d,\"cached_tokens\":%d,\"completion_tokens\":%d,"
                 "\"context\":%d,\"seed\":%" PRId64 ",\"prompt_nanoseconds\":%" PRId64
                 ",\"generate_nanoseconds\":%" PRId64 "}",
                 reasons[generation->finish], generation->prompt_count, reply->cached_count,
                 generation_length(generation) - generation->prompt_count, generation->language.context,
                 generation->request.seed, reply->prompt_nanoseconds, reply->generate_nanoseconds);
    return hand_over(&out, NULL, &error);
}
