#include "server/routes.h"

void serve_page(Exchange *exchange) {
    exchange->content_type = "text/plain; charset=utf-8";
    emit(&exchange->out, "Inlay is running.\n");
}
