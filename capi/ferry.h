/* Ferry moves array data between the ranks of a solver, on GPUs or on the host.
 *
 * This header is C99 and C++17. It needs neither mpi.h nor cuda.h: the library loads MPI and the CUDA driver when it runs.
 *
 *  - A call returns FERRY_OK, or else a code that ferry_error_message explains. A handle that it would make is then NULL.
 *  - A "collective" call is made by all ranks, in one order for each Comm and for each plan. Every other call is local.
 *    A wrong argument on one rank hangs nobody: the ranks that depend on it get an error that names it. Only if the Comm
 *    or plan of the call is itself wrong can they not be told.
 *  - A struct starts with its size, which the caller sets to sizeof. Zero is the default of every other member.
 *  - A destination comes before its source, as in memcpy.
 *  - Any thread may call.
 */

#ifndef FERRY_H
#define FERRY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The version of this interface. A program runs with any library of its major version that is no older. */
#define FERRY_VERSION_MAJOR 1
#define FERRY_VERSION_MINOR 0

/* ---- Errors ------------------------------------------------------------------------------------------------------- */

enum ferry_code {
  FERRY_OK = 0,
  FERRY_ERR_INVALID = 1,     /* an argument is wrong */
  FERRY_ERR_CLOSED = 2,      /* something was used after this rank, or a peer, had closed it */
  FERRY_ERR_MISMATCH = 3,    /* ranks disagree on a call, a type or a size, or one has given a call up */
  FERRY_ERR_MANAGED = 4,     /* an array is in managed (UVM) memory */
  FERRY_ERR_NO_MEMORY = 5,   /* an allocation failed */
  FERRY_ERR_NO_GPU = 6,      /* there is no CUDA driver, or no such GPU */
  FERRY_ERR_ROUTE = 7,       /* the forced route cannot work */
  FERRY_ERR_ABORTED = 8,     /* another rank has failed */
  FERRY_ERR_TIMEOUT = 9,     /* a wait has outlasted the environment's FERRY_TIMEOUT */
  FERRY_ERR_INTERRUPTED = 10, /* the function of ferry_set_interrupt has ended a wait */
  FERRY_ERR_UNSUPPORTED = 11, /* this process cannot do that */
  FERRY_ERR_OTHER = 12        /* the driver, MPI or the system has failed, or Ferry itself */
};

/* The message of this thread's last failure, or "". It is valid until the next. */
const char *ferry_error_message(void);

/* The rank at fault in that failure, in the Comm of the call, or -1 if it names none. */
int ferry_error_rank(void);

/* Prints a message and ends every rank of the job, with the exit status 1. NULL stands for ferry_error_message(). */
void ferry_abort(const char *message);

/* Has this thread's waits call poll(data) every 50 ms or so, or with NULL no longer. If that returns non-zero, the wait
 * ends with FERRY_ERR_INTERRUPTED. A *_wait can then be repeated. Any other collective call has been given up, and fails
 * until all ranks have passed ferry_barrier; if that was a barrier, the Comm takes no collective call again.
 * Calls of Ferry from within poll are refused. Making a Comm does not poll. */
int ferry_set_interrupt(int (*poll)(void *data), void *data);

/* For bindings: fails with FERRY_ERR_INVALID and a reason, in place of a call whose arguments they have found wrong. With
 * a Comm or a plan it stands for a collective call that makes a plan or a Comm from that, which then fails on all ranks. With NULL it is local. */
int ferry_refuse(void *handle, const char *reason);

/* ---- Handles ------------------------------------------------------------------------------------------------------ */

typedef struct ferry_comm_s *ferry_comm;         /* a set of ranks */
typedef struct ferry_plan_s *ferry_plan;         /* edges, each from a source item on one rank to a slot on another */
typedef struct ferry_exchange_s *ferry_exchange; /* a plan bound to arrays */
typedef struct ferry_task_s *ferry_task;         /* an exchange or a reduction that a stream runs by itself */
typedef struct ferry_request_s *ferry_request;   /* an operation that has started */
typedef struct ferry_layout_s *ferry_layout;     /* a global array, cut into one block for each rank */
typedef struct ferry_patches_s *ferry_patches;   /* a global array, kept as any number of blocks on each rank */

