// Parses statements. Macros, call blocks, filter blocks and `generation` become assignments and outputs.
#include "base/sizes.h"
#include "text/jinja/parser.h"

enum { MAX_BLOCKS = 200 };

static Node *parse_statements(Parser *parser);

static void expect_end_of_tag(Parser *parser, LexemeKind kind) {
    if (parser->next->kind != kind)
        parser_refuse(parser, "the end of the tag");
    parser_take(parser);
}

// From the end of an opening tag to the name in the tag that ends the body.
static Node *parse_body(Parser *parser) {
    parser_accepts(parser, ":");
    expect_end_of_tag(parser, LEXEME_CLOSE_BLOCK);
    return parse_statements(parser);
}

static void expect_ending(Parser *parser, const char *ending, int line) {
    if (parser->next->kind == LEXEME_END) {
        parser->run->line = line;
        run_fail(parser->run, "'%s' has no '%s'", ending + strlen("end"), ending);
    }
    parser_expect(parser, ending);
}

// A body that `break` and `continue` cannot leave.
static Node *parse_sealed_body(Parser *parser, const char *ending) {
    bool was_in_loop = parser->is_in_loop;
    int line = parser->run->line;
    parser->is_in_loop = false;
    Node *body = parse_body(parser);
    parser->is_in_loop = was_in_loop;
    expect_ending(parser, ending, line);
    return body;
}

static Node *name_node(Parser *parser, const char *name) {
    return parser_node(parser, (Node){NODE_NAME, .value = value_of_text(parser->run, text_of(name))});
}

static Node *scope_node(Parser *parser, Node *parameters, Node *body) {
    return parser_node(parser, (Node){NODE_SCOPE, .items = parameters, .body = body});
}

static Node *output_node(Parser *parser, Node *subject) {
    Node *output = parser_node(parser, (Node){NODE_OUTPUT, .subject = subject});
    output->line = subject->line;
    return output;
}

static Node *check_target(Parser *parser, Node *target) {
    if (target->kind != NODE_NAME && target->kind != NODE_TUPLE && target->kind != NODE_ATTRIBUTE)
        run_fail(parser->run, "only names can be assigned to");
    for (Node *item = target->items; item; item = item->next)
        check_target(parser, item);
    return target;
}

static Node *parse_name_target(Parser *parser) {
    return check_target(parser, parse_primary(parser));
}

static Node *parse_set_target(Parser *parser) {
    Node *target = parse_name_target(parser);
    if (target->kind == NODE_NAME && parser_accepts(parser, "."))
        return parser_node(parser, (Node){NODE_ATTRIBUTE, .subject = target, .value = parser_expect_name(parser)});
    return target;
}

static Node *parse_if(Parser *parser) {
    Node *first = parser_node(parser, (Node){.kind = NODE_IF});
    for (Node *branch = first;; branch = branch->otherwise) {
        branch->subject = parse_tuple(parser, parse_condition);
        branch->body = parse_body(parser);
        if (!parser_accepts(parser, "elif")) {
            branch->otherwise = parser_accepts(parser, "else") ? parse_body(parser) : NULL;
            break;
        }
        branch->otherwise = parser_node(parser, (Node){.kind = NODE_IF});
    }
    expect_ending(parser, "endif", first->line);
    return first;
}

static Node *parse_for(Parser *parser) {
    Node *loop = parser_node(parser, (Node){.kind = NODE_FOR});
    Parser at_target = *parser;
    Node *target = parse_tuple(parser, parse_name_target);
    target->next = name_node(parser, "loop");
    parser_expect(parser, "in");
    loop->subject = parse_tuple(parser, parse_condition);
    if (parser_accepts(parser, "if")) {
        Node *own_target = parse_tuple(&at_target, parse_name_target);
        loop->operand = scope_node(parser, own_target, parse_expression(parser));
    }
    loop->is_recursive = parser_accepts(parser, "recursive");
    parser->is_in_loop = true;
    loop->body = scope_node(parser, target, parse_body(parser));
    parser->is_in_loop = at_target.is_in_loop && !loop->is_recursive;
    if (parser_accepts(parser, "else"))
        loop->otherwise = scope_node(parser, NULL, parse_body(parser));
    parser->is_in_loop = at_target.is_in_loop;
    expect_ending(parser, "endfor", loop->line);
    return loop;
}

