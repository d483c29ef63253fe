# The stage of ci/gpu/run that times transposes on Ferry and on MPI_Alltoall, and local permuted copies.

build_alltoall() {
  local prefix=${FERRY_AWARE_PREFIX:-${FERRY_PETSC:-}}
  [[ -n $prefix ]] || fail "set FERRY_AWARE_PREFIX to the folder with include/ and lib/ of the CUDA-aware MPI" || return
  limited make -C "$work/peers" PREFIX="$(realpath "$prefix")" BUILD="$work" alltoall_transpose
}

# time_transposes NAME COMMAND... adds the program's lines to $work/transposes, with Ferry's under that name.
time_transposes() {
  local status=0
  FERRY_DEVICE=cuda "${@:2}" >"$work/transpose.out" || status=$?
  cat "$work/transpose.out"
  sed "s/^ferry /$1 /" "$work/transpose.out" >>"$work/transposes"
  return $status
}

# Turns lines of WAY CASE RANKS MICROSECONDS [COPY PERCENT ROUTES] into a column for each case.
transpose_table() {
  awk '
    function row(title, pencils, phase, goal) { printf "%-32s %10s %10s  %s\n", title, pencils, phase, goal }
    function cell(values, way, name) { return (way, name) in values ? values[way, name] : "-" }
    function cells(title, values, way, goal) { row(title, cell(values, way, "pencils"), cell(values, way, "phase"), goal) }
    function ratio(way, name) {
      return (way, name) in time && ("processes", name) in time ? sprintf("%.2f", time[way, name] / time["processes", name]) : "-"
    }
    $1 == "local" { orders = orders sprintf(" %6s", $2); shares = shares sprintf(" %6s", $6); next }
    { time[$1, $2] = $4; copy[$1, $2] = $5; share[$1, $2] = $6; routes[$1, $2] = $7 }
    END {
      row("microseconds on 4 ranks", "pencils", "phase", "goal")
      cells("device copy of the whole array", copy, "goroutines")
      cells("Ferry, goroutines", time, "goroutines")
      cells("Ferry, processes", time, "processes")
      cells("  their routes", routes, "processes")
      cells("CUDA-aware MPI_Alltoall", time, "aware")
      cells("MPI_Alltoall on host mirrors", time, "mirrors")
      cells("goroutines, % of the copy", share, "goroutines", 80)
      row("CUDA-aware / processes", ratio("aware", "pencils"), ratio("aware", "phase"), 2.5)
      row("host mirrors / processes", ratio("mirrors", "pencils"), ratio("mirrors", "phase"), 30)
      printf "%-26s%s  goal\n%-26s%s  85\n", "local copy in the order", orders, "% of a device copy", shares
    }'
}

stage_transpose() {
  local peers=true
  : >"$work/transposes"
  step transpose-build build_alltoall || peers=false
  step transpose-local time_transposes local limited "$work/transpose" -local
  step transpose-goroutines time_transposes goroutines limited "$work/transpose" -ranks 4
  step transpose-processes time_transposes processes launch aware 4 "$work/transpose"
  ! $peers || step transpose-alltoall time_transposes alltoall launch aware 4 "$work/alltoall_transpose"
  transpose_table <"$work/transposes" | tee "$logs/transpose.txt"
}
