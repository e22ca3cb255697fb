/*
 * checkpoint.h
 *	  Snapshots as positions in the change logs.
 */
#ifndef PIPELINE_CHECKPOINT_H
#define PIPELINE_CHECKPOINT_H

#include "utils/snapshot.h"

#include "catalog/flows.h"

extern Checkpoint checkpoint_push_snapshot(void);
extern Checkpoint checkpoint_push(Snapshot earlier);
extern Checkpoint checkpoint_latest(void);

extern bool checkpoint_covers(const Checkpoint *checkpoint, Stamp stamp, int64 position);
extern Stamp checkpoint_first_unseen(const Checkpoint *checkpoint);
extern void checkpoint_check_order(const Checkpoint *earlier, const Checkpoint *later);
extern void checkpoint_check_source_is_current(Oid source, bool compare_rows);

#endif
