// Filters, tests, methods and global functions: all of them rows of one kind of table.
#pragma once

#include "text/jinja/value.h"

enum { MAX_PARAMETERS = 4 };

// The positional ones may lie on the caller's stack: copy what is to be kept.
typedef struct {
    List positional;
    Dict keywords;
} Arguments;

typedef struct {
    Run *run;
    Value self; // What is filtered or tested, or the method's owner.
    int variant;
    const Arguments *arguments;
    Value values[MAX_PARAMETERS]; // One for each parameter; missing where it was not given.
} Call;

typedef Value BuiltinFunction(const Call *call);

// Variants of attributes that Python has and that have no function here. They still hide a dict's items of that name.
enum { BUILTIN_UNSUPPORTED = -1, BUILTIN_FORBIDDEN = -2, BUILTIN_PROPERTY = -3 };

typedef struct Builtin {
    const char *name;
    BuiltinFunction *function;
    const char *parameters; // Such as "old new count?", where ? means optional. NULL takes any arguments.
    int variant;            // For a function that serves several rows.
} Builtin;

typedef struct Function {
    const Builtin *builtin;
    Value self;
} Function;

// The table is sorted by name. These give NULL for an unknown name.
const Builtin *builtin_find(const Builtin *table, size_t count, Text name);
const Builtin *builtin_filter(Text name);
const Builtin *builtin_list_filter(Text name);
const Builtin *builtin_test(Text name);
const Builtin *builtin_method(Value self, Text name);
const Builtin *builtin_string_method(Text name);
_Noreturn void builtin_refuse(Run *run, const char *kind, Text name);

Value builtin_call(Run *run, const Builtin *builtin, Value self, const Arguments *arguments);
Value builtin_bind(Run *run, const Builtin *builtin, Value self);
void builtin_add_globals(Run *run, Dict *variables);

void namespace_set(Run *run, Dict *namespace, Value name, Value value);

// What filters and tests share with the methods of strings.
List string_lines(Run *run, const String *string, bool keeps_ends);
bool string_has_case(Run *run, const String *string, Case wanted);
Value string_replace(Run *run, const String *string, const String *old, const String *new, Value most);
Value string_join(Run *run, const String *separator, const List *items);
