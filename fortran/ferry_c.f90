! The structs and functions of ferry.h, for the module ferry. Programs use that one.
module ferry_c
  use, intrinsic :: iso_c_binding
  implicit none

  integer, parameter :: FERRY_MAX_AXES = 8

  type, bind(c) :: c_array
    integer(c_size_t) :: size
    type(c_ptr) :: data
    integer(c_int32_t) :: type, ndim
    integer(c_int64_t) :: shape(FERRY_MAX_AXES), strides(FERRY_MAX_AXES), flags
    type(c_ptr) :: refusal
  end type

  type, bind(c) :: c_options
    integer(c_size_t) :: size = 0
    integer(c_int32_t) :: device = 0, route = 0
  end type

  type, bind(c) :: c_plan_options
    integer(c_size_t) :: size = 0
    integer(c_int32_t) :: send_type = 0, allow_missing = 0
    integer(c_int64_t) :: base = 1
  end type

  type, bind(c) :: c_block
    integer(c_size_t) :: size = 0
    integer(c_int64_t) :: ndim = 0, start(FERRY_MAX_AXES) = 0, extent(FERRY_MAX_AXES) = 0, order(FERRY_MAX_AXES) = 0
  end type

  type, bind(c) :: c_halo
    integer(c_size_t) :: size = 0
    integer(c_int64_t) :: low(FERRY_MAX_AXES) = 0, high(FERRY_MAX_AXES) = 0, periodic(FERRY_MAX_AXES) = 0
    integer(c_int32_t) :: corners = 0, walls = 0
  end type

  type, bind(c) :: c_field
    integer(c_size_t) :: size
    type(c_ptr) :: dst, src
    integer(c_int32_t) :: op, narrow
    type(c_ptr) :: on, fetched
  end type

  type, bind(c) :: c_message
    integer(c_size_t) :: size = 0
    integer(c_int32_t) :: rank = 0, route = 0
    integer(c_int64_t) :: bytes = 0
    type(c_ptr) :: reason = c_null_ptr
  end type

  interface
    type(c_array) function described(x) bind(c, name='ferry_cfi_array')
      import
      type(*), target :: x(..)
    end function

    integer(c_int) function c_refuse(handle, reason) bind(c, name='ferry_refuse')
      import
      type(c_ptr), value :: handle
      character(kind=c_char), intent(in) :: reason(*)
    end function

    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function

    type(c_ptr) function c_error_message() bind(c, name='ferry_error_message')
      import
    end function

    !> The rank at fault in this thread's last failure, or -1.
    integer(c_int) function ferry_error_rank() bind(c)
      import
    end function

    subroutine c_abort(message) bind(c, name='ferry_abort')
      import
      character(kind=c_char), intent(in), optional :: message(*)
    end subroutine

    integer(c_int) function c_close(handle) bind(c, name='ferry_close')
      import
      type(c_ptr), value :: handle
    end function

    integer(c_int) function c_in_use(handle, in_use) bind(c, name='ferry_in_use')
      import
      type(c_ptr), value :: handle
      integer(c_int), intent(inout) :: in_use
    end function

    integer(c_int) function c_describe(handle, text) bind(c, name='ferry_describe')
      import
      type(c_ptr), value :: handle
      type(c_ptr), intent(out) :: text
    end function

    integer(c_int) function c_comm_world(options, comm) bind(c, name='ferry_comm_world')
      import
      type(c_options), intent(in) :: options
      type(c_ptr), intent(out) :: comm
    end function

    integer(c_int) function c_finalize() bind(c, name='ferry_finalize')
      import
    end function

    integer(c_int) function c_comm_from_mpi(communicator, options, comm) bind(c, name='ferry_comm_from_mpi')
      import
      integer(c_int), value :: communicator
      type(c_options), intent(in) :: options
      type(c_ptr), intent(out) :: comm
    end function

    integer(c_int) function c_comm_split(comm, color, key, part) bind(c, name='ferry_comm_split')
      import
      type(c_ptr), value :: comm
      integer(c_int), value :: color, key
      type(c_ptr), intent(out) :: part
    end function

    integer(c_int) function c_comm_rank(comm, rank) bind(c, name='ferry_comm_rank')
      import
      type(c_ptr), value :: comm
      integer(c_int), intent(inout) :: rank
    end function

    integer(c_int) function c_comm_size(comm, size) bind(c, name='ferry_comm_size')
      import
      type(c_ptr), value :: comm
      integer(c_int), intent(inout) :: size
    end function

    integer(c_int) function c_comm_gpu(comm, gpu) bind(c, name='ferry_comm_gpu')
      import
      type(c_ptr), value :: comm
      integer(c_int), intent(inout) :: gpu
    end function

    integer(c_int) function c_barrier(comm) bind(c, name='ferry_barrier')
      import
      type(c_ptr), value :: comm
    end function

    integer(c_int) function c_set_stream(handle, stream) bind(c, name='ferry_set_stream')
      import
      type(c_ptr), value :: handle, stream
    end function

    integer(c_int) function c_sync(handle) bind(c, name='ferry_sync')
      import
      type(c_ptr), value :: handle
    end function

    integer(c_int) function c_allreduce(comm, dst, src, op) bind(c, name='ferry_allreduce')
      import
      type(c_ptr), value :: comm
      type(c_array), intent(in) :: dst, src
      integer(c_int), value :: op
    end function

    integer(c_int) function c_allreduce_start(comm, dst, src, op, request) bind(c, name='ferry_allreduce_start')
      import
      type(c_ptr), value :: comm
      type(c_array), intent(in) :: dst, src
      integer(c_int), value :: op
      type(c_ptr), intent(out) :: request
    end function

    integer(c_int) function c_allreduce_task(comm, dst, src, op, task) bind(c, name='ferry_allreduce_task')
      import
      type(c_ptr), value :: comm
      type(c_array), intent(in) :: dst, src
      integer(c_int), value :: op
      type(c_ptr), intent(out) :: task
    end function

    integer(c_int) function c_reduce(comm, dst, src, op, root) bind(c, name='ferry_reduce')
      import
      type(c_ptr), value :: comm
      type(c_array), intent(in) :: dst, src
      integer(c_int), value :: op, root
    end function

    integer(c_int) function c_reduce_scatter(comm, dst, src, op) bind(c, name='ferry_reduce_scatter')
      import
      type(c_ptr), value :: comm
      type(c_array), intent(in) :: dst, src
      integer(c_int), value :: op
    end function

    integer(c_int) function c_scan(comm, dst, src, op) bind(c, name='ferry_scan')
      import
      type(c_ptr), value :: comm
      type(c_array), intent(in) :: dst, src
      integer(c_int), value :: op
    end function

    integer(c_int) function c_exscan(comm, dst, src, op) bind(c, name='ferry_exscan')
      import
      type(c_ptr), value :: comm
      type(c_array), intent(in) :: dst, src
      integer(c_int), value :: op
    end function

    integer(c_int) function c_bcast(comm, array, root) bind(c, name='ferry_bcast')
      import
      type(c_ptr), value :: comm
      type(c_array), intent(in) :: array
      integer(c_int), value :: root
    end function

    integer(c_int) function c_allgather(comm, dst, src) bind(c, name='ferry_allgather')
      import
      type(c_ptr), value :: comm
      type(c_array), intent(in) :: dst, src
    end function

    integer(c_int) function c_plan_from_sends(comm, dest, options, plan) bind(c, name='ferry_plan_from_sends')
      import
      type(c_ptr), value :: comm
      type(c_array), intent(in) :: dest
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_plan_from_counts(comm, counts, options, plan) bind(c, name='ferry_plan_from_counts')
      import
      type(c_ptr), value :: comm
      type(c_array), intent(in) :: counts
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_plan_from_recvs(comm, num_src, owners, slots, options, plan) bind(c, name='ferry_plan_from_recvs')
      import
      type(c_ptr), value :: comm
      integer(c_int64_t), value :: num_src
      type(c_array), intent(in) :: owners, slots
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_plan_from_ids(comm, owned, wanted, options, plan) bind(c, name='ferry_plan_from_ids')
      import
      type(c_ptr), value :: comm
      type(c_array), intent(in) :: owned, wanted
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_plan_from_edges(comm, num_src, slots, dest, options, plan) bind(c, name='ferry_plan_from_edges')
      import
      type(c_ptr), value :: comm
      integer(c_int64_t), value :: num_src
      type(c_array), intent(in) :: slots, dest
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_plan_from_shared(comm, ids, options, plan) bind(c, name='ferry_plan_from_shared')
      import
      type(c_ptr), value :: comm
      type(c_array), intent(in) :: ids
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_plan_from_keys(comm, dest, keys, options, plan) bind(c, name='ferry_plan_from_keys')
      import
      type(c_ptr), value :: comm
      type(c_array), intent(in) :: dest, keys
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_number(comm, numbers, owned, total, ids, base) bind(c, name='ferry_number')
      import
      type(c_ptr), value :: comm
      type(c_array), intent(in) :: numbers, owned, ids
      integer(c_int64_t), intent(inout) :: total
      integer(c_int64_t), value :: base
    end function

    integer(c_int) function c_plan_even(comm, have, options, plan) bind(c, name='ferry_plan_even')
      import
      type(c_ptr), value :: comm
      integer(c_int64_t), value :: have
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_plan_by_count(comm, have, want, options, plan) bind(c, name='ferry_plan_by_count')
      import
      type(c_ptr), value :: comm
      integer(c_int64_t), value :: have, want
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_plan_by_weight(comm, weights, options, plan) bind(c, name='ferry_plan_by_weight')
      import
      type(c_ptr), value :: comm
      type(c_array), intent(in) :: weights
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_plan_by_key(comm, keys, options, plan) bind(c, name='ferry_plan_by_key')
      import
      type(c_ptr), value :: comm
      type(c_array), intent(in) :: keys
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_plan_by_splitter(comm, keys, splitter, options, plan) bind(c, name='ferry_plan_by_splitter')
      import
      type(c_ptr), value :: comm
      type(c_array), intent(in) :: keys, splitter
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_plan_by_index(comm, have, index, options, plan) bind(c, name='ferry_plan_by_index')
      import
      type(c_ptr), value :: comm
      integer(c_int64_t), value :: have
      type(c_array), intent(in) :: index
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_plan_reverse(plan, reverse) bind(c, name='ferry_plan_reverse')
      import
      type(c_ptr), value :: plan
      type(c_ptr), intent(out) :: reverse
    end function

    integer(c_int) function c_plan_then(first, next, both) bind(c, name='ferry_plan_then')
      import
      type(c_ptr), value :: first, next
      type(c_ptr), intent(out) :: both
    end function

    integer(c_int) function c_plan_restrict(plan, side, slots, restricted) bind(c, name='ferry_plan_restrict')
      import
      type(c_ptr), value :: plan
      integer(c_int), value :: side
      type(c_array), intent(in) :: slots
      type(c_ptr), intent(out) :: restricted
    end function

    integer(c_int) function c_plan_spread(plan, spread) bind(c, name='ferry_plan_spread')
      import
      type(c_ptr), value :: plan
      type(c_ptr), intent(out) :: spread
    end function

    integer(c_int) function c_plan_expand(plan, dst_lengths, src_lengths, expanded) bind(c, name='ferry_plan_expand')
      import
      type(c_ptr), value :: plan
      type(c_array), intent(in) :: dst_lengths, src_lengths
      type(c_ptr), intent(out) :: expanded
    end function

    integer(c_int) function c_plan_shape(plan, side, ndim, shape) bind(c, name='ferry_plan_shape')
      import
      type(c_ptr), value :: plan
      integer(c_int), value :: side
      integer(c_int), intent(inout) :: ndim
      integer(c_int64_t), intent(inout) :: shape(*)
    end function

    integer(c_int) function c_plan_degrees(plan, degrees) bind(c, name='ferry_plan_degrees')
      import
      type(c_ptr), value :: plan
      type(c_array), intent(in) :: degrees
    end function

    integer(c_int) function c_plan_keys(plan, keys) bind(c, name='ferry_plan_keys')
      import
      type(c_ptr), value :: plan
      type(c_array), intent(in) :: keys
    end function

    integer(c_int) function c_layout_create(ndim, shape, parts, order, cuts, ranks, layout) bind(c, name='ferry_layout_create')
      import
      integer(c_int), value :: ndim, ranks
      integer(c_int64_t), intent(in), optional :: shape(*), parts(*), order(*), cuts(*)
      type(c_ptr), intent(out) :: layout
    end function

    integer(c_int) function c_layout_staggered(layout, flags, staggered) bind(c, name='ferry_layout_staggered')
      import
      type(c_ptr), value :: layout
      integer(c_int64_t), intent(in), optional :: flags(*)
      type(c_ptr), intent(out) :: staggered
    end function

    integer(c_int) function c_layout_coarsened(layout, factors, coarse) bind(c, name='ferry_layout_coarsened')
      import
      type(c_ptr), value :: layout
      integer(c_int64_t), intent(in), optional :: factors(*)
      type(c_ptr), intent(out) :: coarse
    end function

    integer(c_int) function c_layout_shape(layout, ndim, shape, parts) bind(c, name='ferry_layout_shape')
      import
      type(c_ptr), value :: layout
      integer(c_int), intent(inout) :: ndim
      integer(c_int64_t), intent(inout) :: shape(*), parts(*)
    end function

    integer(c_int) function c_layout_block(layout, rank, block) bind(c, name='ferry_layout_block')
      import
      type(c_ptr), value :: layout
      integer(c_int), value :: rank
      type(c_block), intent(inout) :: block
    end function

    integer(c_int) function c_plan_halo(comm, layout, halo, options, plan) bind(c, name='ferry_plan_halo')
      import
      type(c_ptr), value :: comm, layout
      type(c_halo), intent(in) :: halo
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_plan_transpose(comm, to, from, options, plan) bind(c, name='ferry_plan_transpose')
      import
      type(c_ptr), value :: comm, to, from
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_plan_transpose_blocks(comm, to, from, options, plan) bind(c, name='ferry_plan_transpose_blocks')
      import
      type(c_ptr), value :: comm
      type(c_block), intent(in) :: to, from
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_patches_create(ndim, shape, periodic, ghosts, blocks, starts, extents, ranks, patches) &
      bind(c, name='ferry_patches_create')
      import
      integer(c_int), value :: ndim
      integer(c_int64_t), intent(in), optional :: shape(*), periodic(*), ghosts(*), starts(*), extents(*), ranks(*)
      integer(c_int64_t), value :: blocks
      type(c_ptr), intent(out) :: patches
    end function

    integer(c_int) function c_patches_offsets(patches, rank, length, offsets) bind(c, name='ferry_patches_offsets')
      import
      type(c_ptr), value :: patches
      integer(c_int), value :: rank
      integer(c_int64_t), intent(inout) :: length
      integer(c_int64_t), intent(inout), optional :: offsets(*)
    end function

    integer(c_int) function c_plan_patch_fill(comm, patches, options, plan) bind(c, name='ferry_plan_patch_fill')
      import
      type(c_ptr), value :: comm, patches
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_plan_patch_copy(comm, to, from, options, plan) bind(c, name='ferry_plan_patch_copy')
      import
      type(c_ptr), value :: comm, to, from
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_plan_patch_shared(comm, patches, options, plan) bind(c, name='ferry_plan_patch_shared')
      import
      type(c_ptr), value :: comm, patches
      type(c_plan_options), intent(in) :: options
      type(c_ptr), intent(out) :: plan
    end function

    integer(c_int) function c_run(plan, dst, src, op) bind(c, name='ferry_run')
      import
      type(c_ptr), value :: plan
      type(c_array), intent(in) :: dst, src
      integer(c_int), value :: op
    end function

    integer(c_int) function c_run_fields(plan, fields, count) bind(c, name='ferry_run_fields')
      import
      type(c_ptr), value :: plan
      type(c_field), intent(in) :: fields(*)
      integer(c_int), value :: count
    end function

    integer(c_int) function c_start_fields(plan, fields, count, request) bind(c, name='ferry_start_fields')
      import
      type(c_ptr), value :: plan
      type(c_field), intent(in) :: fields(*)
      integer(c_int), value :: count
      type(c_ptr), intent(out) :: request
    end function

    integer(c_int) function c_request_wait(request) bind(c, name='ferry_request_wait')
      import
      type(c_ptr), value :: request
    end function

    integer(c_int) function c_request_test(request, ended) bind(c, name='ferry_request_test')
      import
      type(c_ptr), value :: request
      integer(c_int), intent(inout) :: ended
    end function

    integer(c_int) function c_bind_fields(plan, fields, count, exchange) bind(c, name='ferry_bind_fields')
      import
      type(c_ptr), value :: plan
      type(c_field), intent(in) :: fields(*)
      integer(c_int), value :: count
      type(c_ptr), intent(out) :: exchange
    end function

    integer(c_int) function c_exchange_run(exchange) bind(c, name='ferry_exchange_run')
      import
      type(c_ptr), value :: exchange
    end function

    integer(c_int) function c_exchange_start(exchange) bind(c, name='ferry_exchange_start')
      import
      type(c_ptr), value :: exchange
    end function

    integer(c_int) function c_exchange_wait(exchange) bind(c, name='ferry_exchange_wait')
      import
      type(c_ptr), value :: exchange
    end function

    integer(c_int) function c_exchange_test(exchange, ended) bind(c, name='ferry_exchange_test')
      import
      type(c_ptr), value :: exchange
      integer(c_int), intent(inout) :: ended
    end function

    integer(c_int) function c_exchange_messages(exchange, side, count) bind(c, name='ferry_exchange_messages')
      import
      type(c_ptr), value :: exchange
      integer(c_int), value :: side
      integer(c_int), intent(inout) :: count
    end function

    integer(c_int) function c_exchange_message(exchange, side, index, message) bind(c, name='ferry_exchange_message')
      import
      type(c_ptr), value :: exchange
      integer(c_int), value :: side, index
      type(c_message), intent(inout) :: message
    end function

    integer(c_int) function c_make_task_fields(plan, fields, count, task) bind(c, name='ferry_make_task_fields')
      import
      type(c_ptr), value :: plan
      type(c_field), intent(in) :: fields(*)
      integer(c_int), value :: count
      type(c_ptr), intent(out) :: task
    end function

    integer(c_int) function c_task_enqueue(task) bind(c, name='ferry_task_enqueue')
      import
      type(c_ptr), value :: task
    end function

    integer(c_int) function c_task_enqueue_start(task) bind(c, name='ferry_task_enqueue_start')
      import
      type(c_ptr), value :: task
    end function

    integer(c_int) function c_task_enqueue_wait(task) bind(c, name='ferry_task_enqueue_wait')
      import
      type(c_ptr), value :: task
    end function

    integer(c_int) function c_task_status(task) bind(c, name='ferry_task_status')
      import
      type(c_ptr), value :: task
    end function
  end interface
end module
