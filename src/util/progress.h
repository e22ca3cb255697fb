/*
 * progress.h
 *	  The refreshes that are running now.
 */
#ifndef PIPELINE_PROGRESS_H
#define PIPELINE_PROGRESS_H

extern void progress_init(void);
extern void progress_begin(Oid dataset);
extern void progress_phase(const char *flow, const char *phase);
extern void progress_count(int64 rows);
extern void progress_end(void);

#endif
