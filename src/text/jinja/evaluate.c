// Evaluates expressions.
#include "text/jinja/interpreter.h"

enum { USUAL_ARGUMENTS = 4 };

static Value evaluate_name(const Frame *frame, const Node *node) {
    return value_or(frame_read(frame, node->place), (Value){VALUE_UNDEFINED, .string = node->value.string});
}

static Value evaluate_list(Frame *frame, const Node *node) {
    List list = {0};
    for (const Node *item = node->items; item; item = item->next)
        list_append(frame->run, &list, frame_evaluate(frame, item));
    return value_of_list(frame->run, node->kind == NODE_LIST ? VALUE_LIST : VALUE_TUPLE, list);
}

static Value evaluate_dict(Frame *frame, const Node *node) {
    Dict *dict = RUN_NEW(frame->run, Dict, 1);
    for (const Node *item = node->items; item; item = item->next->next) {
        Value key = frame_evaluate(frame, item);
        dict_set(frame->run, dict, key, frame_evaluate(frame, item->next));
    }
    return value_of_dict(dict);
}

static Value evaluate_slice(Frame *frame, const Node *node, Value subject) {
    Value start = frame_evaluate(frame, node->items);
    Value stop = frame_evaluate(frame, node->items->next);
    return value_slice(frame->run, subject, start, stop, frame_evaluate(frame, node->items->next->next));
}

static void add_keyword(Run *run, Arguments *arguments, Value name, Value value) {
    Text text = value_expect_string(run, name)->text;
    if (dict_get(run, &arguments->keywords, name).kind != VALUE_MISSING)
        run_fail(run, "the argument '%.*s' is given twice", TEXT_ARGUMENTS(text));
    dict_set(run, &arguments->keywords, name, value);
}

static void add_argument(Frame *frame, Arguments *arguments, const Node *node) {
    Run *run = frame->run;
    if (node->kind == NODE_KEYWORD) {
        add_keyword(run, arguments, node->value, frame_evaluate(frame, node->subject));
    } else if (node->kind == NODE_SPREAD) {
        List items = value_items(run, frame_evaluate(frame, node->subject));
        arguments->positional = list_concatenate(run, &arguments->positional, &items);
    } else if (node->kind == NODE_SPREAD_NAMED) {
        Value named = frame_evaluate(frame, node->subject);
        if (named.kind != VALUE_DICT)
            value_refuse(run, named, "a dict");
        for (size_t i = 0; i < named.dict->count; i++)
            add_keyword(run, arguments, named.dict->entries[i].key, named.dict->entries[i].value);
    } else {
        list_append(run, &arguments->positional, frame_evaluate(frame, node));
    }
}

static Value call_value(Run *run, Value callee, const Arguments *arguments) {
    if (callee.kind == VALUE_MACRO)
        return macro_call(callee.macro, arguments);
    if (callee.kind == VALUE_LOOP)
        return loop_recurse(callee.loop, arguments);
    if (callee.kind != VALUE_FUNCTION)
        value_refuse(run, callee, "something to call");
    return builtin_call(run, callee.function->builtin, callee.function->self, arguments);
}

// A filter, a test or a method where there is a builtin, and otherwise a call of the subject.
static Value apply(Frame *frame, const Node *node, const Builtin *builtin, Value subject) {
    Value room[USUAL_ARGUMENTS];
    Arguments arguments = {.positional = {room, .stride = 1, .spare = USUAL_ARGUMENTS}};
    for (const Node *item = node->items; item; item = item->next)
        add_argument(frame, &arguments, item);
    return builtin ? builtin_call(frame->run, builtin, subject, &arguments)
                   : call_value(frame->run, subject, &arguments);
}

// Calling a method where it is named saves binding it.
static Value evaluate_call(Frame *frame, const Node *node) {
    const Node *callee = node->subject;
    if (callee->kind != NODE_ATTRIBUTE)
        return apply(frame, node, NULL, frame_evaluate(frame, callee));
    Value self = frame_evaluate(frame, callee->subject);
    const Builtin *method = builtin_method(self, callee->value.string->text);
    return apply(frame, node, method, method ? self : value_attribute(frame->run, self, callee->value));
}

static bool evaluate_comparison(Frame *frame, const Node *node, Value left) {
    for (const Node *link = node->items; link; link = link->next) {
        Value right = frame_evaluate(frame, link->operand);
        if (!value_compare(frame->run, link->operation, left, right))
            return false;
        left = right;
    }
    return true;
}

static Value evaluate_on(Frame *frame, const Node *node, Value subject) {
    Run *run = frame->run;
    switch (node->kind) {
    case NODE_ATTRIBUTE:
        return value_attribute(run, subject, node->value);
    case NODE_INDEX:
        return value_item(run, subject, frame_evaluate(frame, node->operand));
    case NODE_SLICE:
        return evaluate_slice(frame, node, subject);
    case NODE_NOT:
        return value_of_boolean(!value_is_true(subject));
    case NODE_SIGN:
        subject = value_negate(run, subject);
        return node->operation == OPERATOR_SUBTRACT ? subject : value_negate(run, subject);
    case NODE_BINARY:
        return value_operate(run, node->operation, subject, frame_evaluate(frame, node->operand));
    case NODE_COMPARISON:
        return value_of_boolean(evaluate_comparison(frame, node, subject));
    case NODE_AND:
    case NODE_OR:
        return value_is_true(subject) == (node->kind == NODE_OR) ? subject : frame_evaluate(frame, node->operand);
    case NODE_CHOICE:
        return frame_evaluate(frame, value_is_true(subject) ? node->body : node->otherwise);
    default:
        if (!node->builtin)
            builtin_refuse(run, node->kind == NODE_FILTER ? "filter" : "test", node->value.string->text);
        return apply(frame, node, node->builtin, subject);
    }
}

static Value evaluate_capture(Frame *frame, const Node *node) {
    String out = {0};
    frame_execute(frame, node->body, &out);
    return value_of_string(frame->run, out);
}

static Value evaluate_macro(Frame *frame, const Node *node) {
    Macro *macro = RUN_NEW(frame->run, Macro, 1);
    *macro = (Macro){node, frame};
    return (Value){VALUE_MACRO, .macro = macro};
}

static Value evaluate(Frame *frame, const Node *node) {
    switch (node->kind) {
    case NODE_CONSTANT:
        return node->value;
    case NODE_NAME:
        return evaluate_name(frame, node);
    case NODE_LIST:
    case NODE_TUPLE:
        return evaluate_list(frame, node);
    case NODE_DICT:
        return evaluate_dict(frame, node);
    case NODE_CALL:
        return evaluate_call(frame, node);
    case NODE_CAPTURE:
        return evaluate_capture(frame, node);
    case NODE_MACRO:
        return evaluate_macro(frame, node);
    default:
        return evaluate_on(frame, node, frame_evaluate(frame, node->subject));
    }
}

Value frame_evaluate(Frame *frame, const Node *expression) {
    Run *run = frame->run;
    int outer_line = run->line;
    run->line = expression->line;
    run_enter(run);
    Value value = evaluate(frame, expression);
    run_leave(run);
    run->line = outer_line;
    return value;
}
