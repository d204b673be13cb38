#include "kdb/doctor/exam.h"

#include "base/path.h"

void exam_free(struct exam *exam)
{
    model_free(&exam->model);
    vector_free(&exam->targets);
    vector_free(&exam->remarks);
    vector_free_items(&exam->allocations);
}

const char *exam_own(struct exam *exam, char *text)
{
    struct error ignored;
    if (vector_adopt(&exam->allocations, text, &ignored))
        return text;
    exam->out_of_memory = true;
    return "";
}

const char *exam_own_optional(struct exam *exam, char *text)
{
    return text ? exam_own(exam, text) : NULL;
}

const char *exam_buffer(struct exam *exam, const struct buffer *buffer)
{
    return exam_own(exam, buffer->failed ? NULL : strdup(buffer_span(buffer).data));
}

const char *exam_parent(struct exam *exam, const char *path)
{
    return exam_own(exam, path_directory(path));
}

void exam_add(struct exam *exam, struct vector *list, const void *item, size_t size)
{
    struct error ignored;
    void *copy = malloc(size);
    exam->out_of_memory |= !vector_adopt(&exam->allocations, copy, &ignored) ||
                           !vector_add(list, memcpy(copy, item, size), &ignored);
}
