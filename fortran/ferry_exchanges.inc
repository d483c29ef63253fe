  ! Exchanges, tasks and requests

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
