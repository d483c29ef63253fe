  ! Comms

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
