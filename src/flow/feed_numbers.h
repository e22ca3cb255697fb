/*
 * feed_numbers.h
 *	  Keeping a change feed's sequence rising when a flow reads the existing rows again.
 */
#ifndef PIPELINE_FEED_NUMBERS_H
#define PIPELINE_FEED_NUMBERS_H

#include "flow/flow.h"

extern void feed_numbers_start(FlowRun *run, bool full);
extern void feed_numbers_finish(const FlowRun *run);
extern int64 feed_numbers_add(int64 sequence, int64 offset);

#endif
