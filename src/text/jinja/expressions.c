// Parses expressions, from the tightest binding to the loosest.
#include <stdio.h>

#include "base/sizes.h"
#include "text/jinja/builtins.h"
#include "text/jinja/parser.h"

const Lexeme *parser_take(Parser *parser) {
    const Lexeme *lexeme = parser->next;
    parser->next = lexeme->next;
    parser->run->line = lexeme->line;
    return lexeme;
}

static bool is_spelled(const Lexeme *lexeme, const char *spelling) {
    return (lexeme->kind == LEXEME_NAME || lexeme->kind == LEXEME_SYMBOL) && text_is(lexeme->spelling, spelling);
}

bool parser_sees(const Parser *parser, const char *spelling) {
    return is_spelled(parser->next, spelling);
}

bool parser_accepts(Parser *parser, const char *spelling) {
    return parser_sees(parser, spelling) && parser_take(parser);
}

void parser_refuse(Parser *parser, const char *wanted) {
    const Lexeme *found = parser_take(parser);
    if (found->kind == LEXEME_CLOSE_BLOCK || found->kind == LEXEME_CLOSE_OUTPUT)
        run_fail(parser->run, "expected %s, found the end of the tag", wanted);
    run_fail(parser->run, "expected %s, found '%.*s'", wanted, TEXT_ARGUMENTS(found->spelling));
}

void parser_expect(Parser *parser, const char *spelling) {
    if (!parser_accepts(parser, spelling)) {
        char quoted[16];
        snprintf(quoted, sizeof quoted, "'%.13s'", spelling);
        parser_refuse(parser, quoted);
    }
}

// Threads share a template's strings, so nothing may be left to do to them: no room to fill, no length to count.
static Value constant_of(Parser *parser, Value value) {
    if (value.kind == VALUE_STRING) {
        value.string->spare = 0;
        string_length(parser->run, value.string);
    }
    return value;
}

Value parser_expect_name(Parser *parser) {
    if (parser->next->kind != LEXEME_NAME)
        parser_refuse(parser, "a name");
    return value_of_text(parser->run, parser_take(parser)->spelling);
}

Node *parser_node(Parser *parser, Node node) {
    Node *copy = RUN_NEW(parser->run, Node, 1);
    *copy = node;
    copy->line = parser->run->line;
    copy->value = constant_of(parser, node.value);
    return copy;
}

static Node *constant_node(Parser *parser, Value value) {
    return parser_node(parser, (Node){NODE_CONSTANT, .value = value});
}

// Items with commas between them, and perhaps after them, up to a closing bracket. An item may be a chain.
static Node *parse_items(Parser *parser, ParseFunction *parse_item, const char *closing) {
    Node *first = NULL, **tail = &first;
    while (!parser_sees(parser, closing)) {
        for (*tail = parse_item(parser); *tail;)
            tail = &(*tail)->next;
        if (!parser_accepts(parser, ","))
            break;
    }
    parser_expect(parser, closing);
    return first;
}

static Node *parse_pair(Parser *parser) {
    Node *key = parse_expression(parser);
    parser_expect(parser, ":");
    key->next = parse_expression(parser);
    return key;
}

Node *parse_tuple(Parser *parser, ParseFunction *parse_item) {
    Node *first = parse_item(parser);
    if (!parser_sees(parser, ","))
        return first;
    for (Node *last = first; parser_accepts(parser, ","); last = last->next) {
        LexemeKind kind = parser->next->kind;
        if (kind == LEXEME_CLOSE_BLOCK || kind == LEXEME_CLOSE_OUTPUT || parser_sees(parser, ")"))
            break;
        last->next = parse_item(parser);
    }
    return parser_node(parser, (Node){NODE_TUPLE, .items = first});
}

static Node *parse_name(Parser *parser) {
    Value name = parser_expect_name(parser);
    if (value_is_text(name, "true") || value_is_text(name, "True"))
        return constant_node(parser, value_of_boolean(true));
    if (value_is_text(name, "false") || value_is_text(name, "False"))
        return constant_node(parser, value_of_boolean(false));
    if (value_is_text(name, "none") || value_is_text(name, "None"))
        return constant_node(parser, NONE);
    parser->specials |= value_is_text(name, "caller")    ? SPECIAL_CALLER
                        : value_is_text(name, "kwargs")  ? SPECIAL_KWARGS
                        : value_is_text(name, "varargs") ? SPECIAL_VARARGS
                                                         : 0;
    return parser_node(parser, (Node){NODE_NAME, .value = name});
}

static Node *parse_strings(Parser *parser) {
    String joined = {0};
    while (parser->next->kind == LEXEME_STRING)
        string_append(parser->run, &joined, parser_take(parser)->value.string);
    return constant_node(parser, value_of_string(parser->run, joined));
}