// A body's text, passed through the filters in its opening tag.
static Node *parse_capture(Parser *parser, bool starts_with_filter, const char *ending) {
    Node *capture = parser_node(parser, (Node){.kind = NODE_CAPTURE});
    Node *filtered = starts_with_filter ? parse_filter(parser, capture) : capture;
    while (parser_accepts(parser, "|"))
        filtered = parse_filter(parser, filtered);
    capture->body = scope_node(parser, NULL, parse_sealed_body(parser, ending));
    return filtered;
}

static Node *parse_set(Parser *parser) {
    Node *set = parser_node(parser, (Node){NODE_SET, .operand = parse_tuple(parser, parse_set_target)});
    set->subject =
        parser_accepts(parser, "=") ? parse_tuple(parser, parse_expression) : parse_capture(parser, false, "endset");
    return set;
}

static Node *parse_filter_block(Parser *parser) {
    return output_node(parser, parse_capture(parser, true, "endfilter"));
}

static Node *parse_with(Parser *parser) {
    Node *with = parser_node(parser, (Node){NODE_WITH, .body = scope_node(parser, NULL, NULL)});
    Node **target = &with->body->items, **value = &with->items;
    for (; parser->next->kind != LEXEME_CLOSE_BLOCK; target = &(*target)->next, value = &(*value)->next) {
        if (with->items)
            parser_expect(parser, ",");
        *target = parse_tuple(parser, parse_name_target);
        parser_expect(parser, "=");
        *value = parse_expression(parser); // NOLINT(clang-analyzer-core.NullDereference): no node is NULL.
    }
    with->body->body = parse_body(parser);
    expect_ending(parser, "endwith", with->line);
    return with;
}

static Node *parse_parameters(Parser *parser) {
    Node *first = NULL;
    parser_expect(parser, "(");
    for (Node **tail = &first; !parser_accepts(parser, ")"); tail = &(*tail)->next) {
        if (first)
            parser_expect(parser, ",");
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): no node is NULL.
        *tail = parser_node(parser, (Node){NODE_NAME, .value = parser_expect_name(parser)});
        if (parser_accepts(parser, "="))
            (*tail)->subject = parse_expression(parser);
    }
    return first;
}

static void add_special(Parser *parser, Node *macro, unsigned special, const char *name) {
    Node **tail = &macro->items;
    while (*tail && !value_is_text((*tail)->value, name))
        tail = &(*tail)->next;
    if (parser->specials & special && !*tail) {
        *tail = name_node(parser, name);
        (*tail)->special = special;
    }
}

static Node *parse_macro_body(Parser *parser, Value name, Node *parameters, const char *ending) {
    Node *macro = parser_node(parser, (Node){NODE_MACRO, .value = name, .items = parameters});
    unsigned outer_specials = parser->specials;
    parser->specials = 0;
    macro->body = parse_sealed_body(parser, ending);
    add_special(parser, macro, SPECIAL_CALLER, "caller");
    add_special(parser, macro, SPECIAL_KWARGS, "kwargs");
    add_special(parser, macro, SPECIAL_VARARGS, "varargs");
    parser->specials |= outer_specials;
    return macro;
}

static Node *parse_macro(Parser *parser) {
    Node *name = parser_node(parser, (Node){NODE_NAME, .value = parser_expect_name(parser)});
    Node *macro = parse_macro_body(parser, name->value, parse_parameters(parser), "endmacro");
    return parser_node(parser, (Node){NODE_SET, .operand = name, .subject = macro});
}

