// How a model writes its tool calls and its thinking, as its chat template shows.
#pragma once

#include "text/chat_template.h"

typedef enum {
    PIECE_END,
    PIECE_MARKER,    // Its `text`: a control token, if the vocabulary has one that is spelled so.
    PIECE_LAYOUT,    // White space. Any is read, and `text` is what a forced call has.
    PIECE_NAME,      // The tool's.
    PIECE_ID,        // `text` and a word, which may be missing.
    PIECE_ARGUMENTS, // A JSON object, or what the format has in its place.
    PIECE_OBJECT,    // {"name": ..., "`text`": the arguments}
    PIECE_LIST,      // An array of those.
} PieceKind;

typedef struct {
    PieceKind kind;
    const char *text;
} Piece;

// An argument as `before_key`, its key, `after_key`, `before_value`, its value and `after_value`.
typedef struct {
    const char *before_key, *after_key, *before_value, *after_value;
    const char *padding; // Stands on both sides of the value, and is not part of it.
    const char *after_all;
} ArgumentTags;

// The reader and the grammar both follow this description.
typedef struct {
    const char *name;
    const char *signature; // What a template writes for the probe's call, without its white space.
    Piece pieces[10];      // A format that begins with no marker is recognised only where the answer begins.
    int second_start;      // Models may leave out the pieces before this one.
    const char *separator; // Between calls. NULL if a turn holds only one.
    const char *handover;  // After a call, this begins the tool's turn.
    const char *quote;     // Stands around strings, in place of JSON's quotes and escapes.
    ArgumentTags tags;
    bool has_recipient; // The name is in the header of a Harmony message.
    bool has_short_ids; // The template insists on nine letters or digits.
} CallFormat;

typedef struct {
    const char *opener, *closer;
    const char *label; // Follows the opener.
} ThinkingTags;

#define HARMONY_START "<|start|>"
#define HARMONY_CHANNEL "<|channel|>"
#define HARMONY_CONSTRAIN "<|constrain|>"
#define HARMONY_MESSAGE "<|message|>"
#define HARMONY_END "<|end|>"
#define HARMONY_RECIPIENT "to=functions."

typedef struct {
    const CallFormat *format;
    bool is_native;          // Otherwise the template is not shown tools: the messages describe them.
    bool needs_tools;        // It drops earlier calls from a request that has no tools.
    bool needs_single_calls; // It drops or refuses a message's second call.
    bool needs_whole_tools;  // It refuses a tool without a description or parameters.

    const ThinkingTags *thinking;
    bool has_channels; // A reply is a series of Harmony messages.
    bool thinks;       // Otherwise `thinking` is only a guess.
    bool has_switch;   // The template reads `enable_thinking`.
    bool failed;       // Memory ran out while it was being found, so it may be wrong.
} ChatStyle;

// Renders small conversations, and sees what becomes of them.
ChatStyle chat_style(const ChatTemplate *chat);

static inline bool format_has_opener(const CallFormat *format) {
    return format->pieces[0].kind == PIECE_MARKER;
}