Node *parse_primary(Parser *parser) {
    if (parser->next->kind == LEXEME_NAME)
        return parse_name(parser);
    if (parser->next->kind == LEXEME_STRING)
        return parse_strings(parser);
    if (parser->next->kind == LEXEME_NUMBER)
        return constant_node(parser, parser_take(parser)->value);
    if (parser_accepts(parser, "["))
        return parser_node(parser, (Node){NODE_LIST, .items = parse_items(parser, parse_expression, "]")});
    if (parser_accepts(parser, "{"))
        return parser_node(parser, (Node){NODE_DICT, .items = parse_items(parser, parse_pair, "}")});
    if (!parser_accepts(parser, "("))
        parser_refuse(parser, "an expression");
    Node *inner = parser_sees(parser, ")") ? parser_node(parser, (Node){.kind = NODE_TUPLE})
                                           : parse_tuple(parser, parse_expression);
    parser_expect(parser, ")");
    return inner;
}

static Node *parse_argument(Parser *parser) {
    Node argument = {0};
    if (parser_accepts(parser, "*")) {
        argument.kind = NODE_SPREAD;
    } else if (parser_accepts(parser, "**")) {
        argument.kind = NODE_SPREAD_NAMED;
    } else if (parser->next->kind == LEXEME_NAME && is_spelled(parser->next->next, "=")) {
        argument = (Node){NODE_KEYWORD, .value = parser_expect_name(parser)};
        parser_take(parser);
    } else {
        return parse_expression(parser);
    }
    argument.subject = parse_expression(parser);
    return parser_node(parser, argument);
}

static Node *parse_call(Parser *parser, Node *subject) {
    Node *call = parser_node(parser, (Node){NODE_CALL, .subject = subject});
    call->items = parse_items(parser, parse_argument, ")");
    return call;
}

static Node *parse_bound(Parser *parser) {
    return parser_sees(parser, ":") || parser_sees(parser, "]") ? constant_node(parser, NONE)
                                                                : parse_expression(parser);
}

static Node *parse_subscript(Parser *parser, Node *subject) {
    Node *start = parser_sees(parser, ":") ? constant_node(parser, NONE) : parse_expression(parser);
    Node node = {NODE_INDEX, .subject = subject, .operand = start};
    if (parser_accepts(parser, ":")) {
        node = (Node){NODE_SLICE, .subject = subject, .items = start};
        start->next = parse_bound(parser);
        start->next->next = parser_accepts(parser, ":") ? parse_bound(parser) : constant_node(parser, NONE);
    }
    parser_expect(parser, "]");
    return parser_node(parser, node);
}

static Node *parse_postfix(Parser *parser, Node *node) {
    for (;;) {
        if (parser_accepts(parser, "("))
            node = parse_call(parser, node);
        else if (parser_accepts(parser, "["))
            node = parse_subscript(parser, node);
        else if (!parser_accepts(parser, "."))
            return node;
        else if (parser->next->value.kind == VALUE_INTEGER)
            node = parser_node(parser, (Node){NODE_INDEX, .subject = node, .operand = parse_primary(parser)});
        else
            node = parser_node(parser, (Node){NODE_ATTRIBUTE, .subject = node, .value = parser_expect_name(parser)});
    }
}

Node *parse_filter(Parser *parser, Node *subject) {
    Node *filter = parser_node(parser, (Node){NODE_FILTER, .subject = subject, .value = parser_expect_name(parser)});
    filter->builtin = builtin_filter(filter->value.string->text);
    if (parser_accepts(parser, "("))
        filter->items = parse_items(parser, parse_argument, ")");
    return filter;
}

// A test's only argument needs no brackets.
static bool sees_bare_argument(const Parser *parser) {
    if (parser->next->kind == LEXEME_NAME)
        return !parser_sees(parser, "else") && !parser_sees(parser, "or") && !parser_sees(parser, "and");
    return parser->next->kind == LEXEME_STRING || parser->next->kind == LEXEME_NUMBER || parser_sees(parser, "[") ||
           parser_sees(parser, "{");
}

static Node *parse_test(Parser *parser, Node *subject) {
    bool is_negated = parser_accepts(parser, "not");
    Node *test = parser_node(parser, (Node){NODE_TEST, .subject = subject, .value = parser_expect_name(parser)});
    test->builtin = builtin_test(test->value.string->text);
    if (parser_accepts(parser, "("))
        test->items = parse_items(parser, parse_argument, ")");
    else if (sees_bare_argument(parser))
        test->items = parse_postfix(parser, parse_primary(parser));
    return is_negated ? parser_node(parser, (Node){NODE_NOT, .subject = test}) : test;
}

static Node *parse_signed(Parser *parser) {
    run_enter(parser->run);
    bool is_negative = parser_accepts(parser, "-");
    Node *node =
        is_negative || parser_accepts(parser, "+")
            ? parser_node(parser, (Node){NODE_SIGN, .operation = is_negative ? OPERATOR_SUBTRACT : OPERATOR_ADD,
                                         .subject = parse_signed(parser)})
            : parse_postfix(parser, parse_primary(parser));
    run_leave(parser->run);
    return node;
}

