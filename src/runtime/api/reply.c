// Replies through the public interface. A scheduler's thread computes its replies; a session's is computed by its
// reader.
#include <stdlib.h>

#include "private/clock.h"
#include "runtime/api/handles.h"

// A session's choices run this many at a time.
enum { SESSION_CHOICES = 16 };

static bool read_language(inlay_model *model, json_object *request, Language *language, Error *error) {
    // A broken template must not stand in the way of a raw prompt.
    bool chats = json_member(request, "messages") != NULL;
    if (!model_check_task(model, TASK_GENERATE, error) ||
        !model_load(model, PART_TOKENIZER | PART_CONFIG | (chats ? PART_TEMPLATE : 0), error))
        return false;
    *language = (Language){model->tokenizer,
                           chats ? model->chat : NULL,
                           &model->config,
                           model->recorded.vocabulary_size,
                           model->recorded.context,
                           model->loaded & PART_ENGINE && engine_needs_checkpoints(model->engine),
                           .gallery = model->gallery,
                           .style = &model->style};
    return true;
}

static bool read_request(inlay_model *model, const char *text, Request *request, Error *error) {
    json_object *json = parse_request(text, error);
    Language language;
    bool read = json && read_language(model, json, &language, error) && request_read(request, json, &language, error);
    json_object_put(json);
    return read;
}

int32_t inlay_request_count(inlay_model *model, const char *request) {
    Error error = {0};
    Request read = {0};
    int count = read_request(model, request, &read, &error) ? request_length(&read) : report_status(&error);
    request_free(&read);
    return count;
}

int32_t inlay_request_check(const char *request) {
    Error error = {0};
    json_object *json = parse_request(request, &error);
    bool valid = json && request_check(json, &error);
    json_object_put(json);
    return valid ? 0 : report_status(&error);
}

inlay_reply *reply_handle_open(inlay_model *model, const char *text, inlay_refusal *refusal, Error *error) {
    Request request = {0};
    read_request(model, text, &request, error); // Which gives up by itself once images have filled the context.
    refusal->prompt_tokens = request_length(&request);
    refusal->context = request.language.context;
    if (refusal->context && refusal->prompt_tokens >= refusal->context) {
        refusal->kind = INLAY_CONTEXT_EXCEEDED;
        error_set(error, "the prompt has %d tokens, but the context holds %d, the reply included",
                  refusal->prompt_tokens, refusal->context);
    }
    if (!failed(error) && request.grammar.grammar && model_load(model, PART_TOKEN_INDEX, error))
        request.language.token_index = model->token_index;
    if (failed(error)) {
        request_free(&request);
        return NULL;
    }
    Reply *reply = reply_open(&request, error);
    inlay_reply *handle = reply ? malloc(sizeof *handle) : NULL;
    if (handle) {
        *handle = (inlay_reply){.reply = reply};
        return handle;
    }
    reply_release(reply);
    fail_memory(error);
    return NULL;
}

Batch *model_open_batch(inlay_model *model, int max_active, int max_prefixes, Error *error) {
    if (!model_check_task(model, TASK_GENERATE, error) || !model_load(model, PART_ENGINE | PART_DRAFT, error))
        return NULL;
    BatchOptions options = {model->engine, .sizes = cache_sizes(&model->recorded.graph, model->recorded.context),
                            .max_active = max_active, .max_prefixes = max_prefixes};
    if (model->draft) {
        options.draft_engine = model->draft->engine;
        options.draft_vocabulary_size = model->draft->recorded.vocabulary_size;
    }
    return batch_open(&options, error);
}

// Sessions

// The batch works on a fork. The session gives up at once what the prompt does not share, and takes the result at the
// end.
static bool lend_sequence(inlay_session *session, const Request *request, Error *error) {
    if (!session->batch && !(session->batch = model_open_batch(session->model, SESSION_CHOICES, 1, error)))
        return false;
    Match match = {BUFFER_ITEMS(&request->prompt, int32_t), .count = request_length(request) - 1};
    match_consider(&match, session->sequence);
    sequence_rewind(session->sequence, match.position);
    Sequence *fork = sequence_fork(session->sequence, error);
    prefixes_keep(&session->batch->prefixes, fork);
    return fork != NULL;
}

