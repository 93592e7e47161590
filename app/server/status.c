// /health, and /metrics in Prometheus's text format.
#include "private/macros.h"
#include "server/body.h"
#include "server/models.h"
#include "server/routes.h"

void serve_health(Exchange *exchange) {
    if (!exchange->server->ready)
        reject(exchange, 503, "the models are loading");
    else if (exchange_is_wanted(exchange))
        emit(&exchange->out, "{'status':'ok'}");
}

// A name that ends in _total is a counter's.
static const struct {
    const char *key, *name;
} measures[] = {
    {"weight_bytes", "weight_bytes"},
    {"mapped_bytes", "mapped_bytes"},
    {"running", "requests_running"},
    {"waiting", "requests_waiting"},
    {"cache_bytes", "cache_bytes"},
    {"budget", "cache_budget_bytes"},
    {"idle_prefixes", "idle_prefixes"},
    {"requests", "requests_total"},
    {"refused", "requests_refused_total"},
    {"cancelled", "requests_cancelled_total"},
    {"failed", "requests_failed_total"},
    {"prompt_tokens", "prompt_tokens_total"},
    {"cached_tokens", "cached_tokens_total"},
    {"completion_tokens", "completion_tokens_total"},
    {"drafted_tokens", "drafted_tokens_total"},
    {"accepted_tokens", "accepted_tokens_total"},
    {"computed_tokens", "computed_tokens_total"},
    {"steps", "steps_total"},
    {"step_nanoseconds", "step_seconds_total"},
    {"evictions", "evictions_total"},
    {"pauses", "pauses_total"},
};

enum { MEASURE_COUNT = COUNT_OF(measures) };

// The format wants each measure's lines together.
typedef struct {
    Exchange *exchange;
    Writer lines[MEASURE_COUNT];
} Report;

static void add_model(const Model *model, void *context) {
    Report *report = context;
    json_object *values =
        model->scheduler ? library_json(report->exchange, inlay_scheduler_metrics(model->scheduler)) : NULL;
    const uint64_t own[] = {model->held_bytes, model->mapped_bytes};
    const int own_count = COUNT_OF(own);
    for (int i = 0; i < (values ? MEASURE_COUNT : own_count); i++) {
        int64_t value = i < own_count ? (int64_t)own[i] : integer_at(values, measures[i].key);
        emit(&report->lines[i], "inlay_%r{model=%s} ", measures[i].name, model->name);
        if (strstr(measures[i].key, "nanoseconds"))
            emit(&report->lines[i], "%f\n", 1e-9 * (double)value);
        else
            emit(&report->lines[i], "%l\n", value);
    }
    json_object_put(values);
}

static void emit_type(Writer *out, const char *name) {
    emit(out, "# TYPE inlay_%r %r\n", name, strstr(name, "_total") ? "counter" : "gauge");
}

void serve_metrics(Exchange *exchange) {
    Server *server = exchange->server;
    Writer *out = &exchange->out;
    exchange->content_type = "text/plain; version=0.0.4; charset=utf-8";
    emit_type(out, "memory_budget_bytes");
    emit(out, "inlay_memory_budget_bytes %l\n", (int64_t)models_budget(server->models));
    emit_type(out, "http_requests_open");
    emit(out, "inlay_http_requests_open %d\n", server->exchanges - 1);
    emit_type(out, "http_responses_total");
    for (int status = 0; status < MAX_STATUS; status++)
        if (server->responses[status])
            emit(out, "inlay_http_responses_total{code='%d'} %l\n", status, (int64_t)server->responses[status]);
    Report report = {.exchange = exchange};
    models_visit(server->models, add_model, &report);
    for (int i = 0; i < MEASURE_COUNT; i++) {
        emit_type(out, measures[i].name);
        emit(out, "%r", writer_text(&report.lines[i]));
        out->failed |= report.lines[i].failed;
        writer_free(&report.lines[i]);
    }
}
