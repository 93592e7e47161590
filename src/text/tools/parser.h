// Sorts a reply's text into content, reasoning and tool calls, with the same result however the text is cut.
// A call is held until it is whole, since an event cannot be taken back. One that proves broken comes out as content.
#pragma once

#include <inlay/inlay.h>

#include "text/tools/plan.h"

// `kind` is INLAY_EVENT_CONTENT, _REASONING, _TOOL_CALL or _ARGUMENTS, and the text is never empty.
typedef void ReplySink(void *context, int kind, int call, Text text);

typedef enum {
    PARSE_OPENING, // Thinking may begin.
    PARSE_THINKING,
    PARSE_LEADING, // The answer has had only white space.
    PARSE_CONTENT,
    PARSE_CALL,
    PARSE_AFTER_CALL,
    PARSE_HEADER, // Of a Harmony message.
    PARSE_DONE,   // The model's turn is over, though it may not know.
} ParseState;

typedef struct {
    const ReplyPlan *plan;
    ReplySink *sink;
    void *context;
    uint64_t identity; // The calls' ids follow from it.

    ParseState state;
    Buffer pending; // Undecided from `start` on.
    size_t start;
    size_t retry_at; // The undecided text is read again once it is this long.
    Buffer blanks;   // White space, which counts only if text follows.
    bool trims;      // White space is dropped until text comes.
    bool has_content, has_reasoning;
    int first_piece; // Of the call in hand.
    int call_count;
    bool is_final, ends_turn, failed;
} ReplyParser;

// The plan must outlive the parser.
ReplyParser reply_parser(const ReplyPlan *plan, uint64_t identity, ReplySink *sink, void *context);
void reply_parser_free(ReplyParser *parser);

// The text is whole characters of UTF-8, or the plan's text for a control token. Both are false when memory runs out.
bool reply_parser_push(ReplyParser *parser, Text text);
// `ends_turn` says that the model ended the reply, and no limit cut it short.
bool reply_parser_finish(ReplyParser *parser, bool ends_turn);