static Node *parse_call_block(Parser *parser) {
    Node *parameters = parser_sees(parser, "(") ? parse_parameters(parser) : NULL;
    Node *call = parse_expression(parser);
    if (call->kind != NODE_CALL)
        run_fail(parser->run, "'call' needs a call");
    Value name = value_of_text(parser->run, text_of("caller"));
    Node *caller = parse_macro_body(parser, name, parameters, "endcall");
    call->items = parser_node(parser, (Node){NODE_KEYWORD, .value = name, .subject = caller, .next = call->items});
    return output_node(parser, call);
}

// transformers' mark around the assistant's words. It changes no text, but scopes its body as a macro does.
static Node *parse_generation(Parser *parser) {
    Node *macro = parse_macro_body(parser, value_of_text(parser->run, text_of("generation")), NULL, "endgeneration");
    return output_node(parser, parser_node(parser, (Node){NODE_CALL, .subject = macro}));
}

static Node *parse_jump(Parser *parser, NodeKind kind) {
    if (!parser->is_in_loop)
        run_fail(parser->run, "'break' and 'continue' belong in a loop, outside any macro or captured block");
    return parser_node(parser, (Node){.kind = kind});
}

static Node *parse_break(Parser *parser) {
    return parse_jump(parser, NODE_BREAK);
}

static Node *parse_continue(Parser *parser) {
    return parse_jump(parser, NODE_CONTINUE);
}

static Node *parse_block(Parser *parser) {
    static const struct {
        const char *name;
        ParseFunction *parse;
    } tags[] = {{"if", parse_if},
                {"for", parse_for},
                {"set", parse_set},
                {"macro", parse_macro},
                {"call", parse_call_block},
                {"filter", parse_filter_block},
                {"with", parse_with},
                {"break", parse_break},
                {"continue", parse_continue},
                {"generation", parse_generation}};
    Value name = parser_expect_name(parser);
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        if (value_is_text(name, tags[i].name)) {
            Node *statement = tags[i].parse(parser);
            expect_end_of_tag(parser, LEXEME_CLOSE_BLOCK);
            return statement;
        }
    }
    run_fail(parser->run, "the tag '%.*s' is unknown or not supported", TEXT_ARGUMENTS(name.string->text));
}

static bool sees_ending(const Parser *parser) {
    return parser->next->kind == LEXEME_NAME && (text_starts_with(parser->next->spelling, text_of("end")) ||
                                                 parser_sees(parser, "else") || parser_sees(parser, "elif"));
}

// NULL at the end of the template, or before the name in a tag that ends a body.
static Node *parse_statement(Parser *parser) {
    const Lexeme *lexeme = parser_take(parser);
    if (lexeme->kind == LEXEME_TEXT)
        return output_node(parser, parser_node(parser, (Node){NODE_CONSTANT, .value = lexeme->value}));
    if (lexeme->kind == LEXEME_OPEN_OUTPUT) {
        Node *output = output_node(parser, parse_tuple(parser, parse_expression));
        expect_end_of_tag(parser, LEXEME_CLOSE_OUTPUT);
        return output;
    }
    return lexeme->kind == LEXEME_END || sees_ending(parser) ? NULL : parse_block(parser);
}

static Node *parse_statements(Parser *parser) {
    if (++parser->blocks > MAX_BLOCKS)
        run_fail(parser->run, "blocks nest more than %d levels deep", MAX_BLOCKS);
    Node *first, **tail = &first;
    while ((*tail = parse_statement(parser)))
        tail = &(*tail)->next;
    parser->blocks--;
    return first;
}

Node *parse_template(Run *run, Text source) {
    Parser parser = {run, .next = lex_template(run, source)};
    Node *body = parse_statements(&parser);
    if (parser.next->kind != LEXEME_END)
        run_fail(run, "'%.*s' has nothing to end", TEXT_ARGUMENTS(parser.next->spelling));
    return parser_node(&parser, (Node){NODE_MACRO, .body = body});
}
