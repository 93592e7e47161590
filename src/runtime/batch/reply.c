#include "runtime/batch/reply.h"

#include <inttypes.h>
#include <stdlib.h>

#include "private/clock.h"
#include "private/system.h"

Reply *reply_open(Request *request, Error *error) {
    Reply *reply = malloc(sizeof *reply);
    Choice *choices = calloc(request->choice_count, sizeof *choices);
    if (!reply || !choices) {
        free(reply);
        free(choices);
        request_free(request);
        fail_memory(error);
        return NULL;
    }
    *reply = (Reply){.references = 1,
                     .request = *request,
                     .choices = choices,
                     .unfinished = request->choice_count,
                     .opened_at = seconds_now(),
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .changed = PTHREAD_COND_INITIALIZER};
    for (int i = 0; i < request->choice_count; i++)
        choices[i] = (Choice){reply, .generation = {&reply->request, .index = i}};
    return reply;
}

void reply_release(Reply *reply) {
    if (!reply || --reply->references > 0)
        return;
    for (int i = 0; i < reply->request.choice_count; i++)
        generation_close(&reply->choices[i].generation);
    request_free(&reply->request);
    buffer_free(&reply->published);
    buffer_free(&reply->taken);
    buffer_free(&reply->summary);
    pthread_cond_destroy(&reply->changed);
    pthread_mutex_destroy(&reply->lock);
    free(reply->choices);
    free(reply);
}

static void publish_choice(Reply *reply, Generation *generation) {
    if (generation->events.length)
        buffer_append_text(&reply->published, buffer_text(&generation->events));
    if (generation->events.failed || reply->published.failed)
        fail_memory(&reply->error);
    buffer_truncate(&generation->events, 0);
    reply->usage.completion_tokens += generation->chosen_count;
    reply->usage.reasoning_tokens += generation->reasoning_count;
    if (generation->finish)
        generation_close(generation);
}

void reply_publish(Reply *reply) {
    pthread_mutex_lock(&reply->lock);
    reply->usage.completion_tokens = reply->usage.reasoning_tokens = 0;
    for (int i = 0; i < reply->request.choice_count; i++)
        publish_choice(reply, &reply->choices[i].generation);
    reply->has_ended = !reply->unfinished;
    reply->usage.finish = failed(&reply->error) ? FINISH_ERROR : reply->choices[0].generation.finish;
    reply->published_usage = reply->usage;
    reply->is_stalled = reply->published.length > MAX_UNREAD_BYTES;
    bool wakes = reply->published.length || reply->has_ended;
    pthread_mutex_unlock(&reply->lock);
    if (wakes)
        pthread_cond_signal(&reply->changed);
}

static void wait_for_news(Reply *reply, int milliseconds) {
    double deadline = seconds_now() + milliseconds / 1e3;
    for (bool waits = milliseconds != 0; waits && !reply->published.length && !reply->has_ended;)
        waits = milliseconds < 0 ? pthread_cond_wait(&reply->changed, &reply->lock) == 0
                                 : condition_wait_until(&reply->changed, &reply->lock, deadline);
}

static ReadStatus read_end(Reply *reply, inlay_event *event, Error *error) {
    *error = reply->error;
    buffer_truncate(&reply->summary, 0);
    reply_summarise(reply, &reply->summary);
    if (reply->summary.failed)
        fail_memory(error);
    *event = (inlay_event){reply->summary.data, (int32_t)reply->summary.length, .kind = INLAY_EVENT_END};
    return failed(error) ? READ_FAILED : READ_EVENT;
}

ReadStatus reply_read(Reply *reply, inlay_event *event, int milliseconds, bool *unstalled, Error *error) {
    if (events_next(&reply->taken, &reply->read_offset, event))
        return READ_EVENT;
    Buffer emptied = reply->taken;
    buffer_truncate(&emptied, 0);
    pthread_mutex_lock(&reply->lock);
    wait_for_news(reply, milliseconds);
    reply->taken = reply->published;
    reply->published = emptied;
    *unstalled = atomic_exchange(&reply->is_stalled, false);
    bool has_ended = reply->has_ended;
    pthread_mutex_unlock(&reply->lock);
    reply->read_offset = 0;
    if (events_next(&reply->taken, &reply->read_offset, event))
        return READ_EVENT;
    return has_ended ? read_end(reply, event, error) : READ_NOTHING;
}

void reply_summarise(Reply *reply, Buffer *out) {
    pthread_mutex_lock(&reply->lock);
    Usage usage = reply->published_usage;
    pthread_mutex_unlock(&reply->lock);
    const Request *request = &reply->request;
    buffer_print(out,
                 "{\"finish_reason\":%s,\"prompt_tokens\":%d,\"cached_tokens\":%" PRId64
                 ",\"completion_tokens\":%" PRId64 ",\"drafted_tokens\":%" PRId64 ",\"accepted_tokens\":%" PRId64
                 ",\"context\":%d,\"seed\":%" PRId64,
                 finish_as_json(usage.finish), request_length(request), usage.cached_tokens, usage.completion_tokens,
                 usage.drafted_tokens, usage.accepted_tokens, request->language.context, request->seed);
    buffer_print(out, ",\"reasoning_tokens\":%" PRId64, usage.reasoning_tokens);
    buffer_print(out, ",\"queue_nanoseconds\":%.0f,\"prompt_nanoseconds\":%.0f,\"generate_nanoseconds\":%.0f}",
                 1e9 * usage.queue_seconds, 1e9 * usage.prompt_seconds, 1e9 * usage.generate_seconds);
}
