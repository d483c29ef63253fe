! The problem of examples/heat in Fortran, on the host: the heat equation in a periodic unit cube, from a sine mode.
!
!   gfortran $(pkg-config --variable=fortran_sources ferry) heat.f90 $(pkg-config --cflags --libs ferry) -o heat
program heat
  use, intrinsic :: iso_fortran_env, only: real64
  use ferry
  implicit none
  integer, parameter :: n = 64, steps = 100
  real(real64), parameter :: pi = acos(-1.0_real64), dt = 1.0_real64/(12*n*n)
  type(ferry_comm) :: comm
  type(ferry_layout) :: layout
  type(ferry_plan) :: plan
  type(ferry_exchange) :: ghosts
  real(real64), allocatable, target :: u(:, :, :)
  real(real64), allocatable :: mode(:, :, :), next(:, :, :)
  real(real64) :: error
  integer :: lo(3), hi(3), i, j, k, step

  comm = ferry_comm_world(device=FERRY_DEVICE_CPU)
  layout = ferry_layout([n, n, n], comm%size())
  call layout%block(comm%rank(), lo, hi)
  allocate (u(lo(1) - 1:hi(1) + 1, lo(2) - 1:hi(2) + 1, lo(3) - 1:hi(3) + 1), source=0.0_real64)
  allocate (mode(lo(1):hi(1), lo(2):hi(2), lo(3):hi(3)), next(lo(1):hi(1), lo(2):hi(2), lo(3):hi(3)))
  plan = ferry_plan_halo(comm, layout, width=[1, 1, 1], periodic=[.true., .true., .true.])
  ghosts = plan%bind([ferry_field(u)])

  do concurrent (k = lo(3):hi(3), j = lo(2):hi(2), i = lo(1):hi(1))
    mode(i, j, k) = product(sin(2*pi*[1, 2, 3]*([i, j, k] - 1)/n + 1))
  end do

  associate (own => u(lo(1):hi(1), lo(2):hi(2), lo(3):hi(3)))
    own = mode
    do step = 1, steps
      call ghosts%run()
      do concurrent (k = lo(3):hi(3), j = lo(2):hi(2), i = lo(1):hi(1))
        next(i, j, k) = u(i, j, k) + (u(i - 1, j, k) + u(i + 1, j, k) + u(i, j - 1, k) + u(i, j + 1, k) + &
          u(i, j, k - 1) + u(i, j, k + 1) - 6*u(i, j, k))/12
      end do
      own = next
    end do
    error = maxval(abs(own - exp(-56*pi**2*dt*steps)*mode))
  end associate

  call comm%allreduce(error, op=FERRY_MAX)
  if (comm%rank() == 0) print '(i0, a, es18.12)', comm%size(), ' ranks on cpu: max error ', error

  call ghosts%close()
  call plan%close()
  call layout%close()
  call comm%close()
  call ferry_finalize()
end program