/* Closes a handle of any kind. It never waits for a peer, can be repeated, and takes NULL. What was made from the
 * handle goes on working, except for a plan's reverse. */
int ferry_close(void *handle);

/* Says whether the arrays of an exchange, task or request must still be kept. After ferry_close they may be in use by
 * an open round, a queued kernel, a graph or a peer's mapping; later closes, constructors and barriers release them. */
int ferry_in_use(void *handle, int *in_use);

/* Describes a plan, a layout, or an exchange or a task with the route of each message and the reason for it. The text is
 * valid until this thread's next ferry_describe or ferry_exchange_message. */
int ferry_describe(void *handle, const char **text);

/* ---- Arrays ------------------------------------------------------------------------------------------------------- */

enum ferry_type {
  FERRY_BYTE = 1, /* can only be moved. An array of structs is one of bytes, with one more axis */
  FERRY_BOOL,
  FERRY_INT8,
  FERRY_INT16,
  FERRY_INT32,
  FERRY_INT64,
  FERRY_UINT8,
  FERRY_UINT16,
  FERRY_UINT32,
  FERRY_UINT64,
  FERRY_FLOAT32,
  FERRY_FLOAT64,
  FERRY_COMPLEX64,
  FERRY_COMPLEX128,
  FERRY_FLOAT64_LOC, /* struct { double value; int64_t index; }. Of equal values, an op keeps the lowest index */
  FERRY_INT64_LOC    /* the same, with an int64_t value */
};

/* How an arriving value combines with the one in its slot. The bits are the same on every route and device. */
enum ferry_op {
  FERRY_REPLACE = 0,
  FERRY_SUM,
  FERRY_PROD,
  FERRY_MIN,    /* a NaN wins, here and in the next two */
  FERRY_MAX,
  FERRY_ABSMAX, /* keeps the value of larger magnitude, with its sign */
  FERRY_AND,    /* these three are bitwise on integers, and logical on FERRY_BOOL */
  FERRY_OR,
  FERRY_XOR
};

#define FERRY_MAX_AXES 8

enum ferry_array_flag {
  FERRY_READ_ONLY = 1, /* the array is refused as a destination */
  FERRY_STRIDED = 2    /* the strides count even if all are 0 */
};

/* An array in host, pinned or device memory: Ferry finds out which. It reads the struct only during a call. */
typedef struct ferry_array {
  size_t size;
  void *data;   /* the element whose indices are all 0. It may be NULL if there is none */
  int32_t type; /* a ferry_type */
  int32_t ndim; /* 0 for a scalar */
  int64_t shape[FERRY_MAX_AXES];
  int64_t strides[FERRY_MAX_AXES]; /* in bytes. If all are 0, the array is row-major, without gaps */
  int64_t flags;                   /* ferry_array_flags, joined by | */
  const char *refusal; /* for bindings: if not NULL, the array is wrong for this reason, which the peers are told */
} ferry_array;

/* Keeps GCC from taking a destination for an input that has not been initialised. */
#if defined(__GNUC__) && __GNUC__ >= 11 && !defined(__clang__) && !defined(__NVCOMPILER) && !defined(__CUDACC__)
#define FERRY_INLINE __attribute__((access(none, 1))) static inline
#else
#define FERRY_INLINE static inline
#endif

/* A row-major array. */
FERRY_INLINE ferry_array ferry_dense(const void *data, int type, int ndim, const int64_t *shape) {
  ferry_array a = {sizeof a, (void *)(uintptr_t)data, type, ndim, {0}, {0}, 0, NULL};
  for (int axis = 0; axis < ndim && axis < FERRY_MAX_AXES; axis++) a.shape[axis] = shape[axis];
  return a;
}

/* A vector of n elements. */
FERRY_INLINE ferry_array ferry_vector(const void *data, int type, int64_t n) { return ferry_dense(data, type, 1, &n); }