static void drive(inlay_session *session) {
    Batch *batch = session->batch;
    batch_admit(batch);
    batch_step(batch);
    batch_publish(batch);
    if (batch->replies)
        return;
    Sequence *result = prefixes_take_latest(&batch->prefixes);
    if (result) {
        sequence_close(session->sequence);
        session->sequence = result;
    }
    session->reply = NULL;
}

inlay_reply *inlay_reply_open(inlay_session *session, const char *request) {
    Error error = {0};
    inlay_reply *handle = session_check_idle(session, &error)
                              ? reply_handle_open(session->model, request, &(inlay_refusal){0}, &error)
                              : NULL;
    if (!handle || !lend_sequence(session, &handle->reply->request, &error)) {
        inlay_reply_close(handle);
        return report_null(&error);
    }
    handle->session = session;
    session->references++;
    session->reply = handle->reply;
    batch_add(session->batch, handle->reply);
    batch_admit(session->batch);
    batch_publish(session->batch);
    return handle;
}

static bool is_in_session(const inlay_reply *handle) {
    return handle->session && handle->session->reply == handle->reply;
}

// Any reply

void inlay_reply_cancel(inlay_reply *reply) {
    if (!reply)
        return;
    reply->reply->cancelled = true;
    if (reply->scheduler)
        scheduler_wake(reply->scheduler->scheduler);
}

void inlay_reply_close(inlay_reply *reply) {
    if (!reply)
        return;
    inlay_reply_cancel(reply);
    if (is_in_session(reply))
        drive(reply->session);
    reply_release(reply->reply);
    inlay_session_close(reply->session);
    inlay_scheduler_close(reply->scheduler);
    free(reply);
}

static ReadStatus read_event(inlay_reply *handle, inlay_event *event, int milliseconds, Error *error) {
    bool unstalled = false;
    ReadStatus status = reply_read(handle->reply, event, handle->session ? 0 : milliseconds, &unstalled, error);
    if (unstalled && handle->scheduler)
        scheduler_wake(handle->scheduler->scheduler);
    for (double deadline = seconds_now() + milliseconds / 1e3; status == READ_NOTHING && is_in_session(handle);) {
        drive(handle->session);
        status = reply_read(handle->reply, event, 0, &unstalled, error);
        if (milliseconds >= 0 && seconds_now() >= deadline)
            break;
    }
    return status;
}

int32_t inlay_reply_read(inlay_reply *reply, inlay_event *event, int32_t milliseconds) {
    Error error = {0};
    if (!check_given(reply, "reply", &error) || !check_given(event, "place for the event", &error))
        return report_status(&error);
    ReadStatus status = read_event(reply, event, milliseconds, &error);
    return status == READ_FAILED ? report_status(&error) : status == READ_EVENT;
}

int32_t inlay_reply_next(inlay_reply *reply, const char **piece) {
    Error error = {0};
    if (!check_given(reply, "reply", &error) || !check_given(piece, "place for the piece", &error))
        return report_status(&error);
    *piece = "";
    for (inlay_event event; read_event(reply, &event, -1, &error) == READ_EVENT;) {
        if (event.kind == INLAY_EVENT_END)
            return 0;
        if (event.kind == INLAY_EVENT_CONTENT && event.choice == 0) {
            *piece = event.text;
            return event.length;
        }
    }
    return report_status(&error);
}

char *inlay_reply_summary(inlay_reply *reply) {
    Error error = {0};
    Buffer out = {0};
    if (check_given(reply, "reply", &error))
        reply_summarise(reply->reply, &out);
    return hand_over(&out, NULL, &error);
}
