// The chat page. cmake/web.cmake builds the files of app/web into the table.
#include "server/routes.h"

static const struct {
    const char *name, *text;
} files[] = {
#include "private/macros.h"
#include "web_files.inc"
};

// The page can run only its own scripts, reach only this server, and never parse a string as HTML.
static const char policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "
    "trusted-types 'none'";

static const char *const headers[] = {"Content-Security-Policy", policy, "X-DNS-Prefetch-Control", "off", NULL};

static const char *type_of(const char *name) {
    const char *extension = strrchr(name, '.');
    if (same(extension, ".js"))
        return "text/javascript; charset=utf-8";
    if (same(extension, ".css"))
        return "text/css; charset=utf-8";
    return same(extension, ".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

static void serve_file(Exchange *exchange, const char *name) {
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (same(files[i].name, name)) {
            exchange->content_type = type_of(files[i].name);
            exchange->headers = headers;
            emit(&exchange->out, "%r", files[i].text);
            return;
        }
    }
    reject(exchange, 404, "the chat page has no file %.100s", name);
}

void serve_page(Exchange *exchange) {
    serve_file(exchange, "index.html");
}

void serve_page_file(Exchange *exchange) {
    serve_file(exchange, exchange->path_rest);
}
