// Long work that the caller drives a step at a time. Each kind of job embeds this as its first member.
#pragma once

#include "files/json_build.h"
#include "runtime/api/handles.h"

struct inlay_job {
    bool (*step)(inlay_job *job, Error *error);
    bool (*describe)(inlay_job *job, json_object *summary); // False when memory runs out.
    void (*release)(inlay_job *job);                        // All that it holds, but its model and itself.
    inlay_model *model;
    atomic_bool cancel;
    bool is_done;
    Error failure; // Sticks.
};

// A zeroed job of `size` bytes, but for these functions and a reference to the model.
void *job_open(size_t size, inlay_job kind, inlay_model *model, Error *error);

// Gives the job to the caller, or if the error has failed, closes it and reports.
inlay_job *job_hand_over(inlay_job *job, Error *error);
