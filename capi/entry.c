//go:build linux && cgo

// The functions of ferry.h, each of which calls its twin in Go.
//
// Handles and streams cross as integers. Go would stop the process if it found a small one in a pointer.

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "_cgo_export.h"

#define GO(twin)                               \
  struct frame call;                           \
  int refused = thread_enter(&call, __func__); \
  return refused ? refused : thread_leave(&call, twin)

// MAKE is GO for a call that makes a handle.
#define MAKE(made, twin)  \
  if (made) *made = NULL; \
  GO(twin)

#define H(handle) ((uintptr_t)(handle))
#define OUT(made) ((uintptr_t *)(made))

void ferry_abort(const char *message) {
  struct frame call;
  message = strdup(message ? message : ferry_error_message()); // a refusal would replace the last failure
  fflush(NULL);
  if (thread_enter(&call, __func__) == FERRY_OK) goAbort(message);
  fprintf(stderr, "ferry: %s\n", message);
  _exit(1);
}

int ferry_refuse(void *handle, const char *reason) { GO(goRefuse(H(handle), reason)); }
int ferry_close(void *handle) { GO(goClose(H(handle))); }
int ferry_in_use(void *handle, int *in_use) { GO(goInUse(H(handle), in_use)); }
int ferry_describe(void *handle, const char **text) { GO(goDescribe(H(handle), text)); }
int ferry_comm_world(const ferry_options *options, ferry_comm *comm) { MAKE(comm, goCommWorld(options, OUT(comm))); }
int ferry_finalize(void) { GO(goFinalize()); }

int ferry_comm_from_mpi(int communicator, const ferry_options *options, ferry_comm *comm) {
  MAKE(comm, goCommFromMPI(communicator, options, OUT(comm)));
}

int ferry_comm_split(ferry_comm comm, int color, int key, ferry_comm *part) {
  MAKE(part, goCommSplit(H(comm), color, key, OUT(part)));
}

int ferry_comm_rank(ferry_comm comm, int *rank) { GO(goCommRank(H(comm), rank)); }
int ferry_comm_size(ferry_comm comm, int *size) { GO(goCommSize(H(comm), size)); }
int ferry_comm_gpu(ferry_comm comm, int *gpu) { GO(goCommGPU(H(comm), gpu)); }
int ferry_barrier(ferry_comm comm) { GO(goBarrier(H(comm))); }
int ferry_set_stream(void *handle, void *stream) { GO(goSetStream(H(handle), H(stream))); }
int ferry_sync(void *handle) { GO(goSync(H(handle))); }

int ferry_allreduce(ferry_comm comm, const ferry_array *dst, const ferry_array *src, int op) {
  GO(goAllreduce(H(comm), dst, src, op));
}

int ferry_allreduce_start(ferry_comm comm, const ferry_array *dst, const ferry_array *src, int op, ferry_request *request) {
  MAKE(request, goAllreduceStart(H(comm), dst, src, op, OUT(request)));
}

int ferry_allreduce_task(ferry_comm comm, const ferry_array *dst, const ferry_array *src, int op, ferry_task *task) {
  MAKE(task, goAllreduceTask(H(comm), dst, src, op, OUT(task)));
}

int ferry_reduce(ferry_comm comm, const ferry_array *dst, const ferry_array *src, int op, int root) {
  GO(goReduce(H(comm), dst, src, op, root));
}

int ferry_reduce_scatter(ferry_comm comm, const ferry_array *dst, const ferry_array *src, int op) {
  GO(goReduceScatter(H(comm), dst, src, op));
}

int ferry_scan(ferry_comm comm, const ferry_array *dst, const ferry_array *src, int op) {
  GO(goScan(H(comm), dst, src, op));
}

int ferry_exscan(ferry_comm comm, const ferry_array *dst, const ferry_array *src, int op) {
  GO(goExscan(H(comm), dst, src, op));
}

