/*
 * wakeup.c
 *	  Telling the launcher when a database next needs a worker.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "storage/spin.h"

#include "util/wakeup.h"

#define MAILBOX_SIZE 128

typedef struct Mailbox
{
	slock_t mutex;
	Latch *launcher;
	int count;
	Wakeup wakeups[MAILBOX_SIZE];
} Mailbox;

static Mailbox *mailbox;
static bool wanted_at_commit;
static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

static void
request_memory(void)
{
	if (next_request_hook)
		next_request_hook();
	RequestAddinShmemSpace(sizeof(Mailbox));
}

static void
attach_memory(void)
{
	bool found;

	if (next_startup_hook)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	mailbox = ShmemInitStruct("pipeline_ext wakeups", sizeof(Mailbox), &found);
	if (!found)
	{
		memset(mailbox, 0, sizeof(Mailbox));
		SpinLockInit(&mailbox->mutex);
	}
	LWLockRelease(AddinShmemInitLock);
}

static void
at_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT && wanted_at_commit)
		wakeup_post((Wakeup){MyDatabaseId});
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		wanted_at_commit = false;
}

/* Only while shared_preload_libraries is being loaded. */
void
wakeup_init(void)
{
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
	RegisterXactCallback(at_transaction_event, NULL);
}

bool
wakeup_is_available(void)
{
	return mailbox != NULL;
}

void
wakeup_at_commit(void)
{
	wanted_at_commit = wakeup_is_available();
}

/* Cannot fail: a full mailbox asks for a visit to every database. */
void
wakeup_post(Wakeup wakeup)
{
	Latch *launcher;

	SpinLockAcquire(&mailbox->mutex);
	if (mailbox->count < MAILBOX_SIZE)
		mailbox->wakeups[mailbox->count++] = wakeup;
	else
		mailbox->wakeups[MAILBOX_SIZE - 1] = (Wakeup){InvalidOid};
	launcher = mailbox->launcher;
	SpinLockRelease(&mailbox->mutex);
	if (launcher)
		SetLatch(launcher);
}

void
wakeup_listen(void)
{
	SpinLockAcquire(&mailbox->mutex);
	mailbox->launcher = MyLatch;
	SpinLockRelease(&mailbox->mutex);
}

List *
wakeup_take_all(void)
{
	Wakeup *copies = palloc(sizeof(mailbox->wakeups));
	List *taken = NIL;
	int count;

	SpinLockAcquire(&mailbox->mutex);
	count = mailbox->count;
	memcpy(copies, mailbox->wakeups, count * sizeof(Wakeup));
	mailbox->count = 0;
	SpinLockRelease(&mailbox->mutex);
	for (int i = 0; i < count; i++)
		taken = lappend(taken, &copies[i]);
	return taken;
}
