// launcher HOW PROGRAM ARGUMENT starts a program with an empty environment, through the function
// of the C library that HOW names. With "none" it only exits, and with "as-nobody" it changes user
// and keeps the environment.

#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc != 4) return argc == 2 && strcmp(argv[1], "none") == 0 ? 0 : 2;
  const char* how = argv[1];
  char** command = argv + 2;
  if (strcmp(how, "as-nobody") == 0) return setuid(65534) != 0 || execv(command[0], command) != 0;
  // The program still has to find its driver.
  char* driver_folder = getenv("LD_LIBRARY_PATH");
  static char* kept[2];
  kept[0] = driver_folder != NULL ? driver_folder - strlen("LD_LIBRARY_PATH=") : NULL;
  environ = kept;

  if (strcmp(how, "execve") == 0) execve(command[0], command, kept);
  if (strcmp(how, "execv") == 0) execv(command[0], command);
  if (strcmp(how, "execvp") == 0) execvp(command[0], command);
  if (strcmp(how, "execvpe") == 0) execvpe(command[0], command, kept);
  if (strcmp(how, "execl") == 0) execl(command[0], command[0], command[1], NULL);
  if (strcmp(how, "execlp") == 0) execlp(command[0], command[0], command[1], NULL);
  if (strcmp(how, "execle") == 0) execle(command[0], command[0], command[1], NULL, kept);
  if (strcmp(how, "fexecve") == 0) fexecve(open(command[0], O_RDONLY | O_CLOEXEC), command, kept);
  if (strcmp(how, "execveat") == 0) execveat(AT_FDCWD, command[0], command, kept, 0);

  pid_t child = 0;
  if (strcmp(how, "posix_spawn") == 0) posix_spawn(&child, command[0], NULL, NULL, command, kept);
  if (strcmp(how, "posix_spawnp") == 0) posix_spawnp(&child, command[0], NULL, NULL, command, kept);
  int status = 0;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0 ? 0 : 1;
}
