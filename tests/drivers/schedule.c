// schedule MODEL MODEL_OPTIONS SCHEDULER_OPTIONS: works a scheduler through the public interface. Each line of input is
// a JSON list, a command and its arguments, and gets one line of JSON back.
//
//   ["submit", REQUEST]    the reply's number, or a refusal
//   ["read", N, COUNT, MS] up to COUNT events, until one takes longer than MS
//   ["all", REQUEST...]    each request's events, submitted and read on a thread of its own
//   ["cancel", N]  ["close", N]  ["budget", BYTES]  ["metrics"]  ["count", REQUEST]  ["capabilities"]
#include <inlay/inlay.h>
#include <json-c/json.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_REPLIES = 1024 };

static inlay_model *model;
static inlay_scheduler *scheduler;
static inlay_reply *replies[MAX_REPLIES];
static int reply_count;

static json_object *event_list(int kind, int choice, int call, const char *text, int length) {
    json_object *list = json_object_new_array();
    json_object_array_add(list, json_object_new_int(kind));
    json_object_array_add(list, json_object_new_int(choice));
    json_object_array_add(list, json_object_new_int(call));
    json_object_array_add(list, json_object_new_string_len(text, length));
    return list;
}

// A failure is an event of kind -1.
static json_object *read_events(inlay_reply *reply, int count, int milliseconds) {
    json_object *events = json_object_new_array();
    inlay_event event = {0};
    for (int status = 1; status == 1 && count-- > 0 && event.kind != INLAY_EVENT_END;) {
        status = inlay_reply_read(reply, &event, milliseconds);
        if (status == 1)
            json_object_array_add(events, event_list(event.kind, event.choice, event.call, event.text, event.length));
        if (status < 0)
            json_object_array_add(events, event_list(-1, 0, 0, inlay_last_error(), (int)strlen(inlay_last_error())));
    }
    return events;
}

static json_object *submit(json_object *request) {
    inlay_refusal refusal;
    replies[reply_count] = inlay_scheduler_submit(scheduler, json_object_get_string(request), &refusal);
    if (replies[reply_count])
        return json_object_new_int(reply_count++);
    return event_list(refusal.kind, refusal.prompt_tokens, refusal.context, inlay_last_error(),
                      (int)strlen(inlay_last_error()));
}

static void *answer(void *request) {
    inlay_reply *reply = inlay_scheduler_submit(scheduler, request, NULL);
    json_object *events = reply ? read_events(reply, INT_MAX, -1) : json_object_new_string(inlay_last_error());
    inlay_reply_close(reply);
    return events;
}

static json_object *answer_all(json_object *command) {
    pthread_t threads[MAX_REPLIES];
    size_t count = json_object_array_length(command) - 1;
    for (size_t i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, answer,
                           (void *)json_object_get_string(json_object_array_get_idx(command, i + 1))))
            abort();
    json_object *results = json_object_new_array();
    for (size_t i = 0; i < count; i++) {
        void *events;
        pthread_join(threads[i], &events);
        json_object_array_add(results, events);
    }
    return results;
}

static json_object *take_json(char *text) {
    json_object *json = text ? json_tokener_parse(text) : NULL;
    inlay_free(text);
    return json;
}

static json_object *obey(json_object *command) {
    const char *name = json_object_get_string(json_object_array_get_idx(command, 0));
    json_object *first = json_object_array_get_idx(command, 1);
    int64_t number = json_object_get_int64(first);
    if (strcmp(name, "submit") == 0)
        return submit(first);
    if (strcmp(name, "all") == 0)
        return answer_all(command);
    if (strcmp(name, "read") == 0)
        return read_events(replies[number], json_object_get_int(json_object_array_get_idx(command, 2)),
                           json_object_get_int(json_object_array_get_idx(command, 3)));
    if (strcmp(name, "count") == 0)
        return json_object_new_int(inlay_request_count(model, json_object_get_string(first)));
    if (strcmp(name, "capabilities") == 0)
        return take_json(inlay_model_capabilities(model));
    if (strcmp(name, "budget") == 0)
        inlay_scheduler_set_budget(scheduler, number);
    if (strcmp(name, "cancel") == 0)
        inlay_reply_cancel(replies[number]);
    if (strcmp(name, "close") == 0) {
        inlay_reply_close(replies[number]);
        replies[number] = NULL;
    }
    return take_json(inlay_scheduler_metrics(scheduler));
}

static int follow(void) {
    int result = 1;
    while (result == 1)
        result = inlay_ranks_follow(model);
    inlay_model_close(model);
    inlay_ranks_leave();
    return result;
}

int main(int argc, char **argv) {
    int rank = argc == 4 && strstr(argv[2], "\"distributed\"") ? inlay_ranks_join(NULL) : 0;
    model = argc == 4 ? inlay_model_open(argv[1], argv[2]) : NULL;
    if (rank > 0)
        return follow();
    scheduler = model ? inlay_scheduler_open(model, argv[3]) : NULL;
    int status = !scheduler;
    if (!scheduler)
        fprintf(stderr, "%s\n", inlay_last_error());
    char *line = NULL;
    for (size_t size = 0; scheduler && getline(&line, &size, stdin) > 0;) {
        json_object *command = json_tokener_parse(line), *result = obey(command);
        puts(json_object_to_json_string(result));
        fflush(stdout);
        json_object_put(result);
        json_object_put(command);
    }
    free(line);
    inlay_model_close(model);
    inlay_scheduler_close(scheduler);
    for (int i = 0; i < reply_count; i++)
        inlay_reply_close(replies[i]);
    inlay_ranks_leave();
    return status;
}
