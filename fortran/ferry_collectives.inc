  ! Collectives. Their op is FERRY_SUM by default.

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
