/*
 * program.h
 *	  Running a program on an open file, and reading what it writes.
 */
#ifndef PIPELINE_PROGRAM_H
#define PIPELINE_PROGRAM_H

typedef struct Program Program;

extern Program *program_start(const char *path, int input);
extern int program_read(Program *program, char *buffer, int size);
extern int program_stop(Program *program);

#endif
