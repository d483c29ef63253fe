! Ferry for Fortran: a module over ferry.h, whose comments describe each call. Compile it after ferry_c.f90, and link ferry_cfi.c.
!
!  - Arrays have any type and rank, and keep their strides. Their last axes number the items, and any axes before those
!    hold the values of one item: x(3, n) has three. Only integer, real, complex and logical(c_bool) values can be combined.
!  - Slots, positions, coordinates and axes count from 1, and ranks from 0. Messages of errors show shapes and
!    indices as C has them: reversed, and from 0.
!  - Every call that can fail takes an optional stat, which gets FERRY_OK or a code. Without it, a failure ends the job.
module ferry
  use, intrinsic :: iso_c_binding
  use ferry_c
  implicit none
  private

  public :: ferry_comm_world, ferry_comm_from_mpi, ferry_finalize, ferry_abort, ferry_error_message, ferry_error_rank
  public :: ferry_plan_from_sends, ferry_plan_from_counts, ferry_plan_from_recvs, ferry_plan_from_ids
  public :: ferry_plan_from_edges, ferry_plan_from_shared, ferry_plan_from_keys
  public :: ferry_plan_even, ferry_plan_by_count, ferry_plan_by_weight, ferry_plan_by_key, ferry_plan_by_splitter
  public :: ferry_plan_by_index, ferry_plan_halo, ferry_plan_transpose, ferry_plan_transpose_blocks
  public :: ferry_plan_patch_fill, ferry_plan_patch_copy, ferry_plan_patch_shared
  public :: ferry_field, ferry_narrow, ferry_on, ferry_layout, ferry_patches, FERRY_MAX_AXES

  integer, parameter, public :: FERRY_OK = 0, FERRY_ERR_INVALID = 1, FERRY_ERR_CLOSED = 2, FERRY_ERR_MISMATCH = 3, &
    FERRY_ERR_MANAGED = 4, FERRY_ERR_NO_MEMORY = 5, FERRY_ERR_NO_GPU = 6, FERRY_ERR_ROUTE = 7, FERRY_ERR_ABORTED = 8, &
    FERRY_ERR_TIMEOUT = 9, FERRY_ERR_INTERRUPTED = 10, FERRY_ERR_UNSUPPORTED = 11, FERRY_ERR_OTHER = 12
  integer(c_int), parameter, public :: FERRY_REPLACE = 0, FERRY_SUM = 1, FERRY_PROD = 2, FERRY_MIN = 3, FERRY_MAX = 4, &
    FERRY_ABSMAX = 5, FERRY_AND = 6, FERRY_OR = 7, FERRY_XOR = 8
  integer(c_int), parameter, public :: FERRY_DEVICE_DEFAULT = 0, FERRY_DEVICE_AUTO = 1, FERRY_DEVICE_CPU = 2, &
    FERRY_DEVICE_CUDA = 3, FERRY_DEVICE_GPU0 = 4
  integer(c_int), parameter, public :: FERRY_ROUTE_DEFAULT = 0, FERRY_ROUTE_AUTO = 1, FERRY_ROUTE_DIRECT = 2, &
    FERRY_ROUTE_AWARE = 3, FERRY_ROUTE_STAGED = 4, FERRY_ROUTE_SELF = 5, FERRY_ROUTE_NCCL = 6
  integer(c_int), parameter, public :: FERRY_SEND_DEFAULT = 0, FERRY_SEND_ISEND = 1, FERRY_SEND_SEND = 2, &
    FERRY_SEND_ALLTOALL = 3, FERRY_SEND_NEIGHBOR = 4, FERRY_SEND_ALL_TO_FEW = 5, FERRY_SEND_NODE_AWARE = 6, FERRY_SEND_TUNED = 7
  integer(c_int), parameter, public :: FERRY_DST = 0, FERRY_SRC = 1

  ! This is the type of mpi_f08, as are all interoperable types of its name and components. So no MPI is needed here.
  type, bind(c) :: MPI_Comm
    integer(c_int) :: MPI_VAL
  end type

  !> Arrays that a call goes on using after it has returned, and how they combine. Make one with
  !> ferry_field(dst [, src] [, op] [, fetched]), where src is dst by default. Declare those arrays TARGET.
  type, bind(c) :: ferry_field
    private
    type(c_array) :: dst, src, fetched
    type(c_ptr) :: on
    integer(c_int32_t) :: op, narrow
  end type

  !> One message of each round of an exchange.
  type, public :: ferry_message
    integer :: rank, route
    integer(c_int64_t) :: bytes
    character(:), allocatable :: reason
  end type

  !> A handle of ferry.h. Copies of one stand for the same thing.
  type, abstract, public :: ferry_handle
    type(c_ptr) :: handle = c_null_ptr
  contains
    procedure :: close => handle_close, describe => handle_describe, in_use => handle_in_use
    procedure :: set_stream => handle_set_stream, sync => handle_sync
  end type

  type, extends(ferry_handle), public :: ferry_comm
  contains
    procedure :: rank => comm_rank, size => comm_size, gpu => comm_gpu, split => comm_split, barrier => comm_barrier
    procedure :: allreduce => comm_allreduce, allreduce_start => comm_allreduce_start, allreduce_task => comm_allreduce_task
    procedure :: reduce => comm_reduce, reduce_scatter => comm_reduce_scatter, scan => comm_scan, exscan => comm_exscan
    procedure :: bcast => comm_bcast, allgather => comm_allgather, number => comm_number
  end type

  type, extends(ferry_handle), public :: ferry_plan
  contains
    procedure :: reverse => plan_reverse, then => plan_then, restrict => plan_restrict, spread => plan_spread
    procedure :: expand => plan_expand, shape => plan_shape, degrees => plan_degrees, keys => plan_keys
    procedure :: run => plan_run, run_fields => plan_run_fields, start => plan_start, bind => plan_bind, task => plan_task
  end type

  type, extends(ferry_handle), public :: ferry_exchange
  contains
    procedure :: run => exchange_run, start => exchange_start, wait => exchange_wait, test => exchange_test
    procedure :: messages => exchange_messages
  end type

  type, extends(ferry_handle), public :: ferry_task
  contains
    procedure :: enqueue => task_enqueue, enqueue_start => task_enqueue_start, enqueue_wait => task_enqueue_wait
    procedure :: status => task_status
  end type

  type, extends(ferry_handle), public :: ferry_request
  contains
    procedure :: wait => request_wait, test => request_test
  end type

  type, extends(ferry_handle) :: ferry_layout
    integer :: ndim = 0
  contains
    procedure :: staggered => layout_staggered, coarsened => layout_coarsened
    procedure :: shape => layout_shape, parts => layout_parts, block => layout_block
  end type

  type, extends(ferry_handle) :: ferry_patches
    integer, allocatable, private :: ranks(:)
  contains
    procedure :: length => patches_length, firsts => patches_firsts
  end type

  interface ferry_comm_from_mpi
    module procedure from_mpi, from_mpi_f08
  end interface

  interface ferry_layout
    module procedure layout_create
  end interface

  interface ferry_patches
    module procedure patches_create
  end interface

  ! Fortran calls this directly. On the way through a procedure of the module, a compiler may copy a section such as p%x.
  interface ferry_field
    type(ferry_field) function c_cfi_field(dst, src, op, fetched) bind(c, name='ferry_cfi_field')
      import
      type(*), target, intent(inout) :: dst(..)
      type(*), target, intent(inout), optional :: src(..), fetched(..) ! so that src cannot be a temporary
      integer(c_int), intent(in), optional :: op
    end function
  end interface