/* ---- Comms -------------------------------------------------------------------------------------------------------- */

enum ferry_device {
  FERRY_DEVICE_DEFAULT = 0, /* follows the environment's FERRY_DEVICE, and without that is FERRY_DEVICE_AUTO */
  FERRY_DEVICE_AUTO,        /* FERRY_DEVICE_CUDA where there is a GPU, and otherwise the CPU */
  FERRY_DEVICE_CPU,
  FERRY_DEVICE_CUDA, /* the calling thread's CUDA context or, if it has none, a GPU by the rank's number on its node */
  FERRY_DEVICE_GPU0  /* plus n: the primary context of GPU n */
};

enum ferry_route {
  FERRY_ROUTE_DEFAULT = 0, /* follows the environment's FERRY_ROUTE, and without that is FERRY_ROUTE_AUTO */
  FERRY_ROUTE_AUTO,        /* the best for each peer */
  FERRY_ROUTE_DIRECT,      /* CUDA IPC or shared memory */
  FERRY_ROUTE_AWARE,       /* a CUDA-aware MPI */
  FERRY_ROUTE_STAGED,      /* through host buffers */
  FERRY_ROUTE_SELF,        /* from a rank to itself. It is reported, never forced */
  FERRY_ROUTE_NCCL         /* through NCCL */
};

typedef struct ferry_options {
  size_t size;
  int32_t device; /* a ferry_device */
  int32_t route;  /* a ferry_route to force, the same on all ranks */
} ferry_options;

/* A Comm of all ranks that mpirun or srun has started, or else of this process alone. It starts MPI if that is needed and
 * nobody has. The first call is collective, and only its options count; they may be NULL. End with ferry_finalize. */
int ferry_comm_world(const ferry_options *options, ferry_comm *comm);

/* Undoes ferry_comm_world, and finalises MPI if that started it. It is collective, and serves the other ranks until they
 * have called it too. Without such a Comm it does nothing. */
int ferry_finalize(void);

/* A Comm on a duplicate of the program's communicator, given as MPI_Comm_c2f(communicator). It is collective. Below
 * MPI_THREAD_MULTIPLE, other threads must not call MPI during a call of Ferry's, and tasks cannot leave a node. */
int ferry_comm_from_mpi(int communicator, const ferry_options *options, ferry_comm *comm);

/* A Comm of the ranks that pass one color, in order of key. It is collective. A negative color gives NULL. */
int ferry_comm_split(ferry_comm comm, int color, int key, ferry_comm *part);

/* This rank's number, from 0; the number of ranks; and the number of this rank's GPU, or -1 on the CPU. */
int ferry_comm_rank(ferry_comm comm, int *rank);
int ferry_comm_size(ferry_comm comm, int *size);
int ferry_comm_gpu(ferry_comm comm, int *gpu);

/* Returns once all ranks have called it. It is collective, and does not wait for a stream. */
int ferry_barrier(ferry_comm comm);

/* ---- Streams ------------------------------------------------------------------------------------------------------ */

/* Orders the later calls on a Comm, plan, exchange or task with a cudaStream_t. An operation sees the work that was
 * queued there before it started, and its results are complete for work that is queued after its wait.
 *
 * A Comm starts on the default stream, NULL, and any other handle on the stream of what it was made from. An exchange or a
 * task is fastest on the stream that it was made on; events join any other to that. Keep a stream until the handles that
 * have been on it are closed. */
int ferry_set_stream(void *handle, void *stream);

/* Waits for the stream of a Comm, plan, exchange or task. It fails if a task on that stream has. */
int ferry_sync(void *handle);

/* ---- Collectives -------------------------------------------------------------------------------------------------- */

/* All of these are collective. The arrays of a reduction are identical or disjoint, and its op is not FERRY_REPLACE. */