int ferry_bcast(ferry_comm comm, const ferry_array *array, int root) { GO(goBcast(H(comm), array, root)); }
int ferry_allgather(ferry_comm comm, const ferry_array *dst, const ferry_array *src) { GO(goAllgather(H(comm), dst, src)); }

int ferry_plan_from_sends(ferry_comm comm, const ferry_array *dest, const ferry_plan_options *options, ferry_plan *plan) {
  MAKE(plan, goPlanFromSends(H(comm), dest, options, OUT(plan)));
}

int ferry_plan_from_counts(ferry_comm comm, const ferry_array *counts, const ferry_plan_options *options, ferry_plan *plan) {
  MAKE(plan, goPlanFromCounts(H(comm), counts, options, OUT(plan)));
}

int ferry_plan_from_recvs(ferry_comm comm, int64_t num_src, const ferry_array *owners, const ferry_array *slots,
                          const ferry_plan_options *options, ferry_plan *plan) {
  MAKE(plan, goPlanFromRecvs(H(comm), num_src, owners, slots, options, OUT(plan)));
}

int ferry_plan_from_ids(ferry_comm comm, const ferry_array *owned, const ferry_array *wanted,
                        const ferry_plan_options *options, ferry_plan *plan) {
  MAKE(plan, goPlanFromIDs(H(comm), owned, wanted, options, OUT(plan)));
}

int ferry_plan_from_edges(ferry_comm comm, int64_t num_src, const ferry_array *slots, const ferry_array *dest,
                          const ferry_plan_options *options, ferry_plan *plan) {
  MAKE(plan, goPlanFromEdges(H(comm), num_src, slots, dest, options, OUT(plan)));
}

int ferry_plan_from_shared(ferry_comm comm, const ferry_array *ids, const ferry_plan_options *options, ferry_plan *plan) {
  MAKE(plan, goPlanFromShared(H(comm), ids, options, OUT(plan)));
}

int ferry_plan_from_keys(ferry_comm comm, const ferry_array *dest, const ferry_array *keys,
                         const ferry_plan_options *options, ferry_plan *plan) {
  MAKE(plan, goPlanFromKeys(H(comm), dest, keys, options, OUT(plan)));
}

int ferry_number(ferry_comm comm, const ferry_array *numbers, const ferry_array *owned, int64_t *total,
                 const ferry_array *ids, int64_t base) {
  GO(goNumber(H(comm), numbers, owned, total, ids, base));
}

int ferry_plan_even(ferry_comm comm, int64_t have, const ferry_plan_options *options, ferry_plan *plan) {
  MAKE(plan, goPlanEven(H(comm), have, options, OUT(plan)));
}

int ferry_plan_by_count(ferry_comm comm, int64_t have, int64_t want, const ferry_plan_options *options, ferry_plan *plan) {
  MAKE(plan, goPlanByCount(H(comm), have, want, options, OUT(plan)));
}

int ferry_plan_by_weight(ferry_comm comm, const ferry_array *weights, const ferry_plan_options *options, ferry_plan *plan) {
  MAKE(plan, goPlanByWeight(H(comm), weights, options, OUT(plan)));
}

int ferry_plan_by_key(ferry_comm comm, const ferry_array *keys, const ferry_plan_options *options, ferry_plan *plan) {
  MAKE(plan, goPlanByKey(H(comm), keys, options, OUT(plan)));
}

int ferry_plan_by_splitter(ferry_comm comm, const ferry_array *keys, const ferry_array *splitter,
                           const ferry_plan_options *options, ferry_plan *plan) {
  MAKE(plan, goPlanBySplitter(H(comm), keys, splitter, options, OUT(plan)));
}

int ferry_plan_by_index(ferry_comm comm, int64_t have, const ferry_array *index, const ferry_plan_options *options,
                        ferry_plan *plan) {
  MAKE(plan, goPlanByIndex(H(comm), have, index, options, OUT(plan)));
}

