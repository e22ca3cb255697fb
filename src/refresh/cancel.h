/*
 * cancel.h
 *	  Letting an owner cancel the updates of a pipeline or dataset.
 */
#ifndef PIPELINE_CANCEL_H
#define PIPELINE_CANCEL_H

#include "catalog/pipelines.h"

extern void cancel_updates(Oid relid);

/* An update calls these, in this order. */
extern void cancel_allow(const Pipeline *pipeline);
extern void cancel_check(const Pipeline *pipeline);
extern void cancel_disallow(const Pipeline *pipeline);

#endif