/* Combines the ranks' src, element by element, into every rank's dst. */
int ferry_allreduce(ferry_comm comm, const ferry_array *dst, const ferry_array *src, int op);
/* Starts the same, from src as it is now. */
int ferry_allreduce_start(ferry_comm comm, const ferry_array *dst, const ferry_array *src, int op, ferry_request *request);
/* Makes a task of the same. */
int ferry_allreduce_task(ferry_comm comm, const ferry_array *dst, const ferry_array *src, int op, ferry_task *task);
/* The same into root's dst. The other ranks' is ignored, and may be NULL. */
int ferry_reduce(ferry_comm comm, const ferry_array *dst, const ferry_array *src, int op, int root);
/* The same, leaving each rank as many elements of the result, in rank order, as its dst has. */
int ferry_reduce_scatter(ferry_comm comm, const ferry_array *dst, const ferry_array *src, int op);
/* The same over the ranks up to this one. */
int ferry_scan(ferry_comm comm, const ferry_array *dst, const ferry_array *src, int op);
/* The same over the ranks before this one. It leaves the dst of rank 0 alone. */
int ferry_exscan(ferry_comm comm, const ferry_array *dst, const ferry_array *src, int op);

/* Copies root's array into every other rank's. */
int ferry_bcast(ferry_comm comm, const ferry_array *array, int root);
/* Copies each rank's src into its equal share of every rank's dst. */
int ferry_allgather(ferry_comm comm, const ferry_array *dst, const ferry_array *src);

/* ---- Plans -------------------------------------------------------------------------------------------------------- */

/* Every call that makes a plan is collective, except ferry_plan_reverse.
 *
 * A list is an array of FERRY_INT32 or FERRY_INT64 in any memory, taken in row-major order. Ranks count from 0, and a
 * negative one leaves its item out. */

enum ferry_send_type {
  FERRY_SEND_DEFAULT = 0, /* the best route for each peer */
  FERRY_SEND_ISEND,       /* messages to all peers at once */
  FERRY_SEND_SEND,        /* to one peer at a time, for the least memory */
  FERRY_SEND_ALLTOALL,    /* MPI's all-to-all-v */
  FERRY_SEND_NEIGHBOR,    /* MPI's neighbourhood collective */
  FERRY_SEND_ALL_TO_FEW,  /* through aggregators, for many senders and few receivers */
  FERRY_SEND_NODE_AWARE,  /* one message for each pair of nodes */
  FERRY_SEND_TUNED        /* whichever of those a bind finds fastest */
};

/* The same on all ranks. NULL stands for the defaults. */
typedef struct ferry_plan_options {
  size_t size;
  int32_t send_type;     /* a ferry_send_type */
  int32_t allow_missing; /* ferry_plan_from_ids leaves alone the slots of IDs that nobody owns */
  int64_t base;          /* the number of the first slot or position in a list: 0, or 1 as in Fortran */
} ferry_plan_options;

/* Sends item i to rank dest[i]. Items arrive ordered by source rank, and then in the sender's order. */
int ferry_plan_from_sends(ferry_comm comm, const ferry_array *dest, const ferry_plan_options *options, ferry_plan *plan);
/* Sends the first counts[0] items to rank 0, the next counts[1] to rank 1, and so on. */
int ferry_plan_from_counts(ferry_comm comm, const ferry_array *counts, const ferry_plan_options *options, ferry_plan *plan);
/* Destination item i is source item slots[i] of rank owners[i]. This rank has num_src source items. */
int ferry_plan_from_recvs(ferry_comm comm, int64_t num_src, const ferry_array *owners, const ferry_array *slots,
                          const ferry_plan_options *options, ferry_plan *plan);
/* Destination item i is the source item with the ID wanted[i], whoever owns it. This rank's have the IDs owned. */
int ferry_plan_from_ids(ferry_comm comm, const ferry_array *owned, const ferry_array *wanted,
                        const ferry_plan_options *options, ferry_plan *plan);

/* Edge i takes source item slots[i] to rank dest[i], so one item can go to many ranks. */
int ferry_plan_from_edges(ferry_comm comm, int64_t num_src, const ferry_array *slots, const ferry_array *dest,
                          const ferry_plan_options *options, ferry_plan *plan);
