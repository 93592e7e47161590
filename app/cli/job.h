#pragma once

#include <inlay/inlay.h>
#include <json.h>

// From here on, an interrupt cancels the job, so that it can clean up, and ends the program only in finish_job.
void defer_interrupts(void);

// Runs the job, which may be NULL, with a progress bar, and closes it. Returns its summary, or NULL after saying what
// is wrong.
json_object *finish_job(inlay_job *job);
