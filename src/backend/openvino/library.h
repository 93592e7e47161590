// The few functions of OpenVINO's C API that Inlay calls, loaded when first asked for.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef struct OvCore OvCore;
typedef struct OvModel OvModel;
typedef struct OvCompiled OvCompiled;
typedef struct OvRequest OvRequest;
typedef struct OvTensor OvTensor;

// The values are the API's.
typedef enum {
    ELEMENT_BF16 = 2,
    ELEMENT_F16 = 3,
    ELEMENT_F32 = 4,
    ELEMENT_I8 = 7,
    ELEMENT_I16 = 8,
    ELEMENT_I32 = 9,
    ELEMENT_I64 = 10,
    ELEMENT_U4 = 14,
    ELEMENT_U8 = 16,
} Element;

enum { OV_NOT_READY = -9 };

typedef struct {
    int64_t rank;
    const int64_t *sizes;
} OvShape;

typedef struct {
    char **names;
    size_t count;
} OvDevices;

typedef struct {
    const char *build, *description;
} OvVersion;

// Those that return a status give 0 for success.
#define EACH_OPENVINO_FUNCTION(F)                                                                                  \
    F(int, get_openvino_version, OvVersion *)                                                                      \
    F(void, version_free, OvVersion *)                                                                             \
    F(const char *, get_last_err_msg, void)                                                                        \
    F(void, free, const char *)                                                                                    \
    F(int, core_create, OvCore **)                                                                                 \
    F(int, core_get_available_devices, const OvCore *, OvDevices *)                                                \
    F(void, available_devices_free, OvDevices *)                                                                   \
    F(int, core_get_property, const OvCore *, const char *, const char *, char **)                                 \
    F(int, core_set_property, const OvCore *, const char *, ...)                                                   \
    F(int, core_read_model_from_memory_buffer, const OvCore *, const char *, size_t, const OvTensor *, OvModel **) \
    F(int, core_compile_model, const OvCore *, const OvModel *, const char *, size_t, OvCompiled **, ...)          \
    F(int, core_import_model, const OvCore *, const char *, size_t, const char *, OvCompiled **)                   \
    F(void, model_free, OvModel *)                                                                                 \
    F(int, compiled_model_export_model, const OvCompiled *, const char *)                                          \
    F(int, compiled_model_create_infer_request, const OvCompiled *, OvRequest **)                                  \
    F(void, compiled_model_free, OvCompiled *)                                                                     \
    F(int, tensor_create_from_host_ptr, Element, OvShape, void *, OvTensor **)                                     \
    F(void, tensor_free, OvTensor *)                                                                               \
    F(int, infer_request_set_input_tensor_by_index, OvRequest *, size_t, const OvTensor *)                         \
    F(int, infer_request_get_output_tensor_by_index, const OvRequest *, size_t, OvTensor **)                       \
    F(int, tensor_data, const OvTensor *, void **)                                                                 \
    F(int, infer_request_infer, OvRequest *)                                                                       \
    F(int, infer_request_start_async, OvRequest *)                                                                 \
    F(int, infer_request_wait_for, OvRequest *, int64_t)                                                           \
    F(int, infer_request_cancel, OvRequest *)                                                                      \
    F(void, infer_request_free, OvRequest *)

typedef struct {
#define DECLARE_FUNCTION(Result, name, ...) Result (*(name))(__VA_ARGS__);
    EACH_OPENVINO_FUNCTION(DECLARE_FUNCTION)
#undef DECLARE_FUNCTION
    OvCore *core;
    char version[96];
} OpenVino;

// The process's runtime. It is never unloaded, since its threads outlive every model.
const OpenVino *openvino_load(Error *error);

// True for a status of 0. Otherwise the error says what could not be done, and OpenVINO's reason.
bool openvino_check(const OpenVino *ov, int status, const char *action, Error *error);
