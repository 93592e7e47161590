// image FILE [WIDTH HEIGHT FILTER]: writes the decoded and perhaps resized image to standard output, as PPM.
// image tiles|area: for each line of numbers on standard input, prints the size that fits.
#include <stdio.h>
#include <stdlib.h>

#include "base/mapping.h"
#include "image/fit.h"

static int number(const char *text) {
    return (int)strtol(text, NULL, 10);
}

static bool print_fits(bool tiles, Error *error) {
    for (char line[128]; fgets(line, sizeof line, stdin);) {
        int n[5];
        char *at = line;
        for (int i = 0; i < 5; i++)
            n[i] = (int)strtol(at, &at, 10);
        Tiling fit = {0};
        if (tiles)
            fit = fit_tiles((Extent){n[0], n[1]}, n[2], n[3]);
        else if (!fit_area((Extent){n[0], n[1]}, n[2], n[3], n[4], &fit.size, error))
            return false;
        printf("%d %d %d %d %d\n", fit.size.width, fit.size.height, fit.tiles.width, fit.tiles.height, fit.arrangement);
    }
    return true;
}

static bool print_image(int count, char **arguments, Error *error) {
    Mapping file;
    Image decoded, resized = {0}, *shown = count == 5 ? &resized : &decoded;
    if (!mapping_open(&file, arguments[1], error))
        return false;
    bool valid = image_decode(&decoded, mapping_text(&file), error) &&
                 (count != 5 || image_resize(&resized, &decoded, (Extent){number(arguments[2]), number(arguments[3])},
                                             (Filter)number(arguments[4]), error));
    if (valid) {
        printf("P6 %d %d 255\n", shown->size.width, shown->size.height);
        fwrite(shown->pixels, CHANNELS, (size_t)shown->size.width * shown->size.height, stdout);
    }
    image_free(&decoded);
    image_free(&resized);
    mapping_close(&file);
    return valid;
}

int main(int count, char **arguments) {
    Error error = {0};
    if (count < 2)
        return 2;
    bool tiles = strcmp(arguments[1], "tiles") == 0;
    if (tiles || strcmp(arguments[1], "area") == 0 ? print_fits(tiles, &error) : print_image(count, arguments, &error))
        return 0;
    fprintf(stderr, "%s\n", error.message);
    return 1;
}
