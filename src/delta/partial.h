/*
 * partial.h
 *	  What a group remembers so that its aggregates can follow changes.
 */
#ifndef PIPELINE_PARTIAL_H
#define PIPELINE_PARTIAL_H

#include "delta/aggregate.h"
#include "delta/stage.h"

typedef enum MergeRule
{
	MERGE_COUNT,
	MERGE_SCALES,	  /* how many numerics there are of each scale */
	MERGE_EXACT_SUM,  /* of floats; see exact_sum.c */
	MERGE_SUM,		  /* exact, so it can be subtracted from */
	MERGE_ADD_ONLY,	  /* a stream's sum of floats, which cannot */
	MERGE_EXTREME,	  /* a minimum or maximum on its own */
	MERGE_RUNNERS_UP, /* sets the next two partials too: their counts, and the best of them */
	MERGE_STATE,	  /* sets the next partial too: the aggregate's value */
	MERGE_SET_ABOVE,  /* one of those next partials */
	MERGE_SPELLING,	  /* the lowest or highest hash of the keys' bytes */
	MERGE_NEVER
} MergeRule;

/* An aggregate over the stage's input.  Those that it refers to come before it. */
typedef struct Partial
{
	Aggref *aggregate;
	Expr *of_rows;		/* gives the aggregate's value, perhaps from other partials' aggregates */
	Aggref *of_changes; /* what is computed over inserted and deleted rows; NULL if nothing is */
	MergeRule rule;
	Oid combine; /* a function: plus, or "is more extreme than" */
	Oid subtract;
	int count;	/* the partial that counts its inputs, or -1 */
	int scales; /* likewise for their scales */
	int lowest; /* on the highest spelling, the lowest */
} Partial;

typedef struct Merger Merger;

extern void partials_begin(Stage *stage, List *keys);
extern void partials_label(Stage *stage, const char *owner);
extern bool partials_need_rows(const Stage *stage);
extern char *partials_describe(const Stage *stage);
extern Expr *partials_add_aggregate(Stage *stage, Expr *expr);

extern Merger *merger_create(Stage *stage);
extern bool merge_group(Merger *merger, const Row *stored, Row change, Row merged);

#endif