int ferry_plan_reverse(ferry_plan plan, ferry_plan *reverse) { MAKE(reverse, goPlanReverse(H(plan), OUT(reverse))); }

int ferry_plan_then(ferry_plan first, ferry_plan next, ferry_plan *both) {
  MAKE(both, goPlanThen(H(first), H(next), OUT(both)));
}

int ferry_plan_restrict(ferry_plan plan, int side, const ferry_array *slots, ferry_plan *restricted) {
  MAKE(restricted, goPlanRestrict(H(plan), side, slots, OUT(restricted)));
}

int ferry_plan_spread(ferry_plan plan, ferry_plan *spread) { MAKE(spread, goPlanSpread(H(plan), OUT(spread))); }

int ferry_plan_expand(ferry_plan plan, const ferry_array *dst_lengths, const ferry_array *src_lengths,
                      ferry_plan *expanded) {
  MAKE(expanded, goPlanExpand(H(plan), dst_lengths, src_lengths, OUT(expanded)));
}

int ferry_plan_shape(ferry_plan plan, int side, int *ndim, int64_t shape[FERRY_MAX_AXES]) {
  GO(goPlanShape(H(plan), side, ndim, shape));
}

int ferry_plan_degrees(ferry_plan plan, const ferry_array *degrees) { GO(goPlanDegrees(H(plan), degrees)); }
int ferry_plan_keys(ferry_plan plan, const ferry_array *keys) { GO(goPlanKeys(H(plan), keys)); }

int ferry_layout_create(int ndim, const int64_t *shape, const int64_t *parts, const int64_t *order, const int64_t *cuts,
                        int ranks, ferry_layout *layout) {
  MAKE(layout, goLayoutCreate(ndim, shape, parts, order, cuts, ranks, OUT(layout)));
}

int ferry_layout_staggered(ferry_layout layout, const int64_t *flags, ferry_layout *staggered) {
  MAKE(staggered, goLayoutStaggered(H(layout), flags, OUT(staggered)));
}

int ferry_layout_coarsened(ferry_layout layout, const int64_t *factors, ferry_layout *coarse) {
  MAKE(coarse, goLayoutCoarsened(H(layout), factors, OUT(coarse)));
}

int ferry_layout_shape(ferry_layout layout, int *ndim, int64_t shape[FERRY_MAX_AXES], int64_t parts[FERRY_MAX_AXES]) {
  GO(goLayoutShape(H(layout), ndim, shape, parts));
}

int ferry_layout_block(ferry_layout layout, int rank, ferry_block *block) { GO(goLayoutBlock(H(layout), rank, block)); }

int ferry_plan_halo(ferry_comm comm, ferry_layout layout, const ferry_halo *halo, const ferry_plan_options *options,
                    ferry_plan *plan) {
  MAKE(plan, goPlanHalo(H(comm), H(layout), halo, options, OUT(plan)));
}

int ferry_plan_transpose(ferry_comm comm, ferry_layout to, ferry_layout from, const ferry_plan_options *options,
                         ferry_plan *plan) {
  MAKE(plan, goPlanTranspose(H(comm), H(to), H(from), options, OUT(plan)));
}

int ferry_plan_transpose_blocks(ferry_comm comm, const ferry_block *to, const ferry_block *from,
                                const ferry_plan_options *options, ferry_plan *plan) {
  MAKE(plan, goPlanTransposeBlocks(H(comm), to, from, options, OUT(plan)));
}

int ferry_patches_create(int ndim, const int64_t *shape, const int64_t *periodic, const int64_t *ghosts, int64_t blocks,
                         const int64_t *starts, const int64_t *extents, const int64_t *ranks, ferry_patches *patches) {
  MAKE(patches, goPatchesCreate(ndim, shape, periodic, ghosts, blocks, starts, extents, ranks, OUT(patches)));
}

