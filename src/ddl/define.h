/*
 * define.h
 *	  Making the catalog match a definition.
 */
#ifndef PIPELINE_DEFINE_H
#define PIPELINE_DEFINE_H

#include "ddl/definition.h"
#include "refresh/refresh.h"

/* One call of pipeline.execute(), or of a defining function. */
typedef struct Execution
{
	bool refresh;
	bool allow_full_refresh;
	bool allow_data_loss;
	List *parameters; /* key, value... */
	List *settings;	  /* those that SET has given */
	List *mentions;
} Execution;

/* What is left to do for a dataset that a statement has named. */
typedef struct Mention
{
	Oid relid;
	Fragment place;
	bool defined;		/* its expectations are to be bound, and its flows checked */
	List *expectations; /* as the text has just stated them, for errors to point at */
	List *settings;
	bool clusters;	   /* the text has stated its clustering, */
	List *cluster_by;  /* with these names, */
	bool cluster_auto; /* or as AUTO */
	bool must_rebuild; /* a change needs a full refresh, even with refresh => false */
	bool must_refresh; /* the stored rows do not fit the new columns or constraints */
	List *refreshes;   /* the REFRESH statements for it */
} Mention;

/* execute.c */
extern List *execute_text(Execution *execution, const char *text);
extern List *execute_statement(Execution *execution, Statement *statement);
extern Mention *execution_mention(Execution *execution, Oid relid, Fragment place);
extern void execution_require_rebuild(Execution *execution, const Dataset *dataset,
									  const char *change);
extern Query *analyze_override(Oid relid, Fragment predicate);

/* define_dataset.c */
extern void define_dataset(Execution *execution, Statement *statement);

extern void define_finish(Mention *mention);
extern void define_clustering(const Mention *mention);
extern void define_automatic_clustering(List *relids);
extern void define_after_refresh(const Mention *mention);
extern void dataset_check_kind(const Dataset *dataset, DatasetKind kind);

/* define_flow.c */
extern void define_flow_statement(Execution *execution, Statement *statement);
extern void define_flow(Execution *execution, Dataset *dataset, FlowDefinition *definition,
						Query *query);
extern Flow *flow_being_restated(Execution *execution, const Dataset *dataset,
								 const FlowDefinition *definition, Query *query);
extern FlowRun *flow_check(Dataset *dataset, Flow *flow, bool announce);

/* schedule.c */
extern bool timings_differ(Timing a, Timing b);
extern void check_workers_are_available(const char *what);
extern void define_schedule(Schedule *schedule, Timing timing);
extern void schedule_try_again(Oid subject);

/* compare.c */
extern bool same_meaning(Oid view, Query *query);
extern const char *stream_shape_change(const Flow *flow, Query *query);

/* drop.c */
extern void drop_flow(Flow *flow);
extern void drop_follow(List *relids);
extern void drop_prepare(Oid relid);

#endif