contains

  ! ---- Errors

  subroutine check(code, stat)
    integer(c_int), intent(in) :: code
    integer, intent(out), optional :: stat
    if (present(stat)) then
      stat = code
    else if (code /= FERRY_OK) then
      call ferry_abort()
    end if
  end subroutine

  !> Ends the job with a message, by default that of the last failure.
  subroutine ferry_abort(message)
    use, intrinsic :: iso_fortran_env, only: output_unit
    character(*), intent(in), optional :: message
    flush (output_unit)
    if (present(message)) call c_abort(message//c_null_char)
    call c_abort()
  end subroutine

  !> The message of this thread's last failure.
  function ferry_error_message() result(message)
    character(:), allocatable :: message
    message = string(c_error_message())
  end function

  ! Fails a call, on the peers too if there is a handle, unless the optional array has n values.
  logical function refused(handle, name, values, n, stat)
    type(c_ptr), intent(in) :: handle
    character(*), intent(in) :: name
    class(*), intent(in), optional :: values(:)
    integer, intent(in) :: n
    integer, intent(out), optional :: stat
    character(80) :: reason
    refused = .false.
    if (present(values)) refused = size(values) /= n
    if (.not. refused) return
    write (reason, '(2a, i0, a, i0)') name, ' has ', size(values), ' values, but needs ', n
    call check(c_refuse(handle, trim(reason)//c_null_char), stat)
  end function

  ! ---- Conversions

  function string(text)
    type(c_ptr), intent(in) :: text
    character(:), allocatable :: string
    character(kind=c_char), pointer :: letters(:)
    string = ''
    if (.not. c_associated(text)) return
    call c_f_pointer(text, letters, [strlen(text)])
    string = transfer(letters, repeat(' ', size(letters)))
  end function

  integer(c_int) function given(value, default)
    integer, intent(in), optional :: value
    integer(c_int), intent(in) :: default
    given = default
    if (present(value)) given = value
  end function

  integer(c_int) function flag(value)
    logical, intent(in), optional :: value
    flag = 0
    if (present(value)) flag = merge(1, 0, value)
  end function

  ! Numbers by axis, in C's order.
  function by_axis(values)
    integer, intent(in) :: values(:)
    integer(c_int64_t) :: by_axis(size(values))
    by_axis = values(size(values):1:-1)
  end function

  ! A list of axes from the fastest on, as C's from the slowest on.
  function in_order(order)
    integer, intent(in) :: order(:)
    integer(c_int64_t) :: in_order(size(order))
    in_order = size(order) - by_axis(order)
  end function

  type(c_options) function options(device, route)
    integer, intent(in), optional :: device, route
    options = c_options(c_sizeof(c_options()), given(device, FERRY_DEVICE_DEFAULT), given(route, FERRY_ROUTE_DEFAULT))
  end function

  type(c_plan_options) function plan_options(send_type, allow_missing)
    integer, intent(in), optional :: send_type
    logical, intent(in), optional :: allow_missing
    plan_options = c_plan_options(c_sizeof(c_plan_options()), given(send_type, FERRY_SEND_DEFAULT), flag(allow_missing))
  end function

  type(c_block) function block_of(lo, hi, order) result(block)
    integer, intent(in) :: lo(:), hi(size(lo))
    integer, intent(in), optional :: order(size(lo))
    block%size = c_sizeof(block)
    block%ndim = size(lo)
    if (size(lo) > FERRY_MAX_AXES) return ! which the library refuses
    block%start(:size(lo)) = by_axis(lo - 1)
    block%extent(:size(lo)) = by_axis(max(hi - lo + 1, 0))
    if (present(order)) block%order(:size(lo)) = in_order(order)
  end function

  ! The result points into fields.
  function fields_of(fields) result(all)
    type(ferry_field), target, intent(in) :: fields(:)
    type(c_field) :: all(size(fields)), one
    integer :: i
    do i = 1, size(fields)
      one = c_field(c_sizeof(one), c_loc(fields(i)%dst), c_loc(fields(i)%src), fields(i)%op, fields(i)%narrow, &
        fields(i)%on, c_null_ptr)
      if (fields(i)%fetched%size > 0) one%fetched = c_loc(fields(i)%fetched)
      all(i) = one
    end do
  end function

  !> The field whose double precision values travel as single ones.
  type(ferry_field) function ferry_narrow(field) result(narrow)
    type(ferry_field), intent(in) :: field
    narrow = field
    narrow%narrow = 1
  end function

  !> The field that follows another plan than that of its call, in the same messages.
  type(ferry_field) function ferry_on(field, plan) result(moved)
    type(ferry_field), intent(in) :: field
    type(ferry_plan), intent(in) :: plan
    moved = field
    moved%on = plan%handle
  end function

  ! ---- Any handle

  subroutine handle_close(this, stat)
    class(ferry_handle), intent(in) :: this
    integer, intent(out), optional :: stat
    call check(c_close(this%handle), stat)
  end subroutine

  function handle_describe(this, stat) result(text)
    class(ferry_handle), intent(in) :: this
    integer, intent(out), optional :: stat
    type(c_ptr) :: c_text
    character(:), allocatable :: text
    c_text = c_null_ptr
    call check(c_describe(this%handle, c_text), stat)
    text = string(c_text)
  end function

  function handle_in_use(this, stat) result(in_use)
    class(ferry_handle), intent(in) :: this
    integer, intent(out), optional :: stat
    integer(c_int) :: answer
    logical :: in_use
    answer = 0
    call check(c_in_use(this%handle, answer), stat)
    in_use = answer /= 0
  end function

  !> The stream is the integer that CUDA Fortran and acc_get_cuda_stream give.
  subroutine handle_set_stream(this, stream, stat)
    class(ferry_handle), intent(in) :: this
    integer(c_intptr_t), intent(in) :: stream
    integer, intent(out), optional :: stat
    call check(c_set_stream(this%handle, transfer(stream, c_null_ptr)), stat)
  end subroutine

  subroutine handle_sync(this, stat)
    class(ferry_handle), intent(in) :: this
    integer, intent(out), optional :: stat
    call check(c_sync(this%handle), stat)
  end subroutine

  ! ---- Comms

  !> The ranks that a launcher has started, or else this process alone. The first call is collective.
  function ferry_comm_world(device, route, stat) result(comm)
    integer, intent(in), optional :: device, route
    integer, intent(out), optional :: stat
    type(ferry_comm) :: comm
    call check(c_comm_world(options(device, route), comm%handle), stat)
  end function

  !> Undoes ferry_comm_world. It is collective.
  subroutine ferry_finalize(stat)
    integer, intent(out), optional :: stat
    call check(c_finalize(), stat)
  end subroutine

  !> A Comm on a duplicate of a communicator of the module mpi. It is collective.
  function from_mpi(communicator, device, route, stat) result(comm)
    integer, intent(in) :: communicator
    integer, intent(in), optional :: device, route
    integer, intent(out), optional :: stat
    type(ferry_comm) :: comm
    call check(c_comm_from_mpi(communicator, options(device, route), comm%handle), stat)
  end function

  !> The same for the module mpi_f08.
  function from_mpi_f08(communicator, device, route, stat) result(comm)
    type(MPI_Comm), intent(in) :: communicator
    integer, intent(in), optional :: device, route
    integer, intent(out), optional :: stat
    type(ferry_comm) :: comm
    comm = from_mpi(communicator%MPI_VAL, device, route, stat)
  end function

  function comm_rank(comm, stat) result(number)
    class(ferry_comm), intent(in) :: comm
    integer, intent(out), optional :: stat
    integer(c_int) :: number
    number = -1
    call check(c_comm_rank(comm%handle, number), stat)
  end function

  function comm_size(comm, stat) result(number)
    class(ferry_comm), intent(in) :: comm
    integer, intent(out), optional :: stat
    integer(c_int) :: number
    number = -1
    call check(c_comm_size(comm%handle, number), stat)
  end function

  function comm_gpu(comm, stat) result(number)
    class(ferry_comm), intent(in) :: comm
    integer, intent(out), optional :: stat
    integer(c_int) :: number
    number = -1
    call check(c_comm_gpu(comm%handle, number), stat)
  end function

  function comm_split(comm, color, key, stat) result(part)
    class(ferry_comm), intent(in) :: comm
    integer, intent(in) :: color
    integer, intent(in), optional :: key
    integer, intent(out), optional :: stat
    type(ferry_comm) :: part
    call check(c_comm_split(comm%handle, color, given(key, 0), part%handle), stat)
  end function

  ! ---- Collectives. Their op is FERRY_SUM by default.

  subroutine comm_barrier(comm, stat)
    class(ferry_comm), intent(in) :: comm
    integer, intent(out), optional :: stat
    call check(c_barrier(comm%handle), stat)
  end subroutine

  !> Without src, it works in place.
  subroutine comm_allreduce(comm, dst, src, op, stat)
    class(ferry_comm), intent(in) :: comm
    type(*), target, intent(inout) :: dst(..)
    type(*), target, intent(in), optional :: src(..)
    integer, intent(in), optional :: op
    integer, intent(out), optional :: stat
    type(c_array) :: from
    from = described(dst)
    if (present(src)) from = described(src)
    call check(c_allreduce(comm%handle, described(dst), from, given(op, FERRY_SUM)), stat)
  end subroutine

  !> The field gives the op, which has no default here.
  function comm_allreduce_start(comm, field, stat) result(request)
    class(ferry_comm), intent(in) :: comm
    type(ferry_field), intent(in) :: field
    integer, intent(out), optional :: stat
    type(ferry_request) :: request
    call check(c_allreduce_start(comm%handle, field%dst, field%src, field%op, request%handle), stat)
  end function

  !> The field gives the op, which has no default here.
  function comm_allreduce_task(comm, field, stat) result(task)
    class(ferry_comm), intent(in) :: comm
    type(ferry_field), intent(in) :: field
    integer, intent(out), optional :: stat
    type(ferry_task) :: task
    call check(c_allreduce_task(comm%handle, field%dst, field%src, field%op, task%handle), stat)
  end function

  subroutine comm_reduce(comm, dst, src, root, op, stat)
    class(ferry_comm), intent(in) :: comm
    type(*), target, intent(inout) :: dst(..)
    type(*), target, intent(in) :: src(..)
    integer, intent(in) :: root
    integer, intent(in), optional :: op
    integer, intent(out), optional :: stat
    call check(c_reduce(comm%handle, described(dst), described(src), given(op, FERRY_SUM), root), stat)
  end subroutine

  subroutine comm_reduce_scatter(comm, dst, src, op, stat)
    class(ferry_comm), intent(in) :: comm
    type(*), target, intent(inout) :: dst(..)
    type(*), target, intent(in) :: src(..)
    integer, intent(in), optional :: op
    integer, intent(out), optional :: stat
    call check(c_reduce_scatter(comm%handle, described(dst), described(src), given(op, FERRY_SUM)), stat)
  end subroutine

  subroutine comm_scan(comm, dst, src, op, stat)
    class(ferry_comm), intent(in) :: comm
    type(*), target, intent(inout) :: dst(..)
    type(*), target, intent(in) :: src(..)
    integer, intent(in), optional :: op
    integer, intent(out), optional :: stat
    call check(c_scan(comm%handle, described(dst), described(src), given(op, FERRY_SUM)), stat)
  end subroutine

  subroutine comm_exscan(comm, dst, src, op, stat)
    class(ferry_comm), intent(in) :: comm
    type(*), target, intent(inout) :: dst(..)
    type(*), target, intent(in) :: src(..)
    integer, intent(in), optional :: op
    integer, intent(out), optional :: stat
    call check(c_exscan(comm%handle, described(dst), described(src), given(op, FERRY_SUM)), stat)
  end subroutine

  subroutine comm_bcast(comm, array, root, stat)
    class(ferry_comm), intent(in) :: comm
    type(*), target, intent(inout) :: array(..)
    integer, intent(in) :: root
    integer, intent(out), optional :: stat
    call check(c_bcast(comm%handle, described(array), root), stat)
  end subroutine

  subroutine comm_allgather(comm, dst, src, stat)
    class(ferry_comm), intent(in) :: comm
    type(*), target, intent(inout) :: dst(..)
    type(*), target, intent(in) :: src(..)
    integer, intent(out), optional :: stat
    call check(c_allgather(comm%handle, described(dst), described(src)), stat)
  end subroutine

  !> Numbers the distinct IDs from 1. An item with a negative ID gets 0.
  subroutine comm_number(comm, numbers, owned, total, ids, stat)
    class(ferry_comm), intent(in) :: comm
    type(*), target, intent(inout) :: numbers(..), owned(..)
    integer(c_int64_t), intent(out) :: total
    type(*), target, intent(in) :: ids(..)
    integer, intent(out), optional :: stat
    total = 0
    call check(c_number(comm%handle, described(numbers), described(owned), total, described(ids), 1_c_int64_t), stat)
  end subroutine

  ! ---- Constructors of plans. They are collective, and their lists are integer arrays of 4 or 8 bytes.

  !> Sends item i to rank dest(i).
  function ferry_plan_from_sends(comm, dest, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(*), target, intent(in) :: dest(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_from_sends(comm%handle, described(dest), plan_options(send_type), plan%handle), stat)
  end function

  !> Sends the first counts(1) items to rank 0, the next counts(2) to rank 1, and so on.
  function ferry_plan_from_counts(comm, counts, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(*), target, intent(in) :: counts(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_from_counts(comm%handle, described(counts), plan_options(send_type), plan%handle), stat)
  end function

  !> Destination item i is source item slots(i) of rank owners(i).
  function ferry_plan_from_recvs(comm, num_src, owners, slots, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    integer, intent(in) :: num_src
    type(*), target, intent(in) :: owners(..), slots(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_from_recvs(comm%handle, int(num_src, c_int64_t), described(owners), described(slots), &
      plan_options(send_type), plan%handle), stat)
  end function

  !> Destination item i is the source item with the ID wanted(i), whoever owns it.
  function ferry_plan_from_ids(comm, owned, wanted, send_type, allow_missing, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(*), target, intent(in) :: owned(..), wanted(..)
    integer, intent(in), optional :: send_type
    logical, intent(in), optional :: allow_missing
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_from_ids(comm%handle, described(owned), described(wanted), plan_options(send_type, allow_missing), &
      plan%handle), stat)
  end function

  !> Edge i takes source item slots(i) to rank dest(i).
  function ferry_plan_from_edges(comm, num_src, slots, dest, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    integer, intent(in) :: num_src
    type(*), target, intent(in) :: slots(..), dest(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_from_edges(comm%handle, int(num_src, c_int64_t), described(slots), described(dest), &
      plan_options(send_type), plan%handle), stat)
  end function

  !> Sets each item to the combination of all items with its ID.
  function ferry_plan_from_shared(comm, ids, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(*), target, intent(in) :: ids(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_from_shared(comm%handle, described(ids), plan_options(send_type), plan%handle), stat)
  end function

  !> Sends item i to rank dest(i), where items with one key meet in one slot.
  function ferry_plan_from_keys(comm, dest, keys, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(*), target, intent(in) :: dest(..), keys(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_from_keys(comm%handle, described(dest), described(keys), plan_options(send_type), plan%handle), stat)
  end function

  !> Shares the items out evenly, in their order.
  function ferry_plan_even(comm, have, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    integer, intent(in) :: have
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_even(comm%handle, int(have, c_int64_t), plan_options(send_type), plan%handle), stat)
  end function

  !> Shares the items out in their order, so that this rank gets want.
  function ferry_plan_by_count(comm, have, want, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    integer, intent(in) :: have, want
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_by_count(comm%handle, int(have, c_int64_t), int(want, c_int64_t), plan_options(send_type), &
      plan%handle), stat)
  end function

  !> Shares the items out in their order, by weight.
  function ferry_plan_by_weight(comm, weights, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(*), target, intent(in) :: weights(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_by_weight(comm%handle, described(weights), plan_options(send_type), plan%handle), stat)
  end function

  !> Sorts the items by keys(n), or by keys(k, n) of k words each.
  function ferry_plan_by_key(comm, keys, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(*), target, intent(in) :: keys(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_by_key(comm%handle, described(keys), plan_options(send_type), plan%handle), stat)
  end function

  !> Gives each rank the keys from its splitter up to the next rank's.
  function ferry_plan_by_splitter(comm, keys, splitter, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(*), target, intent(in) :: keys(..), splitter(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_by_splitter(comm%handle, described(keys), described(splitter), plan_options(send_type), plan%handle), stat)
  end function

  !> Destination item i is the one at position index(i) among all ranks' items.
  function ferry_plan_by_index(comm, have, index, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    integer, intent(in) :: have
    type(*), target, intent(in) :: index(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_by_index(comm%handle, int(have, c_int64_t), described(index), plan_options(send_type), plan%handle), stat)
  end function

  !> Fills width layers of ghosts round each block, or low before it and high after.
  function ferry_plan_halo(comm, layout, width, periodic, corners, walls, low, high, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(ferry_layout), intent(in) :: layout
    integer, intent(in), optional :: width(:), low(:), high(:), send_type
    logical, intent(in), optional :: periodic(:), corners, walls
    integer, intent(out), optional :: stat
    type(c_halo) :: halo
    type(ferry_plan) :: plan
    if (refused(comm%handle, 'width', width, layout%ndim, stat)) return
    if (refused(comm%handle, 'low', low, layout%ndim, stat)) return
    if (refused(comm%handle, 'high', high, layout%ndim, stat)) return
    if (refused(comm%handle, 'periodic', periodic, layout%ndim, stat)) return
    halo%size = c_sizeof(halo)
    if (present(width)) halo%low(:layout%ndim) = by_axis(width)
    halo%high = halo%low
    if (present(low)) halo%low(:layout%ndim) = by_axis(low)
    if (present(high)) halo%high(:layout%ndim) = by_axis(high)
    if (present(periodic)) halo%periodic(:layout%ndim) = by_axis(merge(1, 0, periodic))
    halo%corners = flag(corners)
    halo%walls = flag(walls)
    call check(c_plan_halo(comm%handle, layout%handle, halo, plan_options(send_type), plan%handle), stat)
  end function

  !> Takes an array from one layout to another.
  function ferry_plan_transpose(comm, to, from, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(ferry_layout), intent(in) :: to, from
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_transpose(comm%handle, to%handle, from%handle, plan_options(send_type), plan%handle), stat)
  end function

  !> The same between any bounds. Each rank passes its own.
  function ferry_plan_transpose_blocks(comm, to_lo, to_hi, from_lo, from_hi, to_order, from_order, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    integer, intent(in) :: to_lo(:), to_hi(:), from_lo(:), from_hi(:)
    integer, intent(in), optional :: to_order(:), from_order(:), send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    if (refused(comm%handle, 'to_hi', to_hi, size(to_lo), stat)) return
    if (refused(comm%handle, 'to_order', to_order, size(to_lo), stat)) return
    if (refused(comm%handle, 'from_hi', from_hi, size(from_lo), stat)) return
    if (refused(comm%handle, 'from_order', from_order, size(from_lo), stat)) return
    call check(c_plan_transpose_blocks(comm%handle, block_of(to_lo, to_hi, to_order), &
      block_of(from_lo, from_hi, from_order), plan_options(send_type), plan%handle), stat)
  end function

  !> Gives each ghost the value of the first block that holds its point.
  function ferry_plan_patch_fill(comm, patches, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(ferry_patches), intent(in) :: patches
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_patch_fill(comm%handle, patches%handle, plan_options(send_type), plan%handle), stat)
  end function

  !> Gives each cell the value of the first block of from that holds its point.
  function ferry_plan_patch_copy(comm, to, from, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(ferry_patches), intent(in) :: to, from
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_patch_copy(comm%handle, to%handle, from%handle, plan_options(send_type), plan%handle), stat)
  end function

  !> Sets each cell to the combination of all that hold its point.
  function ferry_plan_patch_shared(comm, patches, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(ferry_patches), intent(in) :: patches
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_patch_shared(comm%handle, patches%handle, plan_options(send_type), plan%handle), stat)
  end function

  ! ---- Plans

  function plan_reverse(plan, stat) result(made)
    class(ferry_plan), intent(in) :: plan
    integer, intent(out), optional :: stat
    type(ferry_plan) :: made
    call check(c_plan_reverse(plan%handle, made%handle), stat)
  end function

  function plan_then(plan, next, stat) result(made)
    class(ferry_plan), intent(in) :: plan
    type(ferry_plan), intent(in) :: next
    integer, intent(out), optional :: stat
    type(ferry_plan) :: made
    call check(c_plan_then(plan%handle, next%handle, made%handle), stat)
  end function

  function plan_restrict(plan, side, slots, stat) result(made)
    class(ferry_plan), intent(in) :: plan
    integer, intent(in) :: side
    type(*), target, intent(in) :: slots(..)
    integer, intent(out), optional :: stat
    type(ferry_plan) :: made
    call check(c_plan_restrict(plan%handle, side, described(slots), made%handle), stat)
  end function

  function plan_spread(plan, stat) result(made)
    class(ferry_plan), intent(in) :: plan
    integer, intent(out), optional :: stat
    type(ferry_plan) :: made
    call check(c_plan_spread(plan%handle, made%handle), stat)
  end function

  function plan_expand(plan, dst_lengths, src_lengths, stat) result(made)
    class(ferry_plan), intent(in) :: plan
    type(*), target, intent(inout) :: dst_lengths(..)
    type(*), target, intent(in) :: src_lengths(..)
    integer, intent(out), optional :: stat
    type(ferry_plan) :: made
    call check(c_plan_expand(plan%handle, described(dst_lengths), described(src_lengths), made%handle), stat)
  end function

  !> The shape that the arrays of a side end with.
  function plan_shape(plan, side, stat) result(shape)
    class(ferry_plan), intent(in) :: plan
    integer, intent(in) :: side
    integer, intent(out), optional :: stat
    integer(c_int64_t) :: extents(FERRY_MAX_AXES)
    integer(c_int) :: ndim
    integer, allocatable :: shape(:)
    ndim = 0
    call check(c_plan_shape(plan%handle, side, ndim, extents), stat)
    shape = int(extents(ndim:1:-1))
  end function

  subroutine plan_degrees(plan, degrees, stat)
    class(ferry_plan), intent(in) :: plan
    type(*), target, intent(inout) :: degrees(..)
    integer, intent(out), optional :: stat
    call check(c_plan_degrees(plan%handle, described(degrees)), stat)
  end subroutine

  subroutine plan_keys(plan, keys, stat)
    class(ferry_plan), intent(in) :: plan
    type(*), target, intent(inout) :: keys(..)
    integer, intent(out), optional :: stat
    call check(c_plan_keys(plan%handle, described(keys)), stat)
  end subroutine

  !> Without src, it works within dst, as a halo does.
  subroutine plan_run(plan, dst, src, op, stat)
    class(ferry_plan), intent(in) :: plan
    type(*), target, intent(inout) :: dst(..)
    type(*), target, intent(in), optional :: src(..)
    integer, intent(in), optional :: op
    integer, intent(out), optional :: stat
    type(c_array) :: from
    from = described(dst)
    if (present(src)) from = described(src)
    call check(c_run(plan%handle, described(dst), from, given(op, FERRY_REPLACE)), stat)
  end subroutine

  subroutine plan_run_fields(plan, fields, stat)
    class(ferry_plan), intent(in) :: plan
    type(ferry_field), target, intent(in) :: fields(:)
    integer, intent(out), optional :: stat
    call check(c_run_fields(plan%handle, fields_of(fields), size(fields)), stat)
  end subroutine

  function plan_start(plan, fields, stat) result(request)
    class(ferry_plan), intent(in) :: plan
    type(ferry_field), target, intent(in) :: fields(:)
    integer, intent(out), optional :: stat
    type(ferry_request) :: request
    call check(c_start_fields(plan%handle, fields_of(fields), size(fields), request%handle), stat)
  end function

  function plan_bind(plan, fields, stat) result(exchange)
    class(ferry_plan), intent(in) :: plan
    type(ferry_field), target, intent(in) :: fields(:)
    integer, intent(out), optional :: stat
    type(ferry_exchange) :: exchange
    call check(c_bind_fields(plan%handle, fields_of(fields), size(fields), exchange%handle), stat)
  end function

  function plan_task(plan, fields, stat) result(task)
    class(ferry_plan), intent(in) :: plan
    type(ferry_field), target, intent(in) :: fields(:)
    integer, intent(out), optional :: stat
    type(ferry_task) :: task
    call check(c_make_task_fields(plan%handle, fields_of(fields), size(fields), task%handle), stat)
  end function

  ! ---- Exchanges, tasks and requests

  subroutine exchange_run(exchange, stat)
    class(ferry_exchange), intent(in) :: exchange
    integer, intent(out), optional :: stat
    call check(c_exchange_run(exchange%handle), stat)
  end subroutine

  subroutine exchange_start(exchange, stat)
    class(ferry_exchange), intent(in) :: exchange
    integer, intent(out), optional :: stat
    call check(c_exchange_start(exchange%handle), stat)
  end subroutine

  subroutine exchange_wait(exchange, stat)
    class(ferry_exchange), intent(in) :: exchange
    integer, intent(out), optional :: stat
    call check(c_exchange_wait(exchange%handle), stat)
  end subroutine

  function exchange_test(exchange, stat) result(ended)
    class(ferry_exchange), intent(in) :: exchange
    integer, intent(out), optional :: stat
    integer(c_int) :: answer
    logical :: ended
    answer = 0
    call check(c_exchange_test(exchange%handle, answer), stat)
    ended = answer /= 0
  end function

  !> The messages that leave FERRY_SRC, or reach FERRY_DST.
  function exchange_messages(exchange, side, stat) result(all)
    class(ferry_exchange), intent(in) :: exchange
    integer, intent(in) :: side
    integer, intent(out), optional :: stat
    type(c_message) :: m
    integer(c_int) :: count, i
    type(ferry_message), allocatable :: all(:)
    count = 0
    call check(c_exchange_messages(exchange%handle, side, count), stat)
    allocate (all(count))
    m%size = c_sizeof(m)
    do i = 1, count
      call check(c_exchange_message(exchange%handle, side, i - 1, m), stat)
      all(i)%rank = m%rank
      all(i)%route = m%route
      all(i)%bytes = m%bytes
      all(i)%reason = string(m%reason)
    end do
  end function

  subroutine task_enqueue(task, stat)
    class(ferry_task), intent(in) :: task
    integer, intent(out), optional :: stat
    call check(c_task_enqueue(task%handle), stat)
  end subroutine

  subroutine task_enqueue_start(task, stat)
    class(ferry_task), intent(in) :: task
    integer, intent(out), optional :: stat
    call check(c_task_enqueue_start(task%handle), stat)
  end subroutine

  subroutine task_enqueue_wait(task, stat)
    class(ferry_task), intent(in) :: task
    integer, intent(out), optional :: stat
    call check(c_task_enqueue_wait(task%handle), stat)
  end subroutine

  subroutine task_status(task, stat)
    class(ferry_task), intent(in) :: task
    integer, intent(out), optional :: stat
    call check(c_task_status(task%handle), stat)
  end subroutine

  subroutine request_wait(request, stat)
    class(ferry_request), intent(in) :: request
    integer, intent(out), optional :: stat
    call check(c_request_wait(request%handle), stat)
  end subroutine

  function request_test(request, stat) result(ended)
    class(ferry_request), intent(in) :: request
    integer, intent(out), optional :: stat
    integer(c_int) :: answer
    logical :: ended
    answer = 0
    call check(c_request_test(request%handle, answer), stat)
    ended = answer /= 0
  end function

  ! ---- Layouts and patches. These calls are local.

  !> Cuts an array into blocks, over which the ranks count in array element order. parts has their number along each
  !> axis; where that is 0 or absent, Ferry picks it. Axis i of a rank's array is global axis order(i). cuts lists where
  !> each part of axis 1 starts, then each of axis 2, and so on.
  function layout_create(shape, ranks, parts, order, cuts, stat) result(layout)
    integer, intent(in) :: shape(:), ranks
    integer, intent(in), optional :: parts(:), order(:), cuts(:)
    integer, intent(out), optional :: stat
    integer(c_int64_t), allocatable :: c_parts(:), c_order(:), c_cuts(:) ! absent unless allocated
    integer :: axis
    type(ferry_layout) :: layout
    if (refused(c_null_ptr, 'parts', parts, size(shape), stat)) return
    if (refused(c_null_ptr, 'order', order, size(shape), stat)) return
    if (present(parts)) c_parts = by_axis(parts)
    if (present(order)) c_order = in_order(order)
    if (present(cuts)) allocate (c_cuts(0))
    if (present(cuts) .and. present(parts)) then
      if (refused(c_null_ptr, 'cuts', cuts, sum(max(parts, 0)), stat)) return
      do axis = size(shape), 1, -1
        c_cuts = [c_cuts, int(cuts(sum(max(parts(:axis - 1), 0)) + 1:sum(max(parts(:axis), 0))) - 1, c_int64_t)]
      end do
    end if
    call check(c_layout_create(size(shape), by_axis(shape), c_parts, c_order, c_cuts, ranks, layout%handle), stat)
    layout%ndim = min(size(shape), FERRY_MAX_AXES)
  end function

  function layout_staggered(layout, axes, stat) result(made)
    class(ferry_layout), intent(in) :: layout
    logical, intent(in) :: axes(:)
    integer, intent(out), optional :: stat
    type(ferry_layout) :: made
    if (refused(c_null_ptr, 'axes', axes, layout%ndim, stat)) return
    call check(c_layout_staggered(layout%handle, by_axis(merge(1, 0, axes)), made%handle), stat)
    made%ndim = layout%ndim
  end function

  function layout_coarsened(layout, factors, stat) result(made)
    class(ferry_layout), intent(in) :: layout
    integer, intent(in) :: factors(:)
    integer, intent(out), optional :: stat
    type(ferry_layout) :: made
    if (refused(c_null_ptr, 'factors', factors, layout%ndim, stat)) return
    call check(c_layout_coarsened(layout%handle, by_axis(factors), made%handle), stat)
    made%ndim = layout%ndim
  end function

  function layout_shape(layout, stat) result(values)
    class(ferry_layout), intent(in) :: layout
    integer, intent(out), optional :: stat
    integer(c_int64_t) :: shape(FERRY_MAX_AXES), parts(FERRY_MAX_AXES)
    integer(c_int) :: ndim
    integer, allocatable :: values(:)
    ndim = 0
    call check(c_layout_shape(layout%handle, ndim, shape, parts), stat)
    values = int(shape(ndim:1:-1))
  end function

  function layout_parts(layout, stat) result(values)
    class(ferry_layout), intent(in) :: layout
    integer, intent(out), optional :: stat
    integer(c_int64_t) :: shape(FERRY_MAX_AXES), parts(FERRY_MAX_AXES)
    integer(c_int) :: ndim
    integer, allocatable :: values(:)
    ndim = 0
    call check(c_layout_shape(layout%handle, ndim, shape, parts), stat)
    values = int(parts(ndim:1:-1))
  end function

  !> The bounds of a rank's block, by global axis.
  subroutine layout_block(layout, rank, lo, hi, stat)
    class(ferry_layout), intent(in) :: layout
    integer, intent(in) :: rank
    integer, intent(out) :: lo(:), hi(:)
    integer, intent(out), optional :: stat
    type(c_block) :: block
    if (refused(c_null_ptr, 'lo', lo, layout%ndim, stat)) return
    if (refused(c_null_ptr, 'hi', hi, layout%ndim, stat)) return
    block%size = c_sizeof(block)
    call check(c_layout_block(layout%handle, rank, block), stat)
    lo = int(block%start(layout%ndim:1:-1)) + 1
    hi = int(block%extent(layout%ndim:1:-1)) + lo - 1
  end subroutine

  !> Block i has the bounds lo(:, i) and hi(:, i), and is on rank ranks(i).
  function patches_create(shape, lo, hi, ranks, ghosts, periodic, stat) result(patches)
    integer, intent(in) :: shape(:), ranks(:), lo(:, :), hi(:, :)
    integer, intent(in), optional :: ghosts(:)
    logical, intent(in), optional :: periodic(:)
    integer, intent(out), optional :: stat
    integer(c_int64_t), allocatable :: c_periodic(:), c_ghosts(:) ! absent unless allocated
    integer :: i
    type(ferry_patches) :: patches
    if (any([size(lo, 1), size(hi, 1)] /= size(shape)) .or. any([size(lo, 2), size(hi, 2)] /= size(ranks))) then
      call check(c_refuse(c_null_ptr, 'lo and hi need a row for each axis, and a column for each block'//c_null_char), stat)
      return
    end if
    if (refused(c_null_ptr, 'ghosts', ghosts, size(shape), stat)) return
    if (refused(c_null_ptr, 'periodic', periodic, size(shape), stat)) return
    if (present(periodic)) c_periodic = by_axis(merge(1, 0, periodic))
    if (present(ghosts)) c_ghosts = by_axis(ghosts)
    call check(c_patches_create(size(shape), by_axis(shape), c_periodic, c_ghosts, size(ranks, kind=c_int64_t), &
      [(by_axis(lo(:, i) - 1), i = 1, size(ranks))], [(by_axis(max(hi(:, i) - lo(:, i) + 1, 0)), i = 1, size(ranks))], &
      int(ranks, c_int64_t), patches%handle), stat)
    patches%ranks = ranks
  end function

  !> The length of the vector that holds a rank's blocks with their ghosts, end to end.
  function patches_length(patches, rank, stat) result(length)
    class(ferry_patches), intent(in) :: patches
    integer, intent(in) :: rank
    integer, intent(out), optional :: stat
    integer(c_int64_t) :: length
    length = 0
    call check(c_patches_offsets(patches%handle, rank, length), stat)
  end function

  !> Where each of those blocks starts in it.
  function patches_firsts(patches, rank, stat) result(firsts)
    class(ferry_patches), intent(in) :: patches
    integer, intent(in) :: rank
    integer, intent(out), optional :: stat
    integer(c_int64_t) :: length
    integer(c_int64_t), allocatable :: firsts(:)
    firsts = [integer(c_int64_t) ::]
    if (allocated(patches%ranks)) firsts = pack(0_c_int64_t*patches%ranks, patches%ranks == rank)
    call check(c_patches_offsets(patches%handle, rank, length, firsts), stat)
    firsts = firsts + 1
  end function

end module
