// fuzz_NAME PATH...: without libFuzzer, runs a target on each file and on the files in each folder. Nothing in a file
// named valid-* may be refused, so that those keep reaching what they were written for.
#include <ftw.h>
#include <stdio.h>

#include "support.h"

static int replayed;

static int replay(const char *path, const struct stat *status, int kind) {
    (void)status;
    if (kind == FTW_D)
        return 0;
    Mapping input;
    fprintf(stderr, "%s\n", path);
    error_clear(&last_refusal);
    REQUIRE(mapping_open(&input, path, &last_refusal));
    LLVMFuzzerTestOneInput((const uint8_t *)mapping_text(&input).data, input.size);
    REQUIRE(!failed(&last_refusal) || !text_starts_with(text_of(basename(path)), text_of("valid-")));
    mapping_close(&input);
    replayed++;
    return 0;
}

int main(int count, char **arguments) {
    for (int i = 1; i < count; i++)
        REQUIRE(ftw(arguments[i], replay, 4) == 0);
    REQUIRE(replayed > 0);
    return 0;
}
