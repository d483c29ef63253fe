  ! Conversions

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
