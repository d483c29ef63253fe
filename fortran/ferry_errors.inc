  ! Errors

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
