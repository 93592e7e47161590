#include "cli/editor.h"

#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/input.h"
#include "cli/values.h"
#include "private/macros.h"

enum { HISTORY_LINES = 1000, QUOTE_LENGTH = 3 };
static const char quote[] = "\"\"\"";

struct Editor {
    EditLine *line;
    History *history;
    char *history_path; // NULL if it is not kept.
    char *prompt;
    FILE *out;
    bool interrupted;
};

static Editor *editor_of(EditLine *line) {
    Editor *editor;
    el_get(line, EL_CLIENTDATA, &editor);
    return editor;
}

static char *current_prompt(EditLine *line) {
    return editor_of(line)->prompt;
}

static unsigned char interrupt(EditLine *line, wint_t key) {
    (void)key;
    editor_of(line)->interrupted = true;
    return CC_EOF;
}

static void bind_keys(EditLine *line) {
    static const char *const keys[][2] = {{"^C", "interrupt"},
                                          {"^I", "ed-insert"},
                                          {"^R", "em-inc-search-prev"},
                                          {"^W", "ed-delete-prev-word"},
                                          {"\\e[3~", "ed-delete-next-char"},
                                          {"\\e[1;5C", "em-next-word"},
                                          {"\\e[1;5D", "ed-prev-word"}};
    el_set(line, EL_EDITOR, "emacs");
    // While a line is edited Ctrl-C is a key, since libedit misses a signal that comes between two reads.
    el_set(line, EL_SETTY, "-d", "-intr", NULL);
    el_wset(line, EL_ADDFN, L"interrupt", L"Drop the message", interrupt); // el_set would leak copies of the names.
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        el_set(line, EL_BIND, keys[i][0], keys[i][1], NULL);
    el_source(line, NULL);
}

static char *find_history(void) {
    const char *chosen = getenv("INLAY_HISTORY"), *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (chosen)
        return *chosen ? needed(strdup(chosen)) : NULL;
    char *path = state && *state ? print_new("%s/inlay/history", state)
                 : home          ? print_new("%s/.local/state/inlay/history", home)
                                 : NULL;
    for (char *slash = path; slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    return path;
}

Editor *editor_open(void) {
    // In any other locale, libedit drops what is not ASCII without a word.
    if (!setlocale(LC_CTYPE, "") || strcmp(nl_langinfo(CODESET), "UTF-8") != 0)
        setlocale(LC_CTYPE, "C.UTF-8");
    Editor *editor = needed(malloc(sizeof *editor));
    FILE *out = isatty(STDOUT_FILENO) ? stdout : stderr;
    *editor = (Editor){.line = needed(el_init("inlay", stdin, out, stderr)),
                       .history = needed(history_init()),
                       .history_path = find_history(),
                       .out = out};
    HistEvent event;
    history(editor->history, &event, H_SETSIZE, HISTORY_LINES);
    history(editor->history, &event, H_SETUNIQUE, 1);
    if (editor->history_path)
        history(editor->history, &event, H_LOAD, editor->history_path);
    el_set(editor->line, EL_CLIENTDATA, editor);
    el_set(editor->line, EL_PROMPT, current_prompt);
    el_set(editor->line, EL_HIST, history, editor->history);
    el_set(editor->line, EL_SIGNAL, 1);
    bind_keys(editor->line);
    return editor;
}

void editor_close(Editor *editor) {
    el_end(editor->line);
    history_end(editor->history);
    free(editor->history_path);
    free(editor);
}

static void remember(Editor *editor, const char *line) {
    HistEvent event;
    if (!is_blank(line) && history(editor->history, &event, H_ENTER, line) > 0 && editor->history_path)
        history(editor->history, &event, H_SAVE, editor->history_path);
}

// Without its end. NULL after Ctrl-C, which sets `interrupted`, or at the end of input.
static char *read_line(Editor *editor, char *prompt) {
    editor->prompt = prompt;
    el_set(editor->line, EL_PREP_TERM, 1); // Before the prompt shows, so that no key falls in between.
    if (!isatty(STDIN_FILENO)) {           // Behind mpirun's pipe, libedit only reads.
        fputs(prompt, editor->out);
        fflush(editor->out);
    }
    int count;
    const char *typed = el_gets(editor->line, &count);
    if (!typed || count <= 0) {
        fputc('\n', editor->out);
        return NULL;
    }
    char *line = needed(strndup(typed, strcspn(typed, "\r\n")));
    remember(editor, line);
    return line;
}

static bool remove_closing_quote(char *text) {
    size_t length = strlen(text);
    if (length < QUOTE_LENGTH || strcmp(text + length - QUOTE_LENGTH, quote) != 0)
        return false;
    length -= QUOTE_LENGTH;
    text[length - (length && text[length - 1] == '\n')] = '\0';
    return true;
}

static char *read_quoted(Editor *editor, const char *start) {
    char *text = needed(strdup(start));
    while (text && !remove_closing_quote(text)) {
        char *line = read_line(editor, "... ");
        char *longer = line ? print_new("%s%s%s", text, *text ? "\n" : "", line) : NULL;
        free(line);
        free(text);
        text = longer;
    }
    return text;
}

char *editor_read(Editor *editor, bool *quoted) {
    editor->interrupted = false;
    char *text = read_line(editor, ">>> ");
    *quoted = text && strncmp(text, quote, QUOTE_LENGTH) == 0;
    if (*quoted) {
        char *first = text;
        text = read_quoted(editor, first + QUOTE_LENGTH);
        free(first);
    }
    return editor->interrupted ? needed(strdup("")) : text;
}
