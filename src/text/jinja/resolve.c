// Jinja's scoping. A scope owns every name that it assigns, and each that it reads and no outer scope owns. An
// assignment is therefore never seen outside its loop or macro, nor in the loop's next turn.
#include "text/jinja/builtins.h"
#include "text/jinja/syntax.h"

typedef struct Scope {
    Run *run;
    const struct Scope *outer;
    Node *node;
    Node *macro; // Whose frame holds the variables.
    int level;   // Of that macro.
    Dict slots;  // By name.
} Scope;

static bool find_place(const Scope *scope, const Scope *first, Value name, Place *place) {
    for (const Scope *owner = first; owner; owner = owner->outer) {
        run_charge(scope->run, 1);
        Value slot = dict_get(scope->run, &owner->slots, name);
        if (slot.kind != VALUE_MISSING) {
            *place = (Place){scope->level - owner->level, (int)slot.integer};
            return true;
        }
    }
    return false;
}

static void add_variable(Scope *scope, Value name, Start start, Place outer) {
    Variable *variable = RUN_NEW(scope->run, Variable, 1);
    *variable = (Variable){name, scope->macro->slot_count++, start, outer, scope->node->variables};
    scope->node->variables = variable;
    dict_set(scope->run, &scope->slots, name, value_of_integer(variable->slot));
}

static void declare_read(Scope *scope, Value name) {
    if (!find_place(scope, scope, name, &(Place){0}))
        add_variable(scope, name, START_FROM_INPUT, (Place){0});
}

static void declare_target(Scope *scope, const Node *target, Start start) {
    Place outer = {0};
    if (target->kind == NODE_ATTRIBUTE)
        declare_read(scope, target->subject->value);
    if (target->kind == NODE_NAME && dict_get(scope->run, &scope->slots, target->value).kind == VALUE_MISSING) {
        bool shadows = find_place(scope, scope->outer, target->value, &outer);
        add_variable(scope, target->value, shadows ? START_FROM_OUTER : start, outer);
    }
    for (const Node *item = target->items; item; item = item->next)
        declare_target(scope, item, start);
}

static void declare_parameters(Scope *scope, const Node *parameter) {
    for (; parameter; parameter = parameter->next) {
        if (parameter->kind == NODE_ATTRIBUTE)
            run_fail(scope->run, "only names can be assigned to");
        if (parameter->kind == NODE_NAME)
            add_variable(scope, parameter->value, START_UNSET, (Place){0});
        declare_parameters(scope, parameter->items);
    }
}

static bool opens_scope(const Node *node) {
    return node->kind == NODE_SCOPE || node->kind == NODE_MACRO;
}

// A name that a scope assigns before reading it, under no condition, hides the input of that name from the start.
static void declare(Scope *scope, const Node *node, bool is_conditional) {
    run_enter(scope->run);
    for (; node; node = node->next) {
        scope->run->line = node->line;
        if (opens_scope(node))
            continue;
        if (node->kind == NODE_NAME)
            declare_read(scope, node->value);
        bool is_branch = is_conditional || node->kind == NODE_IF || node->kind == NODE_CHOICE;
        // Under a condition, an unknown filter is an error only when it is reached.
        if ((node->kind == NODE_FILTER || node->kind == NODE_TEST) && !node->builtin && !is_branch)
            builtin_refuse(scope->run, node->kind == NODE_FILTER ? "filter" : "test", node->value.string->text);
        declare(scope, node->subject, is_branch);
        if (node->kind == NODE_SET)
            declare_target(scope, node->operand, is_branch ? START_FROM_INPUT : START_UNSET);
        else
            declare(scope, node->operand, is_branch);
        declare(scope, node->items, is_branch);
        declare(scope, node->body, is_branch);
        declare(scope, node->otherwise, is_branch);
    }
    run_leave(scope->run);
}

static void resolve_scope(Run *run, const Scope *outer, Node *node);

static void place_names(const Scope *scope, Node *node) {
    run_enter(scope->run);
    for (; node; node = node->next) {
        if (opens_scope(node)) {
            resolve_scope(scope->run, scope, node);
            continue;
        }
        if (node->kind == NODE_NAME)
            find_place(scope, scope, node->value, &node->place);
        place_names(scope, node->subject);
        place_names(scope, node->operand);
        place_names(scope, node->items);
        place_names(scope, node->body);
        place_names(scope, node->otherwise);
    }
    run_leave(scope->run);
}

static void resolve_scope(Run *run, const Scope *outer, Node *node) {
    Scope scope = {run, outer, node, .macro = node};
    if (outer) {
        scope.macro = node->kind == NODE_MACRO ? node : outer->macro;
        scope.level = outer->level + (node->kind == NODE_MACRO);
    }
    declare_parameters(&scope, node->items);
    for (const Node *parameter = node->items; parameter; parameter = parameter->next)
        declare(&scope, parameter->subject, false);
    declare(&scope, node->body, false);
    place_names(&scope, node->items);
    place_names(&scope, node->body);
}

void resolve_names(Run *run, Node *template) {
    resolve_scope(run, NULL, template);
}
