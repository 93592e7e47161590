#include "backend/openvino/compiled.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "backend/openvino/disk_cache.h"
#include "base/memory.h"

enum { CANCEL_MILLISECONDS = 20, LARGE_WEIGHTS = 64 << 20 };

// Importing takes no properties, so they are set on the core, which then belongs to one compilation at a time.
static pthread_mutex_t core_lock = PTHREAD_MUTEX_INITIALIZER;

static bool set_property(const Device *device, const char *name, const char *value, Digest *key, Error *error) {
    const OpenVino *ov = device->ov;
    if (key) {
        digest_add(key, name, strlen(name));
        digest_add(key, value, strlen(value));
    }
    return openvino_check(ov, ov->core_set_property(ov->core, device->name, name, value, NULL), "be set up", error);
}

// Left alone, the CPU plugin would compute in bf16 where it can, and pin the threads of every process to the same
// cores. Its fusing of elementwise layers crashes on some graphs with static shapes.
static bool set_properties(const Plan *plan, const Sizes *sizes, Digest *key, Error *error) {
    const Device *device = &plan->device;
    if (device->is_npu)
        return true;
    const char *precision = device->is_cpu || plan->graph.argument_count ? "f32" : "f16";
    const char *fusing = sizes->rows[ROWS_TOKENS] != ANY_SIZE || plan->graph.argument_count ? "DISABLE" : "ENABLE";
    char threads[16];
    snprintf(threads, sizeof threads, "%d", device->threads);
    return set_property(device, "INFERENCE_PRECISION_HINT", precision, key, error) &&
           set_property(device, "DYNAMIC_QUANTIZATION_GROUP_SIZE", sizes->keeps_inputs ? "0" : "32", key, error) &&
           (!device->is_cpu || (set_property(device, "SNIPPETS_MODE", fusing, key, error) &&
                                set_property(device, "ENABLE_CPU_PINNING", "NO", NULL, error) &&
                                set_property(device, "INFERENCE_NUM_THREADS", threads, NULL, error)));
}

static bool compile(Compiled *compiled, const Device *device, const Ir *ir, Text xml, Error *error) {
    const OpenVino *ov = device->ov;
    int64_t size = (int64_t)ir->weights_size + 1;
    if (!(compiled->weights = memory_reserve(compiled->weights_size = size)))
        return fail(error, "out of memory: the model needs %zu MB", compiled->weights_size >> 20);
    OvTensor *weights = NULL;
    OvModel *model = NULL;
    bool done =
        ir_fill_weights(ir, compiled->weights, device->threads, error) &&
        openvino_check(ov,
                       ov->tensor_create_from_host_ptr(ELEMENT_U8, (OvShape){1, &size}, compiled->weights, &weights),
                       "take the weights", error) &&
        openvino_check(ov, ov->core_read_model_from_memory_buffer(ov->core, xml.data, xml.length, weights, &model),
                       "read the model", error) &&
        openvino_check(ov, ov->core_compile_model(ov->core, model, device->name, 0, &compiled->compiled),
                       "compile the model", error);
    ov->model_free(model);
    ov->tensor_free(weights);
    return done;
}

// A large model then runs from its entry, whose pages the system can drop once the device has its own copy.
static void save(Compiled *compiled, const Device *device, Digest key) {
    disk_cache_write(device, key, compiled->compiled);
    OvCompiled *saved = compiled->weights_size > LARGE_WEIGHTS ? disk_cache_read(device, key, &compiled->entry) : NULL;
    if (!saved)
        return;
    device->ov->compiled_model_free(compiled->compiled);
    memory_release(compiled->weights, compiled->weights_size);
    compiled->compiled = saved;
    compiled->weights = NULL;
}

static bool load_or_compile(Compiled *compiled, const Translation *t, Text xml, Error *error) {
    const Device *device = &t->plan->device;
    const Ir *ir = &t->ir;
    const char *const texts[] = {INLAY_VERSION, device->ov->version, device->name, device->model, xml.data};
    Digest key = {0};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        digest_add(&key, texts[i], strlen(texts[i]));
    if (!ir_digest_weights(ir, &key, error))
        return false;
    pthread_mutex_lock(&core_lock);
    if (set_properties(t->plan, &t->sizes, &key, error) &&
        !(compiled->compiled = disk_cache_read(device, key, &compiled->entry)) &&
        compile(compiled, device, ir, xml, error))
        save(compiled, device, key);
    pthread_mutex_unlock(&core_lock);
    return !failed(error);
}

