// A library with NCCL's signatures that refuses any argument but those of nccl_test.go.
// A sum of kHanging values waits for an abort, as NCCL does for a dead rank.
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

enum { kSuccess, kSystemError = 2, kInvalidArgument = 4, kHanging = 13, kCutOff = 14 };

typedef struct { char bytes[128]; } Id;
typedef struct { atomic_int aborted, error; } Comm;

static Comm comms[16];
static atomic_int opened;

const char* ncclGetErrorString(int result) { return result == kSystemError ? "system error" : "invalid argument"; }

int ncclGetUniqueId(Id* id) {
  for (int i = 0; i < 128; i++) id->bytes[i] = i;
  return kSuccess;
}

int ncclCommInitRank(Comm** comm, int size, Id id, int rank) {
  for (int i = 0; i < 128; i++) {
    if (id.bytes[i] != i) return kInvalidArgument;
  }
  *comm = &comms[opened++ % 16];
  (*comm)->aborted = (*comm)->error = 0;
  return size == 5 && (rank == 0 || rank == 3) ? kSuccess : kInvalidArgument;
}

int ncclAllReduce(uintptr_t from, uintptr_t to, size_t count, int type, int operation, Comm* comm, uintptr_t stream) {
  if (count == kCutOff) comm->error = kSystemError;
  while ((count == kHanging || count == kCutOff) && !comm->aborted) usleep(1000);
  return from == 256 && to == 256 && count == 6 && type == 7 && operation == 0 && stream == 99 ? kSuccess : kInvalidArgument;
}

int ncclAllGather(uintptr_t from, uintptr_t to, size_t count, int type, Comm* comm, uintptr_t stream) {
  return from == 256 && to == 512 && count == 6 && type == 2 && !comm->aborted && stream == 99 ? kSuccess : kInvalidArgument;
}

int ncclCommGetAsyncError(Comm* comm, int* error) { return *error = comm->error, kSuccess; }
int ncclCommAbort(Comm* comm) { return comm->aborted = 1, kSuccess; }
int ncclCommDestroy(Comm* comm) { return comm->aborted ? kInvalidArgument : kSuccess; }
