! Tests the module on any number of ranks, against serial oracles. Build it with floating-point traps on.
program test_ferry
  use, intrinsic :: iso_c_binding, only: c_bool
  use, intrinsic :: iso_fortran_env, only: int8, int16, int64, real32, real64
  use ferry
  implicit none
  type(ferry_comm) :: comm
  integer :: me, ranks, prev, next

  call from_both_modules()
  me = comm%rank()
  ranks = comm%size()
  prev = modulo(me - 1, ranks)
  next = modulo(me + 1, ranks)

  call test_types()
  call test_sections()
  call test_fields()
  call test_lists_count_from_one()
  call test_derived_plans()
  call test_partitions()
  call test_collectives()
  call test_halo()
  call test_transposes()
  call test_patches()
  call test_errors()
  call finish()

contains

  subroutine check(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what
    if (.not. condition) call ferry_abort('a check has failed: '//what)
  end subroutine

  subroutine from_both_modules()
    use mpi_f08
    type(MPI_Comm) :: backward
    type(ferry_comm) :: other
    integer :: rank, size
    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, size)
    call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, backward)
    other = ferry_comm_from_mpi(backward, device=FERRY_DEVICE_CPU)
    call check(other%rank() == size - 1 - rank, 'a communicator of mpi_f08')
    call other%close()
    call MPI_Comm_free(backward)
    call from_integer()
    call check(comm%rank() == rank, 'a communicator of mpi')
  end subroutine

  subroutine from_integer()
    use mpi, only: MPI_COMM_WORLD
    comm = ferry_comm_from_mpi(MPI_COMM_WORLD, device=FERRY_DEVICE_CPU)
  end subroutine

  subroutine finish()
    use mpi_f08, only: MPI_Finalize
    call comm%close()
    call MPI_Finalize()
  end subroutine

  type(ferry_plan) function ring(n)
    integer, intent(in) :: n
    ring = ferry_plan_from_sends(comm, spread(next, 1, n))
  end function

  subroutine test_types()
    integer(int8) :: i1
    integer(int16) :: i2
    integer(int64) :: i8
    real(real32) :: r4
    real(real64) :: big(2)
    complex(real32) :: z4
    complex(real64) :: z8
    logical(c_bool) :: b
    character(3) :: word(1)
    type(ferry_plan) :: plan
    i1 = 1; i2 = 300; i8 = 2_int64**40; r4 = 0.5; z4 = (1, 2); z8 = (3, 4); b = me == 0
    call comm%allreduce(i1)
    call comm%allreduce(i2)
    call comm%allreduce(i8)
    call comm%allreduce(r4)
    call comm%allreduce(z4)
    call comm%allreduce(z8)
    call comm%allreduce(b, op=FERRY_OR)
    call check(i1 == ranks .and. i2 == 300*ranks .and. i8 == ranks*2_int64**40 .and. r4 == 0.5*ranks, 'sums')
    call check(z4 == ranks*(1, 2) .and. z8 == ranks*(3, 4) .and. logical(b), 'complex and logical values')

    plan = ring(1)
    word = 'ab'//achar(iachar('a') + me)
    call plan%run(word)
    call check(word(1) == 'ab'//achar(iachar('a') + prev), 'characters')
    big = huge(big)
    call plan%run(big(1:1), big(2:2), FERRY_SUM)
    call check(big(1) > huge(big), 'an overflow within Ferry does not trap')
  end subroutine

  subroutine test_sections()
    type particle
      real(real64) :: x, v
      integer :: tag
    end type
    type(particle), target :: p(3)
    integer, target :: a(0:5, -1:2, 9), b(3, 2, 3), high(2, 1, 1, 1, 1, 1, 1, 3)
    integer :: i
    type(ferry_plan) :: plan
    type(ferry_exchange) :: exchange
    plan = ring(3)
    a = reshape([(1000*me + i, i = 1, size(a))], shape(a))
    call plan%run(b(3:1:-1, :, :), a(::2, 0:1, 9:1:-3))
    call check(all(b(3:1:-1, :, :) == a(::2, 0:1, 9:1:-3) + 1000*(prev - me)), 'sections with any strides')

    high = me
    call plan%run(high)
    call check(all(high == prev), 'an array of rank 8')

    p = [(particle(-1, 10*me + i, me), i = 1, 3)]
    exchange = plan%bind([ferry_field(p%x, p%v)])
    p%v = p%v + 100
    call exchange%run()
    call check(all(p%x == [(100 + 10*prev + i, i = 1, 3)]) .and. all(p%tag == me), 'components are bound in place')
    call plan%run(p)
    call check(all(p%tag == prev), 'a derived type')
    call exchange%close()

    plan = ring(0)
    call plan%run(b(:, :, 1:0))
    i = -2
    call plan%run(b(3:i, :, 1:0))
    call plan%run(b(:, :, 3:i))
  end subroutine

  subroutine test_fields()
    real(real64), target :: u(2), v(2), total
    integer, target :: k(3, 2), count(1), one(1), before(1)
    type(ferry_plan) :: plan, back, to_first
    type(ferry_exchange) :: exchange
    type(ferry_task) :: task
    type(ferry_request) :: request
    type(ferry_message), allocatable :: messages(:)
    plan = ring(2)
    back = plan%reverse()
    u = me + 0.1_real64; v = 0; k = me
    exchange = plan%bind([ferry_narrow(ferry_field(v, u, FERRY_SUM)), ferry_on(ferry_field(k), back)])
    call exchange%start()
    call exchange%wait()
    call check(all(v == real(prev + 0.1_real64, real32)) .and. all(k == next), 'narrow fields, and fields on another plan')
    messages = exchange%messages(FERRY_DST)
    call check(any(messages%rank == prev) .and. len(messages(1)%reason) > 0, 'messages')
    call check(index(exchange%describe(), 'exchange') == 1, 'a description')

    task = plan%task([ferry_field(v, u)])
    call task%enqueue_start()
    call task%enqueue_wait()
    call task%sync()
    call check(all(v == prev + 0.1_real64), 'a task')
    total = 1
    task = comm%allreduce_task(ferry_field(total, op=FERRY_SUM))
    call task%enqueue()
    call task%status()
    request = comm%allreduce_start(ferry_field(total, op=FERRY_SUM))
    do while (.not. request%test())
    end do
    call check(total == ranks**2, 'sums as a task and as a request')

    to_first = ferry_plan_from_keys(comm, [0], [7])
    count = 0; one = 1
    request = to_first%start([ferry_field(count(:merge(1, 0, me == 0)), one, FERRY_SUM, fetched=before)])
    call request%wait()
    call check(before(1) == me, 'fetched values')
  end subroutine

  subroutine test_lists_count_from_one()
    integer :: got(2), numbers(3), owned(3), x(3)
    integer(int64) :: total
    type(ferry_plan) :: plan
    plan = ferry_plan_from_recvs(comm, 3, [next, next], [3, 1])
    call plan%run(got, 10*me + [1, 2, 3])
    call check(all(got == 10*next + [3, 1]), 'from_recvs')
    plan = ferry_plan_from_edges(comm, 3, [2_int64, 2_int64], [next, next])
    call plan%run(got, 10*me + [1, 2, 3])
    call check(all(got == 10*prev + 2), 'from_edges')
    plan = ferry_plan_by_index(comm, 3, [3*ranks, 1])
    call plan%run(got, 10*me + [1, 2, 3])
    call check(all(got == [10*(ranks - 1) + 3, 1]), 'by_index')
    plan = ferry_plan_from_ids(comm, [me], [next, -5], allow_missing=.true.)
    got = -1
    call plan%run(got, [100 + me])
    call check(all(got == [100 + next, -1]), 'from_ids')

    call comm%number(numbers, owned, total, [50, 60 + me, -1])
    call check(total == ranks + 1 .and. all(numbers == [1, 2 + me, 0]) .and. all(owned == [merge(1, 0, me == 0), 1, 0]), 'number')
    plan = ferry_plan_from_shared(comm, [50, 60 + me, -1])
    x = 1
    call plan%run(x, op=FERRY_SUM)
    call check(all(x == [ranks, 1, 1]), 'from_shared')
  end subroutine

  subroutine test_derived_plans()
    integer :: got(2), long(3), lengths(2), i
    type(ferry_plan) :: plan, derived
    plan = ferry_plan_from_counts(comm, [(merge(2, 0, i == next), i = 0, ranks - 1)], FERRY_SEND_ISEND)
    derived = plan%restrict(FERRY_DST, [2])
    call derived%degrees(got)
    call check(all(got == [0, 1]), 'restrict')
    derived = plan%then(plan)
    call derived%run(got, [me, me])
    call check(all(got == modulo(me - 2, ranks)), 'then')
    derived = plan%expand(lengths, [1, 2])
    call derived%run(long, me + [1, 2, 3])
    call check(all(lengths == [1, 2]) .and. all(long == prev + [1, 2, 3]), 'expand')
    plan = ferry_plan_from_keys(comm, [next, next], [9, 9])
    call plan%keys(got(:1))
    derived = plan%spread()
    call check(got(1) == 9 .and. all(derived%shape(FERRY_DST) == [2]), 'keys and spread')
  end subroutine

  subroutine test_partitions()
    real(real64) :: keys(2), sorted(2)
    type(ferry_plan) :: plan
    keys = [-me, ranks - me]
    plan = ferry_plan_by_key(comm, keys)
    call plan%run(sorted, keys)
    call check(all(sorted == 2*me - ranks + [1, 2]), 'by_key')
    plan = ferry_plan_by_splitter(comm, [next, next], [me])
    call plan%run(sorted, keys)
    call check(all(sorted == [-prev, ranks - prev]), 'by_splitter')
    plan = ferry_plan_even(comm, merge(2*ranks, 0, me == 0))
    call check(all(plan%shape(FERRY_DST) == [2]), 'even')
    plan = ferry_plan_by_count(comm, me, ranks - 1 - me)
    call check(all(plan%shape(FERRY_DST) == [ranks - 1 - me]), 'by_count')
    plan = ferry_plan_by_weight(comm, spread(5, 1, merge(3*ranks, 0, me == 0)))
    call check(all(plan%shape(FERRY_DST) == [3]), 'by_weight')
  end subroutine

  subroutine test_collectives()
    integer :: x, every(ranks), i
    type(ferry_comm) :: half
    call comm%scan(x, 1)
    call check(x == me + 1, 'scan')
    x = 0
    call comm%exscan(x, 1)
    call check(x == me, 'exscan')
    call comm%reduce(x, me, root=0, op=FERRY_MAX)
    call comm%bcast(x, 0)
    call check(x == ranks - 1, 'reduce and bcast')
    call comm%allgather(every, me)
    call check(all(every == [(i, i = 0, ranks - 1)]), 'allgather')
    call comm%reduce_scatter(x, every)
    call check(x == ranks*me, 'reduce_scatter')
    half = comm%split(mod(me, 2))
    call check(half%rank() == me/2, 'split')
    call half%barrier()
    call check(half%gpu() == -1, 'the device')
  end subroutine

  elemental integer function point(i, j, k)
    integer, intent(in) :: i, j, k
    point = i + 100*j + 10000*k
  end function

  subroutine test_halo()
    integer, parameter :: n(3) = [7, 5, 4]
    integer, allocatable :: u(:, :, :, :)
    integer :: lo(3), hi(3), i, j, k, expected
    type(ferry_layout) :: layout
    type(ferry_plan) :: plan
    layout = ferry_layout(n, ranks, parts=[0, 1, 1])
    call check(all(layout%parts() == [ranks, 1, 1]), 'parts')
    call layout%block(me, lo, hi)
    plan = ferry_plan_halo(comm, layout, width=[1, 0, 1], low=[2, 1, 0], periodic=[.true., .true., .false.], corners=.true.)
    allocate (u(2, lo(1) - 2:hi(1) + 1, 0:n(2), 1:n(3) + 1), source=-1)
    call check(all(plan%shape(FERRY_SRC) == shape(u(1, :, :, :))), 'the padded shape')
    do concurrent (i = lo(1):hi(1), j = 1:n(2), k = 1:n(3))
      u(:, i, j, k) = point(i, j, k)*[1, 2]
    end do
    call plan%run(u)
    do k = 1, n(3) + 1
      do j = 0, n(2)
        do i = lo(1) - 2, hi(1) + 1
          expected = point(modulo(i - 1, n(1)) + 1, modulo(j - 1, n(2)) + 1, k)
          call check(all(u(:, i, j, k) == merge(expected*[1, 2], [-1, -1], k <= n(3))), 'ghosts')
        end do
      end do
    end do

    layout = layout%staggered([.false., .true., .false.])
    layout = layout%coarsened([1, 2, 4])
    call check(all(layout%shape() == [7, 3, 1]), 'derived layouts')
    layout = ferry_layout([9, 4], 6, parts=[3, 2], cuts=[1, 2, 8, 1, 4])
    call layout%block(4, lo(:2), hi(:2))
    call check(all(lo(:2) == [2, 4]) .and. all(hi(:2) == [7, 4]), 'cuts, and the order of ranks')
  end subroutine

  subroutine test_transposes()
    integer, parameter :: n(3) = [6, 5, 4], order(3) = [2, 3, 1]
    integer, allocatable :: a(:, :, :), b(:, :, :)
    integer :: lo(3), hi(3), to_lo(3), to_hi(3), i, j, k, way
    type(ferry_layout) :: from, to
    type(ferry_plan) :: plans(2)
    from = ferry_layout(n, ranks, parts=[1, 0, 1])
    to = ferry_layout(n, ranks, parts=[0, 1, 1], order=order)
    call from%block(me, lo, hi)
    call to%block(me, to_lo, to_hi)
    allocate (a(n(1), lo(2):hi(2), n(3)), b(n(2), n(3), to_lo(1):to_hi(1)))
    do concurrent (i = 1:n(1), j = lo(2):hi(2), k = 1:n(3))
      a(i, j, k) = point(i, j, k)
    end do
    plans(1) = ferry_plan_transpose(comm, to, from)
    plans(2) = ferry_plan_transpose_blocks(comm, to_lo, to_hi, lo, hi, to_order=order)
    do way = 1, 2
      b = 0
      call plans(way)%run(b, a)
      call check(all([(((b(j, k, i) == point(i, j, k), j = 1, n(2)), k = 1, n(3)), i = to_lo(1), to_hi(1))]), 'a transpose')
    end do
  end subroutine

  ! Each rank has two blocks of 2 x 3, which follow each other along a periodic first axis.
  subroutine test_patches()
    integer, target :: cells(24)
    integer, pointer :: block(:, :)
    integer :: lo(2, 2*ranks), owners(2*ranks), copied(12), b, i, j
    integer(int64), allocatable :: firsts(:)
    type(ferry_patches) :: patches, bare
    type(ferry_plan) :: plan
    lo = reshape([([2*b - 1, 1], b = 1, 2*ranks)], shape(lo))
    owners = [((b - 1)/2, b = 1, 2*ranks)]
    patches = ferry_patches([4*ranks, 3], lo, lo + spread([1, 2], 2, 2*ranks), owners, [1, 0], [.true., .false.])
    firsts = patches%firsts(me)
    call check(patches%length(me) == 24 .and. all(firsts == [1, 13]), 'where patches lie')
    cells = -1
    do b = 1, 2
      block(0:3, 1:3) => cells(firsts(b):)
      block(1:2, :) = reshape([((point(4*me + 2*b - 2 + i, j, 0), i = 1, 2), j = 1, 3)], [2, 3])
    end do
    plan = ferry_plan_patch_fill(comm, patches)
    call plan%run(cells)
    call check(all(block(3, :) == point(4*next + 1, [1, 2, 3], 0)) .and. all(block(0, :) == point(4*me + 2, [1, 2, 3], 0)), 'fill')
    plan = ferry_plan_patch_shared(comm, patches)
    call plan%run(cells, op=FERRY_SUM)
    bare = ferry_patches([4*ranks, 3], lo, lo + spread([1, 2], 2, 2*ranks), modulo(owners + 1, ranks))
    plan = ferry_plan_patch_copy(comm, bare, patches)
    call plan%run(copied, cells)
    call check(all(copied(1:3) == point(4*prev + [1, 2, 1], [1, 1, 2], 0)), 'shared and copy')
  end subroutine

  subroutine of_assumed_size(x, stat)
    integer, intent(inout) :: x(*)
    integer, intent(out) :: stat
    call comm%allreduce(x, stat=stat)
  end subroutine

  subroutine test_errors()
    type(ferry_plan) :: plan
    type(ferry_layout) :: layout
    integer :: stat, x(2), deep(1, 1, 1, 1, 1, 1, 1, 1, 1)
    logical :: flags(2)
    real :: y(2)
    x = 0; y = 0; flags = .false.; deep = 0
    call plan%run(x, stat=stat)
    call check(stat == FERRY_ERR_INVALID .and. ferry_error_message() == 'ferry_run: the plan is NULL', 'a plan that was never made')
    plan = ferry_plan_from_sends(comm, [merge(ranks, 0, me == ranks - 1)], stat=stat)
    call check(stat == FERRY_ERR_INVALID .and. ferry_error_rank() == ranks - 1, 'the rank at fault')
    call comm%allreduce(x, y, stat=stat)
    call check(stat == FERRY_ERR_INVALID .and. index(ferry_error_message(), 'int32, but src has float32') > 0, 'mixed types')
    call comm%allreduce(flags, stat=stat)
    call check(stat == FERRY_ERR_INVALID .and. index(ferry_error_message(), 'not defined') > 0, 'a sum of logicals')
    call comm%allreduce(deep, stat=stat)
    call check(stat == FERRY_ERR_INVALID .and. index(ferry_error_message(), '9 axes') > 0, 'too many axes')
    call of_assumed_size(x, stat)
    call check(stat == FERRY_ERR_INVALID .and. index(ferry_error_message(), 'assumed size') > 0, 'an array of assumed size')
    layout = ferry_layout([8, 8], ranks)
    plan = ferry_plan_halo(comm, layout, spread(1, 1, merge(1, 2, me == 0)), stat=stat)
    call check(stat == FERRY_ERR_INVALID .and. ferry_error_rank() == 0, 'too few widths on one rank')
    call check(index(ferry_error_message(), 'width has 1 values, but needs 2') > 0, 'the message of that')
    layout = ferry_layout([8], 2, parts=[2], cuts=[1], stat=stat)
    call check(stat == FERRY_ERR_INVALID .and. index(ferry_error_message(), 'cuts has 1 values') > 0, 'too few cuts')
    plan = ring(2)
    call plan%close()
    call plan%run(x, stat=stat)
    call check(stat == FERRY_ERR_CLOSED, 'a closed plan')
  end subroutine
end program
