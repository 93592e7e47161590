// A template as a tree. Each kind of node says which fields it uses; lists of nodes are chained by `next`.
#pragma once

#include "text/jinja/operators.h"

typedef enum {
    NODE_CONSTANT,     // value
    NODE_NAME,         // value, place; as a macro's parameter, subject is its default
    NODE_LIST,         // [items]
    NODE_TUPLE,        // (items)
    NODE_DICT,         // {items}, keys and values in turn
    NODE_ATTRIBUTE,    // subject.value
    NODE_INDEX,        // subject[operand]
    NODE_SLICE,        // subject[items], always three
    NODE_CALL,         // subject(items)
    NODE_FILTER,       // subject | value(items), builtin
    NODE_TEST,         // subject is value(items), builtin
    NODE_KEYWORD,      // value=subject, among arguments
    NODE_SPREAD,       // *subject
    NODE_SPREAD_NAMED, // **subject
    NODE_NOT,          // not subject
    NODE_SIGN,         // operation subject
    NODE_BINARY,       // subject operation operand
    NODE_COMPARISON,   // subject items, each of them a NODE_BINARY without a subject
    NODE_AND,          // subject and operand
    NODE_OR,           // subject or operand
    NODE_CHOICE,       // body if subject else otherwise
    NODE_CAPTURE,      // what the scope in body writes
    NODE_MACRO,        // value(items) body, in a scope and a frame of its own

    NODE_OUTPUT, // {{ subject }}, and plain text
    NODE_IF,     // if subject, body, else otherwise
    NODE_FOR,    // for ... in subject if operand, body, else otherwise: three scopes; is_recursive
    NODE_WITH,   // with items, body: a scope with a parameter for each
    NODE_SET,    // set operand = subject
    NODE_BREAK,
    NODE_CONTINUE,
    NODE_SCOPE, // body, with the parameters in items; variables
} NodeKind;

// A macro takes these only if it mentions them. They follow its other parameters in this order.
enum { SPECIAL_CALLER = 1, SPECIAL_KWARGS = 2, SPECIAL_VARARGS = 4 };

// Where a variable lives: `slot` of the frame that lies `hops` macros further out.
typedef struct {
    int hops, slot;
} Place;

typedef enum { START_UNSET, START_FROM_OUTER, START_FROM_INPUT } Start;

// What a scope does for one of its variables each time that it is entered.
typedef struct Variable {
    Value name;
    int slot;
    Start start;
    Place outer;
    struct Variable *next;
} Variable;

typedef struct Node {
    NodeKind kind;
    int line;
    Operator operation;
    unsigned special; // Of a macro's parameter; 0 for an ordinary one.
    bool is_recursive;
    int slot_count; // Of a macro's frame.
    Place place;
    Value value;
    const struct Builtin *builtin; // NULL if there is none of that name.
    Variable *variables;
    struct Node *subject, *operand, *items, *body, *otherwise, *next;
} Node;

// The whole template, as a macro without parameters.
Node *parse_template(Run *run, Text source);
// Gives each name its place.
void resolve_names(Run *run, Node *template);
