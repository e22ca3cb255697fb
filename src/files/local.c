/*
 * local.c
 *	  Files on the server's own file system.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/acl.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "files/listing.h"

#define MAX_FOLDER_DEPTH 64
#define SAMPLE_NAMES 1000

/* File times have the grain of the kernel's tick, so one this recent could hide the next write. */
#define SETTLING_MS 20

#ifdef __APPLE__
#define st_ctim st_ctimespec
#define st_mtim st_mtimespec
#endif

typedef struct LocalSource
{
	ByteSource source;
	const FileInfo *file;
	int64 offset;
} LocalSource;

static void
check_may_read_files(void)
{
	if (!has_privs_of_role(GetUserId(), ROLE_PG_READ_SERVER_FILES))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to read files on the server"),
				errhint("Role \"%s\" needs the privileges of pg_read_server_files.",
						GetUserNameFromId(GetUserId(), false)));
}

static TimestampTz
time_of(struct timespec time)
{
	return time_t_to_timestamptz(time.tv_sec) + time.tv_nsec / 1000;
}

/* A copy may keep a file's modification time, but cannot set the time of the change. */
static void
describe(FileInfo *file, const struct stat *status)
{
	file->size = status->st_size;
	file->modified = time_of(status->st_mtim);
	file->version = psprintf(INT64_FORMAT " " INT64_FORMAT " " INT64_FORMAT, file->size,
							 file->modified, time_of(status->st_ctim));
}

/* Fills in the size and the modification time that a local file had when it had that version. */
void
local_recall_version(FileInfo *file, const char *version)
{
	char *rest;

	file->size = strtoi64(version, &rest, 10);
	file->modified = strtoi64(rest, NULL, 10);
}

static List *
add_file(List *files, char *path, const struct stat *status)
{
	FileInfo *file = palloc0(sizeof(FileInfo));

	file->path = path;
	describe(file, status);
	return lappend(files, file);
}

/*
 * Adds the files below a folder, other than those that the search cannot want.  Subfolders are
 * visited after it has been closed, as a backend may have few open at once.
 */
static List *
add_folder(List *files, const FileSearch *search, const char *path, int depth)
{
	DIR *folder = AllocateDir(path);
	List *below = NIL;
	struct dirent *entry;
	ListCell *lc;

	if (depth > MAX_FOLDER_DEPTH)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("folder \"%s\" is more than %d levels deep", path, MAX_FOLDER_DEPTH),
				errhint("A symbolic link may lead back to a folder above it."));
	while ((entry = ReadDir(folder, path)) != NULL)
	{
		struct stat status;
		char *child;

		CHECK_FOR_INTERRUPTS();
		child = psprintf("%s/%s", strcmp(path, "/") == 0 ? "" : path, entry->d_name);
		if (!search_leads_to(search, child))
			continue;
		if (fstatat(dirfd(folder), entry->d_name, &status, 0) != 0)
		{
			if (errno != ENOENT)
				ereport(ERROR, errcode_for_file_access(),
						errmsg("could not stat file \"%s\": %m", child));
		}
		else if (S_ISDIR(status.st_mode))
			below = lappend(below, child);
		else if (S_ISREG(status.st_mode))
			files = add_file(files, child, &status);
	}
	FreeDir(folder);
	foreach (lc, below)
		files = add_folder(files, search, lfirst(lc), depth + 1);
	return files;
}

static List *
local_list(const FileSearch *search)
{
	const char *path = search->root;
	struct stat status;

	check_may_read_files();
	if (stat(path, &status) != 0)
		ereport(
			ERROR, errcode_for_file_access(), errmsg("could not read \"%s\": %m", path),
			errhint("The path is on the database server, and is read as the user that runs it."));
	if (S_ISDIR(status.st_mode))
		return add_folder(NIL, search, path, 0);
	if (!S_ISREG(status.st_mode))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is neither a file nor a folder", path));
	return add_file(NIL, pstrdup(path), &status);
}

static bool
local_sample(const Reader *reader, const char *path, List **paths)
{
	struct dirent *entry;
	DIR *folder;

	check_may_read_files();
	folder = AllocateDir(path);
	if (folder == NULL)
		return errno != EACCES;
	while (list_length(*paths) < SAMPLE_NAMES && (entry = ReadDir(folder, path)) != NULL)
		*paths = lappend(*paths, psprintf("%s/%s", path, entry->d_name));
	FreeDir(folder);
	return true;
}

static int
local_read(ByteSource *source, char *buffer, int size)
{
	LocalSource *local = (LocalSource *) source;
	size_t wanted = Min(size, local->file->size - local->offset);
	ssize_t count = wanted > 0 ? pread(source->fd, buffer, wanted, local->offset) : 0;

	if (count < 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read file \"%s\": %m", local->file->path));
	if (count == 0 && wanted > 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("file \"%s\" has shrunk while it was being read", local->file->path),
			errhint(
				"Write a file under a name that ends in .tmp, and rename it when it is whole."));
	local->offset += count;
	return (int) count;
}

static void
local_close(ByteSource *source)
{
	CloseTransientFile(source->fd);
}

static void
follow_changes(int fd, FileInfo *file)
{
	struct stat status;
	long age;

	if (fstat(fd, &status) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not stat file \"%s\": %m", file->path));
	if (!S_ISREG(status.st_mode))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is no longer a file", file->path));
	describe(file, &status);
	age = (long) ((GetCurrentTimestamp() - time_of(status.st_ctim)) / 1000);
	if (age > -SETTLING_MS && age < SETTLING_MS)
		file->version = psprintf("%s unsettled", file->version);
}

/* A file that has been replaced under a later scan is told by its checksum. */
static ByteSource *
local_open(const Reader *reader, FileInfo *file, bool fresh)
{
	LocalSource *local = palloc(sizeof(LocalSource));

	check_may_read_files();
	*local = (LocalSource){
		{local_read, local_close, OpenTransientFile(file->path, O_RDONLY | O_NONBLOCK)}, file};
	if (local->source.fd < 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not open file \"%s\": %m", file->path));
	if (fresh)
	{
		MemoryContext old = MemoryContextSwitchTo(GetMemoryChunkContext(file->path));

		follow_changes(local->source.fd, file);
		MemoryContextSwitchTo(old);
	}
	return &local->source;
}

const FileStore local_store = {.list = local_list, .sample = local_sample, .open = local_open};
