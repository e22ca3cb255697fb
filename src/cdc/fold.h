/*
 * fold.h
 *	  From a key's events, in sequence order, to its rows.
 */
#ifndef PIPELINE_FOLD_H
#define PIPELINE_FOLD_H

#include "cdc/events.h"

typedef struct Fold
{
	Cdc *cdc;
	RowSink *sink;
	Held open; /* the current row */
	Row merged;
} Fold;

extern Fold fold_begin(Cdc *cdc, RowSink *sink);
extern void fold_event(Fold *fold, Row event);
extern void fold_end_key(Fold *fold);

#endif
