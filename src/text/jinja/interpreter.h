// What the parts of the interpreter share: evaluate.c, execute.c and loop.c.
#pragma once

#include "text/jinja/builtins.h"
#include "text/jinja/syntax.h"

// The variables of one call of a macro, or of the template, with those of the scopes inside it.
typedef struct Frame {
    Run *run;
    const Dict *inputs;
    struct Frame *outer; // Where the macro was defined.
    Value *slots;
    int slot_count;
} Frame;

typedef struct Macro {
    const Node *node;
    Frame *outer;
} Macro;

typedef struct Loop Loop;

typedef enum { FLOW_NEXT, FLOW_BREAK, FLOW_CONTINUE } Flow;

Value frame_read(const Frame *frame, Place place);
void frame_enter_scope(Frame *frame, const Node *scope);
void frame_assign(Frame *frame, const Node *target, Value value);
Value frame_evaluate(Frame *frame, const Node *expression);
Flow frame_execute(Frame *frame, const Node *statements, String *out);

// What the macro writes.
Value macro_call(const Macro *macro, const Arguments *arguments);

Flow loop_execute(Frame *frame, const Node *node, String *out);
Value loop_attribute(Loop *loop, Text name); // Missing where there is none.
Value loop_recurse(Loop *loop, const Arguments *arguments);
const Builtin *loop_method(Text name);