int ferry_patches_offsets(ferry_patches patches, int rank, int64_t *length, int64_t *offsets) {
  GO(goPatchesOffsets(H(patches), rank, length, offsets));
}

int ferry_plan_patch_fill(ferry_comm comm, ferry_patches patches, const ferry_plan_options *options, ferry_plan *plan) {
  MAKE(plan, goPlanPatchFill(H(comm), H(patches), options, OUT(plan)));
}

int ferry_plan_patch_copy(ferry_comm comm, ferry_patches to, ferry_patches from, const ferry_plan_options *options,
                          ferry_plan *plan) {
  MAKE(plan, goPlanPatchCopy(H(comm), H(to), H(from), options, OUT(plan)));
}

int ferry_plan_patch_shared(ferry_comm comm, ferry_patches patches, const ferry_plan_options *options, ferry_plan *plan) {
  MAKE(plan, goPlanPatchShared(H(comm), H(patches), options, OUT(plan)));
}

int ferry_run(ferry_plan plan, const ferry_array *dst, const ferry_array *src, int op) {
  ferry_field field = {sizeof field, dst, src, op};
  GO(goRunFields(H(plan), &field, 1));
}

int ferry_run_fields(ferry_plan plan, const ferry_field *fields, int count) { GO(goRunFields(H(plan), fields, count)); }

int ferry_start_fields(ferry_plan plan, const ferry_field *fields, int count, ferry_request *request) {
  MAKE(request, goStartFields(H(plan), fields, count, OUT(request)));
}

int ferry_request_wait(ferry_request request) { GO(goRequestWait(H(request))); }
int ferry_request_test(ferry_request request, int *ended) { GO(goRequestTest(H(request), ended)); }

int ferry_bind(ferry_plan plan, const ferry_array *dst, const ferry_array *src, int op, ferry_exchange *exchange) {
  ferry_field field = {sizeof field, dst, src, op};
  MAKE(exchange, goBindFields(H(plan), &field, 1, OUT(exchange)));
}

int ferry_bind_fields(ferry_plan plan, const ferry_field *fields, int count, ferry_exchange *exchange) {
  MAKE(exchange, goBindFields(H(plan), fields, count, OUT(exchange)));
}

int ferry_exchange_run(ferry_exchange exchange) { GO(goExchangeRun(H(exchange))); }
int ferry_exchange_start(ferry_exchange exchange) { GO(goExchangeStart(H(exchange))); }
int ferry_exchange_wait(ferry_exchange exchange) { GO(goExchangeWait(H(exchange))); }
int ferry_exchange_test(ferry_exchange exchange, int *ended) { GO(goExchangeTest(H(exchange), ended)); }

int ferry_exchange_messages(ferry_exchange exchange, int side, int *count) {
  GO(goExchangeMessages(H(exchange), side, count));
}

int ferry_exchange_message(ferry_exchange exchange, int side, int index, ferry_message *message) {
  GO(goExchangeMessage(H(exchange), side, index, message));
}

int ferry_make_task(ferry_plan plan, const ferry_array *dst, const ferry_array *src, int op, ferry_task *task) {
  ferry_field field = {sizeof field, dst, src, op};
  MAKE(task, goMakeTaskFields(H(plan), &field, 1, OUT(task)));
}

int ferry_make_task_fields(ferry_plan plan, const ferry_field *fields, int count, ferry_task *task) {
  MAKE(task, goMakeTaskFields(H(plan), fields, count, OUT(task)));
}

int ferry_task_enqueue(ferry_task task) { GO(goTaskEnqueue(H(task))); }
int ferry_task_enqueue_start(ferry_task task) { GO(goTaskEnqueueStart(H(task))); }
int ferry_task_enqueue_wait(ferry_task task) { GO(goTaskEnqueueWait(H(task))); }
int ferry_task_status(ferry_task task) { GO(goTaskStatus(H(task))); }
