  ! Any handle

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
