// `for`, and its `loop` variable.
#include "base/sizes.h"
#include "text/jinja/interpreter.h"

struct Loop {
    Frame *frame;
    const Node *node;
    List source;
    List items;    // Those that have passed the loop's condition so far.
    size_t tested; // Of the source.
    size_t index;
    int depth;
    Value last_change;
};

// The condition may read what the body assigns, so items are tested no sooner than they are needed.
static bool has_item(Loop *loop, size_t index) {
    const Node *condition = loop->node->operand;
    while (index >= loop->items.count && loop->tested < loop->source.count) {
        Value item = list_at(&loop->source, loop->tested++);
        frame_enter_scope(loop->frame, condition);
        frame_assign(loop->frame, condition->items, item);
        if (value_is_true(frame_evaluate(loop->frame, condition->body)))
            list_append(loop->frame->run, &loop->items, item);
    }
    return index < loop->items.count;
}

static int64_t length_of(Loop *loop) {
    has_item(loop, SIZE_MAX);
    return (int64_t)loop->items.count;
}

static Flow iterate(Frame *frame, const Node *node, Value iterable, int depth, String *out) {
    Loop *loop = RUN_NEW(frame->run, Loop, 1);
    *loop = (Loop){frame, node, value_items(frame->run, iterable), .depth = depth};
    if (!node->operand) {
        loop->items = loop->source;
        loop->tested = loop->source.count;
    }
    const Node *scope = node->body;
    bool has_finished_a_turn = false; // In Jinja, `else` also runs when every turn was cut short.
    for (size_t index = 0; has_item(loop, index); index++) {
        loop->index = index;
        frame->run->line = node->line;
        frame_enter_scope(frame, scope);
        frame_assign(frame, scope->items, list_at(&loop->items, index));
        frame_assign(frame, scope->items->next, (Value){VALUE_LOOP, .loop = loop});
        Flow flow = frame_execute(frame, scope->body, out);
        has_finished_a_turn |= flow == FLOW_NEXT;
        if (flow == FLOW_BREAK) {
            value_put_back(iterable, &loop->source, node->operand ? loop->tested : index + 1);
            break;
        }
    }
    return has_finished_a_turn ? FLOW_NEXT : frame_execute(frame, node->otherwise, out);
}

Flow loop_execute(Frame *frame, const Node *node, String *out) {
    return iterate(frame, node, frame_evaluate(frame, node->subject), 0, out);
}

Value loop_recurse(Loop *loop, const Arguments *arguments) {
    Run *run = loop->frame->run;
    if (!loop->node->is_recursive || arguments->positional.count != 1 || arguments->keywords.count)
        run_fail(run, "only a recursive loop can be called, and with one argument");
    Frame *frame = RUN_NEW(run, Frame, 1);
    *frame = *loop->frame;
    frame->slots = RUN_NEW(run, Value, frame->slot_count);
    memcpy(frame->slots, loop->frame->slots, frame->slot_count * sizeof(Value));
    String out = {0};
    iterate(frame, loop->node, list_at(&arguments->positional, 0), loop->depth + 1, &out);
    return value_of_string(run, out);
}

Value loop_attribute(Loop *loop, Text name) {
    int64_t index = (int64_t)loop->index;
    bool from_zero = text_ends_with(name, text_of("0"));
    Text stem = text_slice(name, 0, name.length - from_zero);
    if (text_is(stem, "index"))
        return value_of_integer(index + !from_zero);
    if (text_is(stem, "revindex"))
        return value_of_integer(length_of(loop) - index - from_zero);
    if (text_is(stem, "depth"))
        return value_of_integer(loop->depth + !from_zero);
    if (text_is(name, "first"))
        return value_of_boolean(index == 0);
    if (text_is(name, "last"))
        return value_of_boolean(!has_item(loop, index + 1));
    if (text_is(name, "length"))
        return value_of_integer(length_of(loop));
    if (text_is(name, "previtem") && index)
        return list_at(&loop->items, index - 1);
    if (text_is(name, "nextitem") && has_item(loop, index + 1))
        return list_at(&loop->items, index + 1);
    return (Value){0};
}

static Value cycle(const Call *call) {
    const List *choices = &call->arguments->positional;
    if (!choices->count)
        run_fail(call->run, "'cycle' needs something to cycle through");
    return list_at(choices, call->self.loop->index % choices->count);
}

static Value changed(const Call *call) {
    Run *run = call->run;
    Value now = value_of_list(run, VALUE_TUPLE, list_concatenate(run, &(List){0}, &call->arguments->positional));
    bool differs = !value_equal(run, call->self.loop->last_change, now);
    call->self.loop->last_change = now;
    return value_of_boolean(differs);
}

const Builtin *loop_method(Text name) {
    static const Builtin methods[] = {{"changed", changed, NULL, 0}, {"cycle", cycle, NULL, 0}};
    return builtin_find(methods, COUNT_OF(methods), name);
}
