/*
 * documents.h
 *	  Spark's nested values, held in jsonb.
 */
#ifndef PIPELINE_DIALECT_DOCUMENTS_H
#define PIPELINE_DIALECT_DOCUMENTS_H

#include "lib/stringinfo.h"

#include "dialect/types.h"

/*
 * A number in jsonb has no sign at zero, but it keeps its scale.  So this stands for -0.0, and like
 * that it equals 0.0.  No decimal of Spark's has as many digits.
 */
#define NEGATIVE_ZERO "0.000000000000000000000000000000000000000"

extern char *document_schema(const char *text);
extern Shape *document_shape(Datum document);
extern Shape *settled_shape(Shape *shape);

/* json.c */
extern char *json_normalized(const char *text);
extern char *json_with_quoted_parts(const char *text);
extern void json_append_string(StringInfo out, const char *string);

#endif
