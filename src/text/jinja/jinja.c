#include "text/jinja/jinja.h"

#include <stdlib.h>

#include "text/jinja/interpreter.h"

enum { MAX_SOURCE_BYTES = 1 << 20 };

struct Jinja {
    Arena arena;
    Node *root;
};

typedef struct {
    Text source;
    Node *root;
} Compilation;

static void compile(Run *run, void *context) {
    Compilation *compilation = context;
    if (compilation->source.length > MAX_SOURCE_BYTES)
        run_fail(run, "the template is larger than %d MiB", MAX_SOURCE_BYTES >> 20);
    compilation->root = parse_template(run, compilation->source);
    resolve_names(run, compilation->root);
}

Jinja *jinja_compile(Text source, Error *error) {
    Compilation compilation = {.source = source};
    Run run;
    Jinja *jinja = run_guarded(&run, compile, &compilation, error) ? malloc(sizeof *jinja) : NULL;
    if (!jinja) {
        fail_memory(error); // Unless there is an earlier cause.
        arena_free(&run.arena);
        return NULL;
    }
    *jinja = (Jinja){run.arena, compilation.root};
    return jinja;
}

void jinja_free(Jinja *jinja) {
    if (jinja)
        arena_free(&jinja->arena);
    free(jinja);
}

typedef struct {
    const Jinja *jinja;
    JinjaInputs *inputs;
    const void *context;
    String result;
} Rendering;

static void render(Run *run, void *context) {
    Rendering *rendering = context;
    Dict variables = {0};
    builtin_add_globals(run, &variables);
    rendering->inputs(run, &variables, rendering->context);
    Frame outside = {run, .inputs = &variables};
    rendering->result = *macro_call(&(Macro){rendering->jinja->root, &outside}, &(Arguments){0}).string;
}

static bool copy_out(const String *result, Buffer *text, Buffer *plain, Error *error) {
    size_t length = result->text.length;
    for (size_t start = 0, end; start < length; start = end) {
        const bool *change = memchr(result->origins + start, !result->origins[start], length - start);
        end = change ? (size_t)(change - result->origins) : length;
        if (result->origins[start])
            buffer_append(plain, &(Range){start, end}, sizeof(Range));
    }
    if (buffer_append_text(text, result->text) && !plain->failed)
        return true;
    buffer_free(text);
    buffer_free(plain);
    return fail_memory(error);
}

bool jinja_render(const Jinja *jinja, JinjaInputs *inputs, const void *context, Buffer *text, Buffer *plain,
                  Error *error) {
    Rendering rendering = {jinja, inputs, .context = context};
    Run run;
    bool rendered = run_guarded(&run, render, &rendering, error) && copy_out(&rendering.result, text, plain, error);
    arena_free(&run.arena);
    return rendered;
}
