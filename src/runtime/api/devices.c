// What there is to run on, and handing a model to OpenVINO.
#include "backend/cpu/cpu.h"
#include "backend/openvino/openvino.h"
#include "base/pool.h"
#include "runtime/api/handles.h"
#include "runtime/generation/text_stream.h"

static void append_member(Buffer *out, const char *key, const char *value) {
    buffer_print(out, ",\"%s\":", key);
    append_mended_json_string(out, text_of(value));
}

static void append_device(void *out, const char *name, const char *model) {
    buffer_print(out, ",{\"backend\":\"openvino:%s\"", name);
    append_member(out, "name", model);
    buffer_print(out, "}");
}

char *inlay_devices(void) {
    Buffer out = {0};
    buffer_print(&out, "{\"devices\":[");
    for (int i = 0; cpu_name(i); i++)
        buffer_print(&out, "%s{\"backend\":\"%s\",\"name\":\"Inlay's own kernels%s\"}", i ? "," : "", cpu_name(i),
                     i ? "" : " (the default)");
    Error absence = {0};
    const char *version = NULL;
    bool listed = openvino_list(append_device, &out, &version, &absence);
    buffer_print(&out, "]");
    append_member(&out, listed ? "openvino_version" : "openvino_error", listed ? version : absence.message);
    buffer_print(&out, "}");
    return hand_over(&out, NULL, &(Error){0});
}

// Such a model's matrices are written only when its engine opens.
static bool check_weights_stored(const inlay_model *model, Error *error) {
    return !model->quantised ||
           fail(error, "a model that was opened with \"quantize\" cannot be exported: convert it first");
}

int32_t inlay_model_export(inlay_model *model, const char *folder) {
    Error error = {0};
    if (!check_given(folder, "folder", &error) || !model_load(model, PART_GRAPH, &error) ||
        !check_weights_stored(model, &error))
        return report_status(&error);
    int threads = threads_or_default(model->engine_options.threads);
    return openvino_export(&model->recorded.graph, folder, threads, &error) ? 0 : report_status(&error);
}