static Node *parse_filtered(Parser *parser) {
    for (Node *node = parse_signed(parser);;) {
        if (parser_accepts(parser, "|"))
            node = parse_filter(parser, node);
        else if (parser_accepts(parser, "is"))
            node = parse_test(parser, node);
        else if (parser_accepts(parser, "("))
            node = parse_call(parser, node);
        else
            return node;
    }
}

typedef enum { LEVEL_COMPARISON, LEVEL_SUM, LEVEL_JOIN, LEVEL_PRODUCT, LEVEL_POWER } Level;

static const struct {
    const char *spelling;
    Level level;
} operators[] = {
    [OPERATOR_ADD] = {"+", LEVEL_SUM},
    [OPERATOR_SUBTRACT] = {"-", LEVEL_SUM},
    [OPERATOR_MULTIPLY] = {"*", LEVEL_PRODUCT},
    [OPERATOR_DIVIDE] = {"/", LEVEL_PRODUCT},
    [OPERATOR_FLOOR_DIVIDE] = {"//", LEVEL_PRODUCT},
    [OPERATOR_REMAINDER] = {"%", LEVEL_PRODUCT},
    [OPERATOR_POWER] = {"**", LEVEL_POWER},
    [OPERATOR_JOIN] = {"~", LEVEL_JOIN},
    [OPERATOR_EQUAL] = {"==", LEVEL_COMPARISON},
    [OPERATOR_UNEQUAL] = {"!=", LEVEL_COMPARISON},
    [OPERATOR_LESS] = {"<", LEVEL_COMPARISON},
    [OPERATOR_AT_MOST] = {"<=", LEVEL_COMPARISON},
    [OPERATOR_GREATER] = {">", LEVEL_COMPARISON},
    [OPERATOR_AT_LEAST] = {">=", LEVEL_COMPARISON},
    [OPERATOR_IN] = {"in", LEVEL_COMPARISON},
    [OPERATOR_NOT_IN] = {"not", LEVEL_COMPARISON},
};

// A node for the operator that comes next, if it is of this level.
static Node *parse_operator(Parser *parser, Level level, Node *subject) {
    for (Operator operation = 0; operation < COUNT_OF(operators); operation++) {
        if (operators[operation].level == level && parser_accepts(parser, operators[operation].spelling)) {
            if (operation == OPERATOR_NOT_IN)
                parser_expect(parser, "in");
            return parser_node(parser, (Node){NODE_BINARY, .operation = operation, .subject = subject});
        }
    }
    return NULL;
}

// All of Jinja's operators group from the left, powers too.
static Node *parse_arithmetic(Parser *parser, Level level) {
    if (level > LEVEL_POWER)
        return parse_filtered(parser);
    run_enter(parser->run);
    Node *node = parse_arithmetic(parser, level + 1);
    for (Node *binary; (binary = parse_operator(parser, level, node)); node = binary)
        binary->operand = parse_arithmetic(parser, level + 1);
    run_leave(parser->run);
    return node;
}

static Node *parse_comparison(Parser *parser) {
    Node *subject = parse_arithmetic(parser, LEVEL_SUM), *first;
    for (Node **tail = &first; (*tail = parse_operator(parser, LEVEL_COMPARISON, NULL)); tail = &(*tail)->next)
        (*tail)->operand = parse_arithmetic(parser, LEVEL_SUM);
    return first ? parser_node(parser, (Node){NODE_COMPARISON, .subject = subject, .items = first}) : subject;
}

static Node *parse_negation(Parser *parser) {
    run_enter(parser->run);
    Node *node = parser_accepts(parser, "not")
                     ? parser_node(parser, (Node){NODE_NOT, .subject = parse_negation(parser)})
                     : parse_comparison(parser);
    run_leave(parser->run);
    return node;
}

static Node *parse_conjunction(Parser *parser) {
    Node *node = parse_negation(parser);
    while (parser_accepts(parser, "and"))
        node = parser_node(parser, (Node){NODE_AND, .subject = node, .operand = parse_negation(parser)});
    return node;
}

Node *parse_condition(Parser *parser) {
    Node *node = parse_conjunction(parser);
    while (parser_accepts(parser, "or"))
        node = parser_node(parser, (Node){NODE_OR, .subject = node, .operand = parse_conjunction(parser)});
    return node;
}

Node *parse_expression(Parser *parser) {
    run_enter(parser->run);
    Node *node = parse_condition(parser);
    while (parser_accepts(parser, "if")) {
        node = parser_node(parser, (Node){NODE_CHOICE, .body = node, .subject = parse_condition(parser)});
        node->otherwise = parser_accepts(parser, "else") ? parse_expression(parser) : constant_node(parser, UNDEFINED);
    }
    run_leave(parser->run);
    return node;
}
