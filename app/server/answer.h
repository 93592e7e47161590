// Generation for every dialect. A dialect turns its request into the library's, and gives a Format that writes the
// library's events its way. What the events add up to is kept here.
#pragma once

#include <inlay/inlay.h>

#include "server/body.h"

enum { MAX_PROMPTS = 128, ID_BYTES = 25 };

// A run of content or of reasoning, or one tool call.
typedef struct {
    int kind; // INLAY_EVENT_CONTENT, _REASONING or _TOOL_CALL
    int index, call_index;
    Writer text;       // A call's arguments.
    Writer logprobs;   // If the format keeps them by block.
    json_object *call; // Its "id" and "name".
} Block;

typedef struct {
    int index;
    Writer blocks;       // Of Block.
    Writer logprobs;     // The tokens' JSON, with commas between. A format clears what it has streamed.
    size_t text_offset;  // For a format's own use.
    json_object *finish; // NULL until it ends.
} Choice;

typedef struct {
    int64_t prompt, cached, completion, reasoning;
    int64_t prompt_nanoseconds, generate_nanoseconds;
} Usage;

typedef struct Answer Answer;

// All but `whole` are for streams, and all but `whole`, `piece`, `keep_alive` and `fail` may be NULL.
typedef struct {
    const char *stream_type;
    bool keeps_logprobs_by_block; // Each piece then takes the choice's with it.
    void (*whole)(Answer *);
    void (*begin)(Answer *);
    void (*open_block)(Answer *, Choice *, const Block *);
    void (*piece)(Answer *, Choice *, const Block *, const char *text, size_t length);
    void (*close_block)(Answer *, Choice *, const Block *);
    void (*finish)(Answer *, Choice *);
    void (*end)(Answer *);
    void (*keep_alive)(Answer *);
    void (*fail)(Answer *);
} Format;

struct Answer {
    Exchange *exchange;
    Writer *out;
    const Format *format;
    char id[ID_BYTES];
    int64_t created;
    double started, loaded;
    inlay_reply *replies[MAX_PROMPTS];
    int reply_count, replies_ended;
    Choice *choices; // Each reply's `n` in turn.
    int n, choice_count;
    int events; // For a format's own use.
    Usage usage;
    size_t kept_bytes;
};

// Submits the library's requests, frees them, and answers in this format. Each has the body's "n" choices.
void answer_start(Exchange *exchange, const Format *format, Writer *requests, int count);

// Counts what the answer holds until it ends. False, with a failure, past the limits.
bool answer_keep(Answer *answer, size_t bytes);

#define each_block(block, choice) \
    for (const Block *(block) = next_block(choice, NULL); block; (block) = next_block(choice, block))
Block *next_block(const Choice *choice, const Block *block); // The first for NULL; NULL after the last.
bool has_block(const Choice *choice, int kind);

const char *finish_reason(const Choice *choice);

// Writes all the choice's text of one kind as one string.
void emit_joined(Writer *out, const Choice *choice, int kind);

// Writes the object itself, which is empty while the call has only begun.
void emit_arguments(Writer *out, const Block *call);

void emit_comment(Answer *answer); // A keep-alive for server-sent events.
