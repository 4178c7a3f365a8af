// A library with NCCL's signatures that refuses any argument but those of nccl_test.go. Its calls stay in
// progress for a few polls, and it counts every breach of NCCL's rules for a nonblocking communicator.
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

enum { kSuccess, kSystemError = 2, kInvalidArgument = 4, kInProgress = 7 };
// What a sum of so many values does, and the rank whose communicator never opens.
enum { kSound = 6, kNeverLaunched = 12, kNeverEnds = 13, kCutOff = 14, kBlocks = 15, kLonelyRank = 4 };

typedef struct { char bytes[128]; } Id;
typedef struct { size_t size; unsigned magic, version; int blocking; } Config;
typedef struct { pthread_t thread; int polls, error, finalized; } Comm;

static Comm only;
static atomic_int open, running, calling, breaches;

static int begin(Comm* comm, int polls) {
  breaches += !open || comm->polls != 0 || !pthread_equal(comm->thread, pthread_self());
  comm->polls = polls;
  return kInProgress;
}

static int end(Comm* comm) {
  breaches += !open || calling || !pthread_equal(comm->thread, pthread_self());
  return open = running = kSuccess;
}

const char* ncclGetErrorString(int result) { return result == kSystemError ? "system error" : "invalid argument"; }

int ncclGetUniqueId(Id* id) {
  for (int i = 0; i < 128; i++) id->bytes[i] = i;
  return kSuccess;
}

int ncclCommInitRankConfig(Comm** comm, int size, Id id, int rank, Config* config) {
  for (int i = 0; i < 128; i++) {
    if (id.bytes[i] != i) return kInvalidArgument;
  }
  if (size != 5 || (rank != 0 && rank != 3 && rank != kLonelyRank)) return kInvalidArgument;
  if (config->size != sizeof(Config) || config->magic != 0xcafebeef || config->version < 21400 || config->blocking) return kInvalidArgument;
  only = (Comm){pthread_self()};
  *comm = &only, open = 1;
  return begin(*comm, rank == kLonelyRank ? -1 : 3);
}

int ncclAllReduce(uintptr_t from, uintptr_t to, size_t count, int type, int operation, Comm* comm, uintptr_t stream) {
  if (from != 256 || to != 256 || type != 7 || operation != 0 || stream != 99) return kInvalidArgument;
  if (count != kSound && count < kNeverLaunched) return kInvalidArgument;
  for (calling = count == kBlocks; calling;) usleep(1000);  // as NCCL_COMM_BLOCKING=1 makes it
  running = count == kNeverEnds || count == kCutOff;
  comm->error = count == kCutOff ? kSystemError : kSuccess;
  return begin(comm, count == kNeverLaunched ? -1 : 3);
}

int ncclAllGather(uintptr_t from, uintptr_t to, size_t count, int type, Comm* comm, uintptr_t stream) {
  return from == 256 && to == 512 && count == kSound && type == 2 && stream == 99 ? begin(comm, 3) : kInvalidArgument;
}

int ncclCommGetAsyncError(Comm* comm, int* state) {
  breaches += !open;
  if (comm->polls < 0) return *state = kInProgress, kSuccess;
  if (comm->polls > 0) return *state = --comm->polls ? kInProgress : kSuccess, kSuccess;
  return *state = comm->error, kSuccess;
}

int ncclCommFinalize(Comm* comm) { return comm->finalized = 1, begin(comm, 3); }
int ncclCommAbort(Comm* comm) { return end(comm); }
int ncclCommDestroy(Comm* comm) { return breaches += !comm->finalized || comm->polls != 0, end(comm); }

// The rest is for the test.
int awaitStream(void) {
  breaches += open && only.polls != 0;
  while (running) usleep(1000);
  return kSuccess;
}

int unblock(void) { return calling = 0; }
int isOpen(void) { return open; }
int countBreaches(void) { return breaches; }
