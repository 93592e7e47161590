// Executes statements and macros.
#include "text/jinja/interpreter.h"
#include "text/jinja/print.h"

Value frame_read(const Frame *frame, Place place) {
    run_charge(frame->run, place.hops / 4);
    while (place.hops--)
        frame = frame->outer;
    return frame->slots[place.slot];
}

void frame_enter_scope(Frame *frame, const Node *scope) {
    for (const Variable *variable = scope->variables; variable; variable = variable->next) {
        run_charge(frame->run, 1);
        frame->slots[variable->slot] = variable->start == START_FROM_OUTER ? frame_read(frame, variable->outer)
                                       : variable->start == START_FROM_INPUT
                                           ? dict_get(frame->run, frame->inputs, variable->name)
                                           : (Value){0};
    }
}

static void unpack(Frame *frame, const Node *targets, Value value) {
    List items = value_items(frame->run, value);
    size_t count = 0;
    for (const Node *target = targets; target; target = target->next)
        count++;
    run_charge(frame->run, count);
    if (count != items.count)
        run_fail(frame->run, "expected %zu values to unpack, found %zu", count, items.count);
    for (size_t i = 0; targets; targets = targets->next)
        frame_assign(frame, targets, list_at(&items, i++));
}

void frame_assign(Frame *frame, const Node *target, Value value) {
    if (target->kind == NODE_NAME) {
        frame->slots[target->place.slot] = value;
    } else if (target->kind == NODE_TUPLE) {
        unpack(frame, target->items, value);
    } else {
        Value owner = frame_evaluate(frame, target->subject);
        if (owner.kind != VALUE_NAMESPACE)
            value_refuse(frame->run, owner, "a namespace");
        namespace_set(frame->run, owner.dict, target->value, value);
    }
}

static Flow execute_with(Frame *frame, const Node *node, String *out) {
    frame_enter_scope(frame, node->body);
    const Node *value = node->items;
    for (const Node *target = node->body->items; target; target = target->next, value = value->next)
        frame_assign(frame, target, frame_evaluate(frame, value));
    return frame_execute(frame, node->body->body, out);
}

static Flow execute(Frame *frame, const Node *node, String *out) {
    switch (node->kind) {
    case NODE_OUTPUT:
        print_value(frame->run, out, frame_evaluate(frame, node->subject));
        return FLOW_NEXT;
    case NODE_SET:
        frame_assign(frame, node->operand, frame_evaluate(frame, node->subject));
        return FLOW_NEXT;
    case NODE_IF:
        return frame_execute(frame, value_is_true(frame_evaluate(frame, node->subject)) ? node->body : node->otherwise,
                             out);
    case NODE_FOR:
        return loop_execute(frame, node, out);
    case NODE_WITH:
        return execute_with(frame, node, out);
    case NODE_SCOPE:
        frame_enter_scope(frame, node);
        return frame_execute(frame, node->body, out);
    default:
        return node->kind == NODE_BREAK ? FLOW_BREAK : FLOW_CONTINUE;
    }
}

Flow frame_execute(Frame *frame, const Node *statements, String *out) {
    Flow flow = FLOW_NEXT;
    run_enter(frame->run);
    for (const Node *node = statements; node && flow == FLOW_NEXT; node = node->next) {
        frame->run->line = node->line;
        flow = execute(frame, node, out);
    }
    run_leave(frame->run);
    return flow;
}

// The keywords that no parameter took by name. The first `by_position` parameters took none.
static Dict *other_keywords(Run *run, const Node *parameters, size_t by_position, const Dict *keywords) {
    Dict *others = RUN_NEW(run, Dict, 1);
    for (size_t i = 0; i < keywords->count; i++) {
        const Entry *entry = &keywords->entries[i];
        bool is_taken = false;
        size_t index = 0;
        run_charge(run, by_position);
        for (const Node *parameter = parameters; parameter; parameter = parameter->next, index++)
            is_taken |= index >= by_position && parameter->special <= SPECIAL_CALLER &&
                        value_equal(run, parameter->value, entry->key);
        if (!is_taken)
            dict_set(run, others, entry->key, entry->value);
    }
    return others;
}

static void bind_arguments(Frame *frame, const Node *macro, const Arguments *arguments) {
    Run *run = frame->run;
    const List *positional = &arguments->positional;
    size_t by_position = 0, by_name = 0;
    for (const Node *parameter = macro->items; parameter; parameter = parameter->next) {
        Value *slot = &frame->slots[parameter->place.slot];
        if (parameter->special == SPECIAL_KWARGS) {
            *slot = value_of_dict(other_keywords(run, macro->items, by_position, &arguments->keywords));
            by_name = arguments->keywords.count;
        } else if (parameter->special == SPECIAL_VARARGS) {
            List rest = list_view(positional, by_position, positional->count - by_position, 1);
            *slot = value_of_list(run, VALUE_TUPLE, list_concatenate(run, &(List){0}, &rest));
            by_position = positional->count;
        } else if (!parameter->special && by_position < positional->count) {
            *slot = list_at(positional, by_position++);
        } else {
            *slot = dict_get(run, &arguments->keywords, parameter->value);
            by_name += slot->kind != VALUE_MISSING;
        }
    }
    if (by_position < positional->count || by_name < arguments->keywords.count)
        run_fail(run, "the macro '%.*s' does not take these arguments", TEXT_ARGUMENTS(macro->value.string->text));
}

Value macro_call(const Macro *macro, const Arguments *arguments) {
    const Node *node = macro->node;
    Run *run = macro->outer->run;
    Frame *frame = RUN_NEW(run, Frame, 1);
    *frame = (Frame){run, macro->outer->inputs, macro->outer, RUN_NEW(run, Value, node->slot_count), node->slot_count};
    frame_enter_scope(frame, node);
    bind_arguments(frame, node, arguments);
    for (const Node *parameter = node->items; parameter; parameter = parameter->next) {
        if (parameter->subject && frame->slots[parameter->place.slot].kind == VALUE_MISSING)
            frame_assign(frame, parameter, frame_evaluate(frame, parameter->subject));
    }
    String out = {0};
    frame_execute(frame, node->body, &out);
    return value_of_string(run, out);
}
