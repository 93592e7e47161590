// What the two halves of the parser share: expressions.c and statements.c.
#pragma once

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

typedef struct {
    Run *run;
    const Lexeme *next;
    unsigned specials; // Those mentioned in the macro being read.
    int blocks;        // Open around the next lexeme.
    bool is_in_loop;
} Parser;

const Lexeme *parser_take(Parser *parser);
// These go by the spelling of a name or a symbol.
bool parser_sees(const Parser *parser, const char *spelling);
bool parser_accepts(Parser *parser, const char *spelling);
void parser_expect(Parser *parser, const char *spelling);
Value parser_expect_name(Parser *parser);
_Noreturn void parser_refuse(Parser *parser, const char *wanted);
// A copy in the arena, on the line of the last lexeme taken.
Node *parser_node(Parser *parser, Node node);

typedef Node *ParseFunction(Parser *parser);

Node *parse_expression(Parser *parser);
Node *parse_condition(Parser *parser); // Stops before an `if`.
Node *parse_primary(Parser *parser);
// One item, or a tuple of them without brackets.
Node *parse_tuple(Parser *parser, ParseFunction *parse_item);
// A filter's name and arguments, after the bar.
Node *parse_filter(Parser *parser, Node *subject);
