#include "postgres.h"

#include "util/progress.h"
void
progress_init(void)
{
}
void
progress_begin(Oid dataset)
{
}
void
progress_phase(const char *flow, const char *phase)
{
}
void
progress_count(int64 rows)
{
}
void
progress_end(void)
{
}