/* Sets each item to the combination of all items with its ID, on any ranks. A negative ID takes no part. */
int ferry_plan_from_shared(ferry_comm comm, const ferry_array *ids, const ferry_plan_options *options, ferry_plan *plan);
/* Sends item i to rank dest[i], where items with one key meet in one slot. See ferry_plan_keys. */
int ferry_plan_from_keys(ferry_comm comm, const ferry_array *dest, const ferry_array *keys,
                         const ferry_plan_options *options, ferry_plan *plan);
/* Numbers the distinct IDs of all ranks from base, without gaps. It is collective. The list numbers gets each item's, or
 * base - 1 for a negative ID. The list owned gets 1 for the first item of an ID among all ranks, and 0 for its copies. */
int ferry_number(ferry_comm comm, const ferry_array *numbers, const ferry_array *owned, int64_t *total,
                 const ferry_array *ids, int64_t base);

/* These share out the ranks' items, joined in rank order. The first three keep that order. */

/* Evenly. This rank has have items. */
int ferry_plan_even(ferry_comm comm, int64_t have, const ferry_plan_options *options, ferry_plan *plan);
/* So that this rank gets want items. */
int ferry_plan_by_count(ferry_comm comm, int64_t have, int64_t want, const ferry_plan_options *options, ferry_plan *plan);
/* So that the sums of a list of weights are near equal. */
int ferry_plan_by_weight(ferry_comm comm, const ferry_array *weights, const ferry_plan_options *options, ferry_plan *plan);
/* Evenly, in a stable order of keys: integers or floats of 32 or 64 bits, in the shape [n], or [n, k] for k words each. */
int ferry_plan_by_key(ferry_comm comm, const ferry_array *keys, const ferry_plan_options *options, ferry_plan *plan);
/* So that a rank gets the keys from its splitter, which is one key, up to the next rank's. They are not sorted. */
int ferry_plan_by_splitter(ferry_comm comm, const ferry_array *keys, const ferry_array *splitter,
                           const ferry_plan_options *options, ferry_plan *plan);
/* So that destination item i is the one at position index[i]. */
int ferry_plan_by_index(ferry_comm comm, int64_t have, const ferry_array *index, const ferry_plan_options *options,
                        ferry_plan *plan);

enum ferry_side { FERRY_DST = 0, FERRY_SRC = 1 };

/* The same edges, turned round. It works until plan is closed. */
int ferry_plan_reverse(ferry_plan plan, ferry_plan *reverse);
/* The work of first and then of next, in one exchange. */
int ferry_plan_then(ferry_plan first, ferry_plan next, ferry_plan *both);
/* Only the edges at a list of slots of one side, which count in row-major order. */
int ferry_plan_restrict(ferry_plan plan, int side, const ferry_array *slots, ferry_plan *restricted);
/* The same edges, each with a destination slot of its own: by their slots in plan, and then as they would combine. */
int ferry_plan_spread(ferry_plan plan, ferry_plan *spread);
/* The plan for items of the list src_lengths, laid end to end. The list dst_lengths gets the lengths that arrive. */
int ferry_plan_expand(ferry_plan plan, const ferry_array *dst_lengths, const ferry_array *src_lengths, ferry_plan *expanded);

/* The shape that the arrays of one side start with. Their further axes are the values of one item. */
int ferry_plan_shape(ferry_plan plan, int side, int *ndim, int64_t shape[FERRY_MAX_AXES]);
/* Fills a list with the number of edges that reach each destination slot. */
int ferry_plan_degrees(ferry_plan plan, const ferry_array *degrees);
/* Fills a list with the key of each destination slot of a plan from ferry_plan_from_keys. They ascend. */
int ferry_plan_keys(ferry_plan plan, const ferry_array *keys);

/* ---- Grids -------------------------------------------------------------------------------------------------------- */

/* Everything here is by global axis. Only a rank's array, and so a plan's shape, has its axes in memory order. */

