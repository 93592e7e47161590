// Typing messages at a terminal, with line editing and a history that lasts.
#pragma once

#include <stdbool.h>

typedef struct Editor Editor;

Editor *editor_open(void);
void editor_close(Editor *editor);

// One line, or the lines between """ and """, for the caller to free. It is empty if Ctrl-C dropped it, and NULL at the
// end of input.
char *editor_read(Editor *editor, bool *quoted);
