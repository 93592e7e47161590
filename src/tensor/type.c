#include "tensor/type.h"

#include <math.h>

#include "tensor/half.h"

const char *type_name(Type type) {
    static const char *const names[] = {"no type", "f32", "f16", "bf16", "s32", "s16", "s8", "u8"};
    return names[type_is_valid(type) ? type : INLAY_NO_TYPE];
}

bool type_widens(Type from, Type to) {
    if (!type_is_valid(from) || !type_is_valid(to))
        return false;
    return from == to || (type_bytes(from) < type_bytes(to) && (type_is_float(to) || !type_is_float(from)));
}

Type type_accumulator(Type source, Type weights, Type destination, inlay_direction direction, Error *error) {
    Type data = direction == INLAY_BACKWARD_DATA ? destination : source;
    Type other = direction == INLAY_BACKWARD_WEIGHTS ? destination : weights;
    if (!type_is_valid(source) || !type_is_valid(weights) || !type_is_valid(destination))
        error_set(error, "the source, the weights and the destination each need a type");
    else if ((unsigned)direction > INLAY_BACKWARD_WEIGHTS)
        error_set(error, "the direction %d is unknown", direction);
    else if (!type_is_float(data) && type_is_float(other))
        error_set(error, "%s inputs cannot meet %s %s", type_name(data), type_name(other),
                  direction == INLAY_BACKWARD_WEIGHTS ? "gradients" : "weights");
    else
        return type_is_float(data) ? INLAY_F32 : INLAY_S32;
    return INLAY_NO_TYPE;
}

double element_read(Type type, const void *data, int64_t offset) {
    switch (type) {
    case INLAY_F32:
        return ((const float *)data)[offset];
    case INLAY_F16:
        return f16_to_float(((const uint16_t *)data)[offset]);
    case INLAY_BF16:
        return bf16_to_float(((const uint16_t *)data)[offset]);
    case INLAY_S32:
        return ((const int32_t *)data)[offset];
    case INLAY_S16:
        return ((const int16_t *)data)[offset];
    case INLAY_S8:
        return ((const int8_t *)data)[offset];
    default:
        return ((const uint8_t *)data)[offset];
    }
}

void element_write(Type type, void *data, int64_t offset, double value) {
    int32_t whole = type_is_float(type) ? 0 : (int32_t)fmin(fmax(rint(value), type_lowest(type)), type_highest(type));
    if (type == INLAY_F32)
        ((float *)data)[offset] = (float)value;
    else if (type_is_float(type))
        ((uint16_t *)data)[offset] = type == INLAY_F16 ? f16_from_float((float)value) : bf16_from_float((float)value);
    else if (type == INLAY_S32)
        ((int32_t *)data)[offset] = whole;
    else if (type == INLAY_S16)
        ((int16_t *)data)[offset] = (int16_t)whole;
    else
        ((uint8_t *)data)[offset] = (uint8_t)whole;
}
