  ! Plans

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
