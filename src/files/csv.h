/*
 * csv.h
 *	  Finding how a CSV file is laid out.
 */
#ifndef PIPELINE_CSV_H
#define PIPELINE_CSV_H

#include "files/files.h"

typedef struct CsvLayout
{
	char separator;
	int64 start; /* the offset of the header, or without one of the first record */
} CsvLayout;

extern CsvLayout csv_find_layout(FileInput *input, List *known);
extern bool csv_looks_like_data(const char *field);

#endif
