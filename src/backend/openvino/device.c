#include "backend/openvino/device.h"

#include <stdio.h>

#include "backend/openvino/openvino.h"
#include "base/processor.h"
#include "graph/ops.h"

static Text take_until(Text *text, char end) {
    const char *found = memchr(text->data, end, text->length);
    Text word = {text->data, found ? (size_t)(found - text->data) : text->length};
    *text = text_slice(*text, word.length + (found != NULL), text->length);
    return word;
}

// An op that only moves rows about is not worth leaving the device for.
static bool leave_op(Device *device, Text name, Error *error) {
    static const Op ops[] = {OP_LOOKUP,   OP_MATMUL, OP_NORM,          OP_ROPE,        OP_ATTEND,     OP_ATTEND_SPAN,
                             OP_CONVOLVE, OP_SCAN,   OP_LINEAR_ATTEND, OP_ROUTED,      OP_GEMM,       OP_RNN,
                             OP_REORDER,  OP_PAD,    OP_MAP,           OP_CONVOLUTION, OP_WINDOW_POOL};
    Buffer names = {0};
    bool found = false;
    for (const Op *op = ops; op < ops + COUNT_OF(ops); op++) {
        bool is_named = text_is(name, op_rule(*op)->name);
        found |= is_named;
        device->is_left[*op] |= is_named;
        if (*op != OP_GEMM)
            buffer_print(&names, "%s%s", op == ops ? "" : ", ", op_rule(*op)->name);
    }
    if (!found)
        error_set(error, "cpu= takes no op '%.*s': there are %s", TEXT_ARGUMENTS(name), buffer_text(&names).data);
    buffer_free(&names);
    return found;
}

static bool read_setting(Device *device, Text setting, Error *error) {
    if (text_is(setting, "static"))
        return device->is_static = true;
    if (!text_starts_with(setting, text_of("cpu=")))
        return fail(error, "the openvino backend has no setting '%.*s': there are static and cpu=OP+OP",
                    TEXT_ARGUMENTS(setting));
    take_until(&setting, '=');
    do
        leave_op(device, take_until(&setting, '+'), error);
    while (setting.length && !failed(error));
    return !failed(error);
}

static bool read_model(const OpenVino *ov, const char *name, char *model, size_t size, Error *error) {
    char *value = NULL;
    if (!openvino_check(ov, ov->core_get_property(ov->core, name, "FULL_DEVICE_NAME", &value), "name a device", error))
        return false;
    Text trimmed = text_trim(text_of(value));
    snprintf(model, size, "%.*s", (int)trimmed.length, trimmed.data);
    ov->free(value);
    return true;
}

// GPU stands for GPU.0, as the list calls the first of several.
static bool is_called(const char *listed, Text name) {
    if (strlen(listed) < name.length || strncasecmp(listed, name.data, name.length) != 0)
        return false;
    Text rest = text_slice(text_of(listed), name.length, strlen(listed));
    return rest.length == 0 || text_is(rest, ".0");
}

// Only listed devices are taken: AUTO and HETERO would fall back to the CPU unseen.
static bool choose(Device *device, Text name, Error *error) {
    const OpenVino *ov = device->ov;
    // Listing loads every plugin, and the CPU needs none of the others.
    if (is_called("CPU", name))
        return snprintf(device->name, sizeof device->name, "CPU");
    OvDevices devices;
    if (!openvino_check(ov, ov->core_get_available_devices(ov->core, &devices), "list its devices", error))
        return false;
    Buffer names = {0};
    for (size_t i = 0; i < devices.count; i++) {
        if (is_called(devices.names[i], name))
            snprintf(device->name, sizeof device->name, "%s", devices.names[i]);
        buffer_print(&names, "%s%s", i ? ", " : "", devices.names[i]);
    }
    if (!*device->name)
        error_set(error, "OpenVINO has no device '%.*s' here: it has %s", TEXT_ARGUMENTS(name),
                  devices.count ? buffer_text(&names).data : "none");
    buffer_free(&names);
    ov->available_devices_free(&devices);
    return *device->name;
}

bool openvino_is_named(const char *backend) {
    size_t length = strlen("openvino");
    return backend && strncmp(backend, "openvino", length) == 0 && strchr(":,", backend[length]);
}

bool device_find(Device *device, const char *backend, int threads, Error *error) {
    *device = (Device){.threads = threads ? threads : (int)smaller(usable_cores(), MAX_THREADS)};
    if (device->threads < 1 || device->threads > MAX_THREADS)
        return fail(error, "%d threads is outside 1 to %d", threads, MAX_THREADS);
    Text settings = text_of(backend), name = take_until(&settings, ',');
    name = text_is(name, "openvino") ? text_of("CPU") : text_slice(name, strlen("openvino:"), name.length);
    for (Text rest = settings; rest.length;)
        if (!read_setting(device, take_until(&rest, ','), error))
            return false;
    if (!(device->ov = openvino_load(error)) || !choose(device, name, error))
        return false;
    snprintf(device->backend, sizeof device->backend, "openvino:%s%s%.*s", device->name, settings.length ? "," : "",
             TEXT_ARGUMENTS(settings));
    device->is_cpu = strcmp(device->name, "CPU") == 0;
    device->is_npu = text_starts_with(text_of(device->name), text_of("NPU"));
    device->is_static |= device->is_npu;
    return read_model(device->ov, device->name, device->model, sizeof device->model, error);
}

bool openvino_list(DeviceVisitor *visit, void *context, const char **version, Error *error) {
    const OpenVino *ov = openvino_load(error);
    OvDevices devices;
    if (!ov || !openvino_check(ov, ov->core_get_available_devices(ov->core, &devices), "list its devices", error))
        return false;
    *version = ov->version;
    char model[sizeof(Device){0}.model];
    for (size_t i = 0; i < devices.count && read_model(ov, devices.names[i], model, sizeof model, error); i++)
        visit(context, devices.names[i], model);
    ov->available_devices_free(&devices);
    return !failed(error);
}
