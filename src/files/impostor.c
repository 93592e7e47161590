#include "files/impostor.h"

#include <ctype.h>
#include <strings.h>

static bool begins_with(Text text, const char *start) {
    return text.length >= strlen(start) && strncasecmp(text.data, start, strlen(start)) == 0;
}

bool refuse_impostor(Text contents, Error *error) {
    static const char zeros[16];
    if (contents.length == 0)
        return fail(error, "the file is empty");
    if (text_starts_with(contents, (Text){zeros, sizeof zeros}))
        return fail(error, "the file begins with zeros: its download did not finish");
    while (contents.length && isspace((unsigned char)contents.data[0]))
        contents = text_slice(contents, 1, contents.length);
    if (begins_with(contents, "version https://git-lfs"))
        return fail(error, "this is a Git LFS pointer, not the file itself: run `git lfs pull`");
    if (begins_with(contents, "<!doctype html") || begins_with(contents, "<html"))
        return fail(error, "this is an HTML page, not the file itself: download it again");
    return true;
}
