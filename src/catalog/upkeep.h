/*
 * upkeep.h
 *	  Work on a state table that evaluates its values.
 */
#ifndef PIPELINE_UPKEEP_H
#define PIPELINE_UPKEEP_H

#include "catalog/pg_attribute.h"

extern void upkeep_change_type(Oid table, Form_pg_attribute column);
extern void upkeep_add_column(Oid table, Form_pg_attribute column, Datum value);
extern void upkeep_analyze(Oid table);
extern void upkeep_reindex(Oid table);

#endif
