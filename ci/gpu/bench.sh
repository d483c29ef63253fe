# The stage of ci/gpu/run that times the ring on Ferry and on PetscSF.

build_peers() {
  [[ -n ${FERRY_PETSC:-} ]] || fail "set FERRY_PETSC to the folder with include/ and lib/ of PETSc" || return
  limited make -C "$work/peers" PREFIX="$(realpath "$FERRY_PETSC")" BUILD="$work" petscsf_ring
}

# time_ring COLUMN RANKS COMMAND... adds the program's lines to $work/times, under the column's name.
time_ring() {
  local status=0
  launch aware "${@:2}" >"$work/ring.out" || status=$?
  cat "$work/ring.out"
  sed -nE "s/^(petscsf|ferry) /$1 /p" "$work/ring.out" >>"$work/times"
  return $status
}

# Turns lines of COLUMN RANKS BYTES MICROSECONDS [ROUTE] into a row for each number of ranks and size.
bench_table() {
  awk '
    function cell(column) { return (column, key) in time ? time[column, key] : "-" }
    {
      key = sprintf("%5d %10d", $2, $3)
      if (!(key in route)) { keys[++count] = key; route[key] = "-" }
      time[$1, key] = $4
      if ($1 == "ferry") route[key] = $5
      else if (!(key in best) || $4 + 0 < best[key]) best[key] = $4 + 0
    }
    END {
      format = "%16s %10s %10s %10s %6s  %s\n"
      print "microseconds for one exchange; the ratio is of the faster PetscSF to Ferry"
      printf format, "ranks      bytes", "petscsf", "with -runs", "ferry", "ratio", "route"
      for (i = 1; i <= count; i++) {
        key = keys[i]
        ratio = (key in best) && cell("ferry") + 0 > 0 ? sprintf("%.2f", best[key] / cell("ferry")) : "-"
        printf format, key, cell("petscsf"), cell("runs"), cell("ferry"), ratio, route[key]
      }
    }'
}

stage_bench() {
  local ranks peers=true
  : >"$work/times"
  step bench-build build_peers || peers=false
  for ranks in 2 4; do
    if $peers; then
      step bench-petscsf-$ranks time_ring petscsf $ranks "$work/petscsf_ring"
      step bench-petscsf-runs-$ranks time_ring runs $ranks "$work/petscsf_ring" -runs
    fi
    FERRY_DEVICE=cuda step bench-ferry-$ranks time_ring ferry $ranks "$work/ring"
  done
  bench_table <"$work/times" | tee "$logs/bench.txt"
}
