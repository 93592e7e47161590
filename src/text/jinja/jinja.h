// Jinja as transformers sets it up: sandboxed and immutable, with trim_blocks, lstrip_blocks and loop controls.
#pragma once

#include "base/buffer.h"
#include "text/jinja/value.h"

// Never changes once compiled, so any number of threads may render it.
typedef struct Jinja Jinja;

// Errors name the line. The source is not kept.
Jinja *jinja_compile(Text source, Error *error);
void jinja_free(Jinja *jinja);

// Fills in the template's variables. It runs inside the rendering, so it may call run_fail.
typedef void JinjaInputs(Run *run, Dict *variables, const void *context);

// Fills two empty buffers: the text, and the Ranges of it that came from the request. A failure leaves them empty.
bool jinja_render(const Jinja *jinja, JinjaInputs *inputs, const void *context, Buffer *text, Buffer *plain,
                  Error *error);
