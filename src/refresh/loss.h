/*
 * loss.h
 *	  The guard that keeps a table from losing rows that cannot be rebuilt.
 *
 * What is at risk is always told as a noun phrase, such as "rows that users wrote".
 */
#ifndef PIPELINE_LOSS_H
#define PIPELINE_LOSS_H

#include "flow/flow.h"

/* The names of what a table's flows read before it was redefined. */
typedef struct FormerSources
{
	List *read;
	List *joined; /* those that they only joined to a stream */
} FormerSources;

extern FormerSources loss_former_sources(const Dataset *dataset);
extern const char *loss_of_sources(FormerSources former, Oid successor);
extern const char *loss_at_risk(const Dataset *dataset);
extern bool loss_is_ruled_out(const Dataset *dataset);
extern void loss_record(Oid dataset, const char *what);
extern void loss_refuse(const Dataset *dataset, const char *action, const char *what,
						bool allow_data_loss);

/* For whatever is about to change a flow, or take it away. */
extern void loss_before_rebuild(const Dataset *dataset);
extern void loss_before_restating(const Flow *flow, Query *query);
extern void loss_before_reset(const Dataset *dataset, const Flow *flow);
extern void loss_restart_flow(Flow *flow);
extern void loss_check_unread(const Flow *flow, bool allow_data_loss);
extern void loss_check_retiring(Oid dataset, bool allow_data_loss);
extern bool loss_forbids_retiring(const Dataset *dataset);

/* For a full refresh. */
typedef struct LossCheck LossCheck;

extern LossCheck *loss_check_begin(const Dataset *dataset);
extern void loss_check_flow(LossCheck *check, FlowRun *run);
extern void loss_check_note(LossCheck *check, const char *at_risk);
extern const char *loss_known(const Dataset *dataset);
extern void loss_check_finish(LossCheck *check, int64 deleted);
extern void loss_check_view(FlowRun *run);
extern void loss_forget(const Dataset *dataset);

#endif
