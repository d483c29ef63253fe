  ! Constructors of plans. They are collective, and their lists are integer arrays of 4 or 8 bytes.

  !> Sends item i to rank dest(i).
  function ferry_plan_from_sends(comm, dest, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(*), target, intent(in) :: dest(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_from_sends(comm%handle, described(dest), plan_options(send_type), plan%handle), stat)
  end function

  !> Sends the first counts(1) items to rank 0, the next counts(2) to rank 1, and so on.
  function ferry_plan_from_counts(comm, counts, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(*), target, intent(in) :: counts(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_from_counts(comm%handle, described(counts), plan_options(send_type), plan%handle), stat)
  end function

  !> Destination item i is source item slots(i) of rank owners(i).
  function ferry_plan_from_recvs(comm, num_src, owners, slots, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    integer, intent(in) :: num_src
    type(*), target, intent(in) :: owners(..), slots(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_from_recvs(comm%handle, int(num_src, c_int64_t), described(owners), described(slots), &
      plan_options(send_type), plan%handle), stat)
  end function

  !> Destination item i is the source item with the ID wanted(i), whoever owns it.
  function ferry_plan_from_ids(comm, owned, wanted, send_type, allow_missing, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(*), target, intent(in) :: owned(..), wanted(..)
    integer, intent(in), optional :: send_type
    logical, intent(in), optional :: allow_missing
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_from_ids(comm%handle, described(owned), described(wanted), plan_options(send_type, allow_missing), &
      plan%handle), stat)
  end function

  !> Edge i takes source item slots(i) to rank dest(i).
  function ferry_plan_from_edges(comm, num_src, slots, dest, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    integer, intent(in) :: num_src
    type(*), target, intent(in) :: slots(..), dest(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_from_edges(comm%handle, int(num_src, c_int64_t), described(slots), described(dest), &
      plan_options(send_type), plan%handle), stat)
  end function

  !> Sets each item to the combination of all items with its ID.
  function ferry_plan_from_shared(comm, ids, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(*), target, intent(in) :: ids(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_from_shared(comm%handle, described(ids), plan_options(send_type), plan%handle), stat)
  end function

  !> Sends item i to rank dest(i), where items with one key meet in one slot.
  function ferry_plan_from_keys(comm, dest, keys, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(*), target, intent(in) :: dest(..), keys(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_from_keys(comm%handle, described(dest), described(keys), plan_options(send_type), plan%handle), stat)
  end function

  !> Shares the items out evenly, in their order.
  function ferry_plan_even(comm, have, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    integer, intent(in) :: have
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_even(comm%handle, int(have, c_int64_t), plan_options(send_type), plan%handle), stat)
  end function

  !> Shares the items out in their order, so that this rank gets want.
  function ferry_plan_by_count(comm, have, want, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    integer, intent(in) :: have, want
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_by_count(comm%handle, int(have, c_int64_t), int(want, c_int64_t), plan_options(send_type), &
      plan%handle), stat)
  end function

  !> Shares the items out in their order, by weight.
  function ferry_plan_by_weight(comm, weights, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(*), target, intent(in) :: weights(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_by_weight(comm%handle, described(weights), plan_options(send_type), plan%handle), stat)
  end function

  !> Sorts the items by keys(n), or by keys(k, n) of k words each.
  function ferry_plan_by_key(comm, keys, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(*), target, intent(in) :: keys(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_by_key(comm%handle, described(keys), plan_options(send_type), plan%handle), stat)
  end function

  !> Gives each rank the keys from its splitter up to the next rank's.
  function ferry_plan_by_splitter(comm, keys, splitter, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(*), target, intent(in) :: keys(..), splitter(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_by_splitter(comm%handle, described(keys), described(splitter), plan_options(send_type), plan%handle), stat)
  end function

  !> Destination item i is the one at position index(i) among all ranks' items.
  function ferry_plan_by_index(comm, have, index, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    integer, intent(in) :: have
    type(*), target, intent(in) :: index(..)
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_by_index(comm%handle, int(have, c_int64_t), described(index), plan_options(send_type), plan%handle), stat)
  end function

  !> Fills width layers of ghosts round each block, or low before it and high after.
  function ferry_plan_halo(comm, layout, width, periodic, corners, walls, low, high, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(ferry_layout), intent(in) :: layout
    integer, intent(in), optional :: width(:), low(:), high(:), send_type
    logical, intent(in), optional :: periodic(:), corners, walls
    integer, intent(out), optional :: stat
    type(c_halo) :: halo
    type(ferry_plan) :: plan
    if (refused(comm%handle, 'width', width, layout%ndim, stat)) return
    if (refused(comm%handle, 'low', low, layout%ndim, stat)) return
    if (refused(comm%handle, 'high', high, layout%ndim, stat)) return
    if (refused(comm%handle, 'periodic', periodic, layout%ndim, stat)) return
    halo%size = c_sizeof(halo)
    if (present(width)) halo%low(:layout%ndim) = by_axis(width)
    halo%high = halo%low
    if (present(low)) halo%low(:layout%ndim) = by_axis(low)
    if (present(high)) halo%high(:layout%ndim) = by_axis(high)
    if (present(periodic)) halo%periodic(:layout%ndim) = by_axis(merge(1, 0, periodic))
    halo%corners = flag(corners)
    halo%walls = flag(walls)
    call check(c_plan_halo(comm%handle, layout%handle, halo, plan_options(send_type), plan%handle), stat)
  end function

  !> Takes an array from one layout to another.
  function ferry_plan_transpose(comm, to, from, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(ferry_layout), intent(in) :: to, from
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_transpose(comm%handle, to%handle, from%handle, plan_options(send_type), plan%handle), stat)
  end function

  !> The same between any bounds. Each rank passes its own.
  function ferry_plan_transpose_blocks(comm, to_lo, to_hi, from_lo, from_hi, to_order, from_order, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    integer, intent(in) :: to_lo(:), to_hi(:), from_lo(:), from_hi(:)
    integer, intent(in), optional :: to_order(:), from_order(:), send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    if (refused(comm%handle, 'to_hi', to_hi, size(to_lo), stat)) return
    if (refused(comm%handle, 'to_order', to_order, size(to_lo), stat)) return
    if (refused(comm%handle, 'from_hi', from_hi, size(from_lo), stat)) return
    if (refused(comm%handle, 'from_order', from_order, size(from_lo), stat)) return
    call check(c_plan_transpose_blocks(comm%handle, block_of(to_lo, to_hi, to_order), &
      block_of(from_lo, from_hi, from_order), plan_options(send_type), plan%handle), stat)
  end function

  !> Gives each ghost the value of the first block that holds its point.
  function ferry_plan_patch_fill(comm, patches, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(ferry_patches), intent(in) :: patches
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_patch_fill(comm%handle, patches%handle, plan_options(send_type), plan%handle), stat)
  end function

  !> Gives each cell the value of the first block of from that holds its point.
  function ferry_plan_patch_copy(comm, to, from, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(ferry_patches), intent(in) :: to, from
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_patch_copy(comm%handle, to%handle, from%handle, plan_options(send_type), plan%handle), stat)
  end function

  !> Sets each cell to the combination of all that hold its point.
  function ferry_plan_patch_shared(comm, patches, send_type, stat) result(plan)
    type(ferry_comm), intent(in) :: comm
    type(ferry_patches), intent(in) :: patches
    integer, intent(in), optional :: send_type
    integer, intent(out), optional :: stat
    type(ferry_plan) :: plan
    call check(c_plan_patch_shared(comm%handle, patches%handle, plan_options(send_type), plan%handle), stat)
  end function