static bool make_bindings(Compiled *compiled, const Buffer *ports, Error *error) {
    if (!(compiled->bindings = calloc(BUFFER_COUNT(ports, Port) + 1, sizeof *compiled->bindings)))
        return fail_memory(error);
    int counts[2] = {0};
    for (size_t i = 0; i < BUFFER_COUNT(ports, Port); i++) {
        Port port = BUFFER_ITEMS(ports, Port)[i];
        if (port.kind != PORT_MASK)
            compiled->bindings[compiled->binding_count++] = (Binding){port, .index = counts[port.is_output]++};
    }
    return true;
}

bool compiled_open(Compiled *compiled, const Plan *plan, const Part *part, Sizes sizes, Error *error) {
    const OpenVino *ov = compiled->ov = plan->device.ov;
    Translation translation = {plan, part, .sizes = sizes};
    Buffer xml = {0};
    bool done = translate_part(&translation, &xml, error) && make_bindings(compiled, &translation.ports, error) &&
                load_or_compile(compiled, &translation, buffer_text(&xml), error) &&
                openvino_check(ov, ov->compiled_model_create_infer_request(compiled->compiled, &compiled->request),
                               "prepare to run the model", error);
    buffer_free(&xml);
    translation_free(&translation);
    if (!done)
        compiled_close(compiled);
    return done || fail_in(error, "%s", plan->device.backend);
}

void compiled_close(Compiled *compiled) {
    if (compiled->ov) {
        compiled->ov->infer_request_free(compiled->request);
        compiled->ov->compiled_model_free(compiled->compiled);
    }
    for (int i = 0; i < compiled->binding_count; i++)
        buffer_free(&compiled->bindings[i].room);
    free(compiled->bindings);
    mapping_close(&compiled->entry);
    memory_release(compiled->weights, compiled->weights_size);
    *compiled = (Compiled){0};
}

bool compiled_bind(Compiled *compiled, Binding *binding, const void *data, int64_t length, Error *error) {
    if (data == binding->data && length == binding->length)
        return true;
    const OpenVino *ov = compiled->ov;
    Shape shape = shape_with(binding->port.shape, length);
    OvTensor *tensor = NULL;
    int status =
        ov->tensor_create_from_host_ptr(binding->port.type, (OvShape){shape.rank, shape.sizes}, (void *)data, &tensor);
    if (status == 0)
        status = ov->infer_request_set_input_tensor_by_index(compiled->request, binding->index, tensor);
    ov->tensor_free(tensor);
    binding->data = status == 0 ? data : NULL;
    binding->length = length;
    return openvino_check(ov, status, "take a tensor", error);
}

static bool infer(const Compiled *compiled, const atomic_bool *cancel, Error *error) {
    const OpenVino *ov = compiled->ov;
    if (!cancel)
        return openvino_check(ov, ov->infer_request_infer(compiled->request), "run the model", error);
    int status = ov->infer_request_start_async(compiled->request);
    if (status == 0)
        while ((status = ov->infer_request_wait_for(compiled->request, CANCEL_MILLISECONDS)) == OV_NOT_READY)
            if (atomic_load(cancel))
                ov->infer_request_cancel(compiled->request);
    return status != 0 && atomic_load(cancel) ? fail(error, "cancelled")
                                              : openvino_check(ov, status, "run the model", error);
}

bool compiled_run(Compiled *compiled, const atomic_bool *cancel, Error *error) {
    const OpenVino *ov = compiled->ov;
    bool done = infer(compiled, cancel, error);
    for (Binding *binding = compiled->bindings; done && binding < compiled->bindings + compiled->binding_count;
         binding++) {
        if (!binding->port.is_output)
            continue;
        OvTensor *tensor = NULL;
        void *data = NULL;
        int status = ov->infer_request_get_output_tensor_by_index(compiled->request, binding->index, &tensor);
        done = openvino_check(ov, status ? status : ov->tensor_data(tensor, &data), "give a result", error);
        ov->tensor_free(tensor);
        binding->data = data;
    }
    return done;
}
