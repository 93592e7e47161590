#include "runtime/api/job.h"

#include <stdlib.h>

#include "private/json_checked.h"

void *job_open(size_t size, inlay_job kind, inlay_model *model, Error *error) {
    inlay_job *job = check_given(model, "model", error) ? calloc(1, size) : NULL;
    if (!job) {
        fail_memory(error);
        return NULL;
    }
    *job = kind;
    job->model = model;
    model->references++;
    return job;
}

inlay_job *job_hand_over(inlay_job *job, Error *error) {
    if (!failed(error))
        return job;
    inlay_job_close(job);
    return report_null(error);
}

void inlay_job_close(inlay_job *job) {
    if (!job)
        return;
    job->release(job);
    inlay_model_close(job->model);
    free(job);
}

int32_t inlay_job_next(inlay_job *job) {
    Error error = {0};
    if (!check_given(job, "job", &error))
        return report_status(&error);
    if (job->is_done)
        return 0;
    if (job->cancel)
        error_set(&job->failure, "cancelled");
    if (failed(&job->failure) || !job->step(job, &job->failure))
        return report_status(&job->failure);
    return !job->is_done;
}

void inlay_job_cancel(inlay_job *job) {
    if (job)
        job->cancel = true;
}

char *inlay_job_summary(inlay_job *job) {
    Error error = {0};
    if (!check_given(job, "job", &error))
        return report_null(&error);
    json_object *summary = json_object_new_object();
    const char *text =
        summary && job->describe(job, summary) ? print_json_checked(summary, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;
    Buffer out = {0};
    if (!text || !buffer_append_text(&out, text_of(text)))
        fail_memory(&error);
    json_object_put(summary);
    return hand_over(&out, NULL, &error);
}
