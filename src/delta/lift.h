/*
 * lift.h
 *	  Cutting a query in two: one below that gives some columns, and one above that reads them.
 */
#ifndef PIPELINE_LIFT_H
#define PIPELINE_LIFT_H

#include "nodes/parsenodes.h"

extern Query *from_and_where(Query *query);
extern Query *query_of_jointree(Query *query, Node *jointree);
extern Query *unordered_input(Query *query);
extern Query *query_over(Query *query, List *target_list, Query *input);
extern Query *same_shape_over(Query *query, Query *input);
extern Var *column_for(Query *below, Node *expr);
extern Node *lift_columns(Node *expr, Query *below);
extern Node *lift_atoms(Node *expr, List *keys, List **atoms);
extern Node *lift_operand(Node *argument, Query *rows);
extern Node *expression_of_ref(Query *query, Index ref);
extern Expr *argument_under_filter(Expr *argument, Expr *filter);
extern Aggref *lift_aggregate(Aggref *aggregate, Query *rows,
							  Node *(*lift_one)(Node *expr, Query *rows));
extern bool aggregates_need_first_row(List *lifted);

#endif