/* Cuts an array of ndim axes into blocks for a number of ranks, which count row-major over the blocks.
 *
 * parts has the number of blocks along each axis. Where that is 0, or all through if it is NULL, Ferry picks it for the
 * least surface; if it picks none, ranks that are left over hold nothing. order lists the axes from slowest to fastest in
 * memory; NULL is 0, 1, 2... cuts lists where each part of axis 0 starts, then each of axis 1, and so on; NULL gives
 * near-equal parts. */
int ferry_layout_create(int ndim, const int64_t *shape, const int64_t *parts, const int64_t *order, const int64_t *cuts,
                        int ranks, ferry_layout *layout);
/* The layout of a field on faces, edges or nodes. It has one point more along each axis whose flag is not 0. */
int ferry_layout_staggered(ferry_layout layout, const int64_t *flags, ferry_layout *staggered);
/* The layout of a grid that is coarser by a factor along each axis, and whose blocks line up with these. */
int ferry_layout_coarsened(ferry_layout layout, const int64_t *factors, ferry_layout *coarse);
/* The global extents, and the number of blocks along each axis. */
int ferry_layout_shape(ferry_layout layout, int *ndim, int64_t shape[FERRY_MAX_AXES], int64_t parts[FERRY_MAX_AXES]);

/* A box of a global array, and how it lies in memory. */
typedef struct ferry_block {
  size_t size;
  int64_t ndim;
  int64_t start[FERRY_MAX_AXES];
  int64_t extent[FERRY_MAX_AXES];
  int64_t order[FERRY_MAX_AXES]; /* the axes from slowest to fastest. If all are 0, that is 0, 1, 2... */
} ferry_block;

/* Fills in the block of a rank. Set its size first. */
int ferry_layout_block(ferry_layout layout, int rank, ferry_block *block);

typedef struct ferry_halo {
  size_t size;
  int64_t low[FERRY_MAX_AXES];  /* the layers of ghosts before the block */
  int64_t high[FERRY_MAX_AXES]; /* and after it */
  int64_t periodic[FERRY_MAX_AXES];
  int32_t corners; /* fills edges and corners too, not only faces */
  int32_t walls;   /* also passes on, along the other axes, the ghosts that the solver has set beyond a wall */
} ferry_halo;

/* Fills the ghosts round each block. Source and destination are one padded array. Ghosts beyond a wall are left alone. */
int ferry_plan_halo(ferry_comm comm, ferry_layout layout, const ferry_halo *halo, const ferry_plan_options *options,
                    ferry_plan *plan);
/* Takes an array from one layout to another. */
int ferry_plan_transpose(ferry_comm comm, ferry_layout to, ferry_layout from, const ferry_plan_options *options,
                         ferry_plan *plan);
/* The same from any block on each rank to any other. Each rank passes its own. */
int ferry_plan_transpose_blocks(ferry_comm comm, const ferry_block *to, const ferry_block *from,
                                const ferry_plan_options *options, ferry_plan *plan);

/* Describes the blocks of all ranks, which may leave gaps, overlap, and reach past a periodic edge. starts and extents have
 * ndim numbers for each block, and ranks has one. periodic and ghosts, the layers on each side, may be NULL. A rank keeps
 * its blocks with their ghosts end to end in one vector, in this order and each row-major. */
int ferry_patches_create(int ndim, const int64_t *shape, const int64_t *periodic, const int64_t *ghosts, int64_t blocks,
                         const int64_t *starts, const int64_t *extents, const int64_t *ranks, ferry_patches *patches);
/* The length of a rank's vector and, unless offsets is NULL, where each of that rank's blocks starts in it. */
int ferry_patches_offsets(ferry_patches patches, int rank, int64_t *length, int64_t *offsets);

/* Gives each ghost the value of the first block that holds its point, if any does. */
int ferry_plan_patch_fill(ferry_comm comm, ferry_patches patches, const ferry_plan_options *options, ferry_plan *plan);
/* Does the same for the cells, not the ghosts, of other blocks. */
int ferry_plan_patch_copy(ferry_comm comm, ferry_patches to, ferry_patches from, const ferry_plan_options *options,
                          ferry_plan *plan);
