  ! Layouts and patches. These calls are local.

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
