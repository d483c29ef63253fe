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

  include 'ferry_errors.inc'
  include 'ferry_conversions.inc'
  include 'ferry_handles.inc'
  include 'ferry_comms.inc'
  include 'ferry_collectives.inc'
  include 'ferry_constructors.inc'
  include 'ferry_plans.inc'
  include 'ferry_exchanges.inc'
  include 'ferry_grids.inc'

end module