/* Sets each cell to the combination of all cells that hold its point. */
int ferry_plan_patch_shared(ferry_comm comm, ferry_patches patches, const ferry_plan_options *options, ferry_plan *plan);

/* ---- Exchanges ---------------------------------------------------------------------------------------------------- */

/* An exchange combines the items of src into the slots of dst, along a plan's edges. The two have one type, and may share
 * memory as in memmove. A slot that no edge reaches is left alone. The calls that make or run one are collective. */

/* One of several pairs of arrays that travel in the same messages. */
typedef struct ferry_field {
  size_t size;
  const ferry_array *dst;
  const ferry_array *src;
  int32_t op;                 /* a ferry_op */
  int32_t narrow;             /* FERRY_FLOAT64 and FERRY_COMPLEX128 travel at half their width */
  ferry_plan on;              /* if not NULL, the field follows this plan, of the same Comm, in place of the call's */
  const ferry_array *fetched; /* if not NULL, gets for each source item what its slot held just before it */
} ferry_field;

/* Runs one exchange, and is done with the arrays when it returns. */
int ferry_run(ferry_plan plan, const ferry_array *dst, const ferry_array *src, int op);
int ferry_run_fields(ferry_plan plan, const ferry_field *fields, int count);
/* Starts one. A wrong array is an error of the request. */
int ferry_start_fields(ferry_plan plan, const ferry_field *fields, int count, ferry_request *request);

/* Waits for a request, or says whether it has ended. They are local, and can be repeated. Close the request afterwards. */
int ferry_request_wait(ferry_request request);
int ferry_request_test(ferry_request request, int *ended);

/* Fixes the arrays once, for the exchange that a solver repeats. This is the fast path. It moves no data. */
int ferry_bind(ferry_plan plan, const ferry_array *dst, const ferry_array *src, int op, ferry_exchange *exchange);
int ferry_bind_fields(ferry_plan plan, const ferry_field *fields, int count, ferry_exchange *exchange);

/* Runs a round, or its two halves. Between those, leave alone the slots that are on edges. */
int ferry_exchange_run(ferry_exchange exchange);
int ferry_exchange_start(ferry_exchange exchange);
int ferry_exchange_wait(ferry_exchange exchange);
/* ferry_exchange_wait without the waiting. */
int ferry_exchange_test(ferry_exchange exchange, int *ended);

/* One message of each round, or a rank's copy to itself. */
typedef struct ferry_message {
  size_t size;
  int32_t rank;       /* at the other end */
  int32_t route;      /* a ferry_route */
  int64_t bytes;
  const char *reason; /* for that route. It is valid as long as the text of ferry_describe */
} ferry_message;

/* Counts the messages that leave FERRY_SRC or reach FERRY_DST, and fills in one of them. Set its size first. */
int ferry_exchange_messages(ferry_exchange exchange, int side, int *count);
int ferry_exchange_message(ferry_exchange exchange, int side, int index, ferry_message *message);

/* ---- Tasks -------------------------------------------------------------------------------------------------------- */

/* A stream runs a task's round as it runs a kernel, and a capture of that stream records it. On a GPU the arrays are in
 * device or pinned memory. On the CPU a round runs at once. Ranks queue the tasks that they share in one order. All of
 * these but ferry_task_status are collective. */

int ferry_make_task(ferry_plan plan, const ferry_array *dst, const ferry_array *src, int op, ferry_task *task);
int ferry_make_task_fields(ferry_plan plan, const ferry_field *fields, int count, ferry_task *task);

/* Queues a round, or its two halves. Kernels that are queued between those overlap it. */
int ferry_task_enqueue(ferry_task task);
int ferry_task_enqueue_start(ferry_task task);
int ferry_task_enqueue_wait(ferry_task task);

/* Returns the task's failure, if it has any, and never waits. When a peer fails, queued rounds end with unspecified
 * results. So ask this after waiting for the stream by any means but ferry_sync. */
int ferry_task_status(ferry_task task);

#ifdef __cplusplus
}
#endif

#endif
