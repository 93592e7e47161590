// Reads the text of a tool call, in any format, into a name and a JSON object.
#pragma once

#include "text/tools/plan.h"
#include "text/tools/scanner.h"

typedef struct {
    const char *name; // One of the plan's tools.
    Range arguments;
} Call;

// Zeroed but for the first three, it is ready to use.
typedef struct {
    const ReplyPlan *plan;
    Scanner scanner;
    bool ends_turn; // The model ended its turn where the text ends, which stands for a missing closer.

    const char *name; // Of the call in hand.
    Buffer calls;     // Call
    Buffer arguments;
    Buffer scratch;
} CallReader;

// Reads the format's pieces, from `first` on: one call, or a list. A failure leaves the scanner at its cause.
bool read_calls(CallReader *reader, int first);

// Sets `name` to the tool that the scanner's text goes on with.
bool read_tool_name(CallReader *reader, Scanner *scanner);

// False if memory had run out.
bool call_reader_free(CallReader *reader);
